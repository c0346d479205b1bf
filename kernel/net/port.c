// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * UDP port 4791, in each namespace that has a link or one of its addresses.
 *
 * Sockets hold the port and make GRO merge its datagrams, but packets are taken
 * just before UDP, by a hook at the end of the input chain. A tunnel socket would
 * have bursts split up first, and a plain one is a single lock for all CPUs.
 * The firewall, connection tracking and IPsec policy apply as they do to any socket.
 */
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <linux/wait_bit.h>
#include <net/ip.h>
#include <net/netfilter/nf_conntrack.h>
#include <net/netns/generic.h>
#include <net/xfrm.h>

#include "rxe.h"

struct rxe_port {
	struct sock __rcu *sk;	/* of `ipv4` */
	struct socket *ipv4;
	struct socket *ipv6;	/* NULL if the kernel runs without IPv6 */
	struct rxe_gro gro;
	unsigned int users;
	bool has_been_open;
	atomic_t lanes;		/* that have a route or a socket here */
};

static unsigned int rxe_port_id;
static DEFINE_MUTEX(rxe_ports_lock);

/*
 * Conntrack's own hook has our priority, and runs after ours if it came first. A flow
 * that is never confirmed would take every packet through the NAT rules.
 */
static unsigned int rxe_confirm_flow(struct sk_buff *skb)
{
#if IS_ENABLED(CONFIG_NF_CONNTRACK)
	const struct nf_conn *flow = (const struct nf_conn *)skb_nfct(skb);

	if (flow && !nf_ct_is_confirmed(flow))
		return rxe_conntrack_confirm(skb);
#endif
	return NF_ACCEPT;
}

/* In a VRF, skb->dev is the VRF's device, and @slave is the interface that the packet came by. */
static unsigned int rxe_take_if_ours(struct sk_buff *skb, const struct nf_hook_state *state,
				     unsigned int ip_size, unsigned short family, int slave)
{
	const struct udphdr *udp;
	unsigned int verdict;

	if (!pskb_may_pull(skb, ip_size + sizeof(*udp)))
		return NF_ACCEPT;
	udp = (const struct udphdr *)(skb->data + ip_size);
	if (udp->dest != htons(ROCE_V2_UDP_DPORT))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, family))
		return NF_DROP;
	verdict = rxe_confirm_flow(skb);
	if (verdict != NF_ACCEPT)
		return verdict;
	if (unlikely(rxe_gro_review_is_due(skb->dev))) {
		struct rxe_port *port = net_generic(state->net, rxe_port_id);

		rxe_gro_review(&port->gro, skb->dev);
	}

	*rxe_arrival(skb) = (struct rxe_arrival) {
		.network = rxe_network(state->net),
		.ifindex = slave ?: skb->dev->ifindex,
	};
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb->dev = NULL;
	/* The ICRC covers all that the UDP checksum does, and the UDP length too. */
	__skb_pull(skb, ip_size + sizeof(*udp));

	/* Older kernels have bottom halves on when NFQUEUE hands a packet back. */
	if (likely(in_softirq())) {
		rxe_inbox_from_network(skb);
	} else {
		local_bh_disable();
		rxe_inbox_from_network(skb);
		local_bh_enable();
	}
	return NF_STOLEN;
}

/* RoCEv2 has no IPv4 options. */
static unsigned int rxe_ipv4_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	const struct iphdr *ip = ip_hdr(skb);

	if (ip->protocol != IPPROTO_UDP || ip->ihl != sizeof(*ip) / 4)
		return NF_ACCEPT;
	return rxe_take_if_ours(skb, state, sizeof(*ip), AF_INET, inet_sdif(skb));
}

/* RoCEv2 has no extension headers. */
static unsigned int rxe_ipv6_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	if (ipv6_hdr(skb)->nexthdr != IPPROTO_UDP)
		return NF_ACCEPT;
	return rxe_take_if_ours(skb, state, sizeof(struct ipv6hdr), AF_INET6, inet6_sdif(skb));
}

static const struct nf_hook_ops rxe_hooks[] = {
	{
		.hook = rxe_ipv4_hook,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	}, {
		.hook = rxe_ipv6_hook,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP6_PRI_LAST,
	},
};

