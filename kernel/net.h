/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The data path: UDP port 4791, the addresses that we own, and packets in and out. */
#ifndef RXE_NET_H
#define RXE_NET_H

#include <linux/interrupt.h>
#include <linux/ip.h>
#include <linux/netfilter.h>
#include <linux/skbuff.h>
#include <rdma/ib_verbs.h>

#include "../core-cpp/abi/host.h"

/* Received packets on their way to the engine. */
struct rxe_inbox {
	struct sk_buff_head queue;
	unsigned int bytes;
	unsigned int bypasses;	/* how many more packets may skip the queue */
	struct tasklet_struct tasklet;
};

/* What is kept of a packet's arrival, in skb->cb. Its device may go while it waits. */
struct rxe_arrival {
	const struct net *net;	/* only ever compared */
	int ifindex;
	bool local;
};

#define rxe_arrival(skb) ((struct rxe_arrival *)(skb)->cb)

/* One entry of a device's GID table, to be used under RCU. */
struct rxe_address {
	struct hlist_node by_gid;
	struct hlist_node by_interface;
	struct in6_addr gid;
	struct rxe_dev *dev;
	const struct net *net;
	int ifindex;
	u16 vlan;
	struct rcu_head rcu;
};

/* The last route that a lane used, and the path that it is for. */
struct rxe_route_cache {
	struct dst_entry *dst;
	u32 cookie;
	unsigned int address_changes;
	u16 source_port;
	bool own_device;	/* the destination is the lane's own, and needs no dst */
	enum rxe_route route;
	/* A path's MTU can rise again unannounced, so these are read anew at each clock tick. */
	unsigned long measured_at;
	unsigned int max_packet;	/* UDP payload */
	unsigned int link_headroom;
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
const struct rxe_address *rxe_address_find(const struct net *net, const struct in6_addr *gid,
					   int ifindex);
const struct rxe_address *rxe_addressee(const struct sk_buff *skb, const struct net *net,
					int ifindex);
/* Rises whenever an address comes or goes. */
extern unsigned int rxe_address_changes;

/* net_input_route.c */
unsigned int rxe_input_route_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state);
int rxe_input_routes_init(void);
void rxe_input_routes_exit(void);

/* net_route.c */
void rxe_route_update(struct rxe_lane *lane, const struct rxe_burst *burst);
void rxe_route_forget(struct rxe_route_cache *cache);

/* net_rx.c */
int rxe_rx_init(void);
void rxe_rx_exit(void);
void rxe_rx_from_network(struct sk_buff *skb, const struct net *net);
void rxe_inbox_init(struct rxe_inbox *inbox);
bool rxe_inbox_add(struct rxe_inbox *inbox, struct sk_buff *skb, unsigned int limit);
void rxe_inbox_drain(struct rxe_inbox *inbox);

/* net_tx.c */
bool rxe_tx_is_sending(void);
int rxe_tx_init(void);
void rxe_tx_exit(void);

static inline const struct in6_addr *rxe_in6(const u8 *gid)
{
	return (const struct in6_addr *)gid;
}

/* RoCEv2 has no IPv4 options. */
static inline bool rxe_is_plain_udp(const struct iphdr *ip)
{
	return ip->protocol == IPPROTO_UDP && ip->ihl == sizeof(*ip) / 4;
}

#endif /* RXE_NET_H */
