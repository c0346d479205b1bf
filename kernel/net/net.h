/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The data path: UDP port 4791, the addresses that we own, and packets in and out. */
#ifndef RXE_NET_H
#define RXE_NET_H

#include <linux/hash.h>
#include <linux/interrupt.h>
#include <linux/ip.h>
#include <linux/skbuff.h>
#include <rdma/ib_verbs.h>

#include "../../core-cpp/abi/host.h"

/* A bound on the packets that wait in the inboxes of one CPU. */
struct rxe_budget {
	atomic_t bytes;
	unsigned int limit;
	struct list_head waiters;
};

/* A lane's place in the queue for a budget. */
struct rxe_budget_waiter {
	struct rxe_budget *budget;	/* NULL unless it waits or has been admitted */
	struct list_head node;
	unsigned long since;		/* in jiffies */
	bool admitted;
};

/* Received packets on their way to the engine. */
struct rxe_inbox {
	struct sk_buff_head queue;
	struct rxe_budget *budget;	/* that `bytes` are charged to; NULL while it is empty */
	unsigned int bytes;
	bool busy;			/* until all that was added has been delivered */
	unsigned int bypasses;		/* how many more packets may skip the queue */
	struct tasklet_struct tasklet;
};

/* What is kept of a packet's arrival, in skb->cb. Its device may go while it waits. */
struct rxe_arrival {
	u32 network;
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
	struct net *net;	/* its interface's, which need not be the link's */
	u32 network;
	int ifindex;
	u16 vlan;
	struct rcu_head rcu;
};

/* The last route that a lane used, and the path that it is for. */
struct rxe_route_cache {
	struct net *net;	/* held, because the route and the lane's socket need it */
	struct dst_entry *dst;
	u32 cookie;
	unsigned int address_changes;
	u16 source_port;
	/* On a local route, the destination's device. It is good while `address_changes` is. */
	struct rxe_dev *owner;
	int owner_ifindex;
	enum rxe_route route;
	/* These can change unannounced, so they are read anew at each clock tick. */
	unsigned long measured_at;
	unsigned int max_packet;	/* UDP payload */
	u16 link_headroom;
	bool captured;
	struct rxe_path path;
};

/* What a lane's packets belong to while they are below the stack. An idle lane has none. */
struct rxe_socket {
	struct sock *sk;
	void (*usual_write_space)(struct sock *sk);
	u64 blocked_at;
	unsigned int cpu;	/* by which XPS picks the flow's transmit queue */
	bool shared;		/* by the connections of an unconnected QP */
};

/* GRO for the sockets of a namespace's port. */
struct rxe_gro {
	spinlock_t lock;		/* guards all the rest */
	struct socket *sockets[2];	/* NULL while the port is closed */
	struct delayed_work expiry;
	unsigned long received_at;	/* in jiffies */
	u64 captured_until;		/* likewise */
	bool merging;
};

/* address.c */
int rxe_add_gid(const struct ib_gid_attr *attr, void **context);
int rxe_del_gid(const struct ib_gid_attr *attr, void **context);
void rxe_wait_until_unowned(const struct net_device *netdev);
int rxe_path_from_ah(const struct rdma_ah_attr *ah, struct rxe_path *path);
const struct rxe_address *rxe_address_find(u32 network, const struct in6_addr *gid, int ifindex);
const struct rxe_address *rxe_addressee(const struct sk_buff *skb);
/* Rises whenever an address comes or goes. */
extern unsigned int rxe_address_changes;

/* budget.c */
void rxe_budget_init(struct rxe_budget *budget, unsigned int limit);
void rxe_budget_release(struct rxe_budget *budget, unsigned int bytes);
void rxe_budget_await(struct rxe_budget *budget, struct rxe_lane *lane);
void rxe_budget_leave(struct rxe_lane *lane);

static inline bool rxe_budget_is_spent(const struct rxe_budget *budget)
{
	return atomic_read(&budget->bytes) >= budget->limit;
}

/* capture.c; call these under RCU */
bool rxe_is_captured(struct net_device *netdev);
bool rxe_output_is_captured(struct net_device *netdev);
bool rxe_local_route_is_captured(const struct rxe_route_cache *route);
void rxe_capture_local(const struct rxe_route_cache *route, const struct sk_buff *packet);

