/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The data path: UDP port 4791, the addresses that we own, and packets in and out. */
#ifndef RXE_NET_H
#define RXE_NET_H

#include <linux/interrupt.h>
#include <linux/skbuff.h>
#include <rdma/ib_verbs.h>

#include "../core-cpp/abi/types.h"

/* Received packets on their way to the engine. */
struct rxe_inbox {
	struct sk_buff_head queue;
	unsigned int bytes;
	struct tasklet_struct tasklet;
};

/* The last route that a lane used, and the path that it is for. */
struct rxe_route_cache {
	struct dst_entry *dst;
	u32 cookie;
	u16 source_port;
	struct rxe_path path;
};

/* net_port.c */
int rxe_net_init(void);
void rxe_net_exit(void);
int rxe_net_attach(struct rxe_dev *dev, struct net *net);
void rxe_net_detach(struct rxe_dev *dev);

/* net_address.c */
int rxe_add_gid(const struct ib_gid_attr *attr, void **context);
int rxe_del_gid(const struct ib_gid_attr *attr, void **context);
int rxe_path_from_ah(struct rxe_dev *dev, const struct rdma_ah_attr *ah,
		     struct rxe_path *path);

#endif /* RXE_NET_H */