static int rxe_bind(struct net *net, u8 family, struct socket **socket)
{
	struct udp_port_cfg config = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};
	int err;

	*socket = NULL;
	err = udp_sock_create(net, &config, socket);
	/* These also mean that memory ran out, and ENFILE would say that a link's name is taken. */
	if (err == -ENFILE || err == -ENOBUFS)
		return -ENOMEM;
	if (err || !*socket)
		return err;
	/* Nothing reads it, so what the hooks leave is to be dropped, not queued. */
	WRITE_ONCE((*socket)->sk->sk_rcvbuf, 0);
	rxe_udp_accept_bursts((*socket)->sk);
	return 0;
}

static void rxe_sockets_close(struct rxe_port *port)
{
	if (port->ipv6)
		rxe_udp_release(port->ipv6);
	rxe_udp_release(port->ipv4);
}

static int rxe_port_open(struct net *net, struct rxe_port *port)
{
	int err;

	err = rxe_bind(net, AF_INET, &port->ipv4);
	if (err)
		return err;
	err = rxe_bind(net, AF_INET6, &port->ipv6);
	if (!err || err == -EAFNOSUPPORT)
		err = nf_register_net_hooks(net, rxe_hooks, ARRAY_SIZE(rxe_hooks));
	if (err)
		rxe_sockets_close(port);
	else
		rxe_gro_start(&port->gro, port->ipv4, port->ipv6);
	return err;
}

/* Sleeps. Opens the port for its first user. */
int rxe_udp_port_get(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);
	int err = 0;

	mutex_lock(&rxe_ports_lock);
	if (!port->users)
		err = rxe_port_open(net, port);
	if (!err) {
		port->has_been_open = true;
		rcu_assign_pointer(port->sk, port->ipv4->sk);
		WRITE_ONCE(port->users, port->users + 1);
	}
	mutex_unlock(&rxe_ports_lock);
	return err;
}

void rxe_udp_port_put(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	mutex_lock(&rxe_ports_lock);
	if (port->users == 1) {
		nf_unregister_net_hooks(net, rxe_hooks, ARRAY_SIZE(rxe_hooks));
		RCU_INIT_POINTER(port->sk, NULL);
		rxe_gro_stop(&port->gro);
		rxe_sockets_close(port);
	}
	WRITE_ONCE(port->users, port->users - 1);
	mutex_unlock(&rxe_ports_lock);
	/* Orders the store above before the look for waiters. */
	smp_mb();
	wake_up_var(&port->users);
}

/* Call under RCU, which a bound UDP socket outlasts. Returns NULL if the port is closed. */
struct sock *rxe_udp_port_socket(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	return rcu_dereference(port->sk);
}

/*
 * For a lane that has found an address of the namespace under RCU. Unlike get_net(),
 * this lets the namespace be deleted, and only delays its freeing.
 */
void rxe_namespace_hold(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	atomic_inc(&port->lanes);
}

void rxe_namespace_release(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	if (atomic_dec_and_test(&port->lanes))
		wake_up_var(&port->lanes);
}

static int __net_init rxe_namespace_init(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	rxe_gro_init(&port->gro);
	return 0;
}

/*
 * A link and its addresses go some time after their netdev. A lane lets go when it
 * next sends and finds its address gone, or when it comes to rest.
 */
static void __net_exit rxe_namespace_exit(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	wait_var_event(&port->users, !READ_ONCE(port->users));
	if (!port->has_been_open)
		return;
	synchronize_net();
	wait_var_event(&port->lanes, !atomic_read(&port->lanes));
}

static struct pernet_operations rxe_namespace_ops = {
	.init = rxe_namespace_init,
	.exit = rxe_namespace_exit,
	.id = &rxe_port_id,
	.size = sizeof(struct rxe_port),
};

int rxe_net_init(void)
{
	int err;

	err = rxe_tx_init();
	if (err)
		return err;
	err = rxe_rx_init();
	if (err)
		goto exit_tx;
	rxe_local_init();
	rxe_inboxes_init();
	err = register_pernet_subsys(&rxe_namespace_ops);
	if (err)
		goto exit_rx;
	return 0;

exit_rx:
	rxe_rx_exit();
exit_tx:
	rxe_tx_exit();
	return err;
}

void rxe_net_exit(void)
{
	unregister_pernet_subsys(&rxe_namespace_ops);
	rxe_inboxes_exit();
	rxe_rx_exit();
	rxe_tx_exit();
}