/* compat/frag_list.c */
int rxe_probe_frag_lists(void);
extern bool rxe_sockets_can_own_lists;

/* gro.c */
void rxe_gro_init(struct rxe_gro *gro);
void rxe_gro_start(struct rxe_gro *gro, struct socket *ipv4, struct socket *ipv6);
void rxe_gro_stop(struct rxe_gro *gro);
void rxe_gro_review(struct rxe_gro *gro, struct net_device *netdev);

/* Each CPU remembers several interfaces, or packets that take turns on two would each cause a review. */
#define RXE_GRO_STAMP_BITS	5
DECLARE_PER_CPU(unsigned long [1 << RXE_GRO_STAMP_BITS], rxe_gro_stamps);

static inline unsigned int rxe_gro_stamp_index(const struct net_device *netdev)
{
	return hash_ptr(netdev, RXE_GRO_STAMP_BITS);
}

/* It changes with the interface and at each clock tick, and so tells when a review is due. */
static inline unsigned long rxe_gro_stamp(const struct net_device *netdev)
{
	return (unsigned long)netdev + jiffies;
}

static inline bool rxe_gro_review_is_due(const struct net_device *netdev)
{
	return this_cpu_read(rxe_gro_stamps[rxe_gro_stamp_index(netdev)]) != rxe_gro_stamp(netdev);
}

/* inbox.c */
void rxe_inboxes_init(void);
void rxe_inboxes_exit(void);
void rxe_inbox_init(struct rxe_inbox *inbox);
void rxe_inbox_add(struct rxe_inbox *inbox, struct sk_buff *skb, struct rxe_budget *budget);
void rxe_inbox_drain(struct rxe_inbox *inbox);
void rxe_inbox_from_network(struct sk_buff *skb);

static inline bool rxe_inbox_is_busy(const struct rxe_inbox *inbox)
{
	/* Pairs with rxe_inbox_run(): who sees it idle sees what its packets have done. */
	return smp_load_acquire(&inbox->busy);
}

/* local.c */
void rxe_local_init(void);
unsigned int rxe_local_room(struct rxe_lane *lane);
void rxe_local_await_room(struct rxe_lane *lane);
void rxe_local_send(struct rxe_lane *lane, const struct rxe_path *path, struct sk_buff *skb);

/* port.c */
int rxe_net_init(void);
void rxe_net_exit(void);
int rxe_udp_port_get(struct net *net);
void rxe_udp_port_put(struct net *net);
struct sock *rxe_udp_port_socket(struct net *net);
void rxe_namespace_hold(struct net *net);
void rxe_namespace_release(struct net *net);

/* route.c */
void rxe_route_update(struct rxe_lane *lane, const struct rxe_burst *burst);
void rxe_route_release(struct rxe_lane *lane);

/* rx.c */
int rxe_rx_init(void);
void rxe_rx_exit(void);
void rxe_rx_deliver(struct sk_buff_head *arrived);
bool rxe_rx_deliver_one(struct sk_buff *skb);
void rxe_rx_refuse(struct rxe_dev *dev, enum rxe_counter counter, enum rxe_reason reason);

/* socket.c */
int rxe_socket_open(struct rxe_socket *socket, struct net *net, bool shared);
void rxe_socket_close(struct rxe_socket *socket);
bool rxe_socket_is_busy(const struct rxe_socket *socket);
unsigned int rxe_socket_room(const struct rxe_socket *socket);
void rxe_socket_await_room(struct rxe_lane *lane);
void rxe_socket_own(const struct rxe_socket *socket, struct sk_buff *skb);

/* tx.c */
bool rxe_tx_is_sending(void);
int rxe_tx_init(void);
void rxe_tx_exit(void);

static inline const struct in6_addr *rxe_in6(const u8 *gid)
{
	return (const struct in6_addr *)gid;
}

/* A namespace's number in a path. It outlasts the namespace, which a pointer would not. */
static inline u32 rxe_network(const struct net *net)
{
	return net->net_cookie;
}

#endif /* RXE_NET_H */
