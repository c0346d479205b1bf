// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * UDP port 4791, in each namespace that has a link.
 *
 * Sockets hold the port and make GRO merge its datagrams, but packets are taken
 * just before UDP, by a hook at the end of the input chain. A tunnel socket would
 * have bursts split up first, and a plain one is a single lock for all CPUs.
 * The firewall and IPsec policy apply as they do to any socket. Connection
 * tracking may not get to confirm a flow, but RoCE has no replies for it to match.
 */
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <linux/wait_bit.h>
#include <net/netns/generic.h>
#include <net/xfrm.h>

#include "rxe.h"

struct rxe_port {
	struct socket *ipv4;
	struct socket *ipv6;	/* NULL if the kernel runs without IPv6 */
	unsigned int links;
};

static unsigned int rxe_port_id;
static DEFINE_MUTEX(rxe_ports_lock);

static unsigned int rxe_take_if_ours(struct sk_buff *skb, const struct nf_hook_state *state,
				     unsigned int ip_size, unsigned short family)
{
	const struct udphdr *udp;

	if (!pskb_may_pull(skb, ip_size + sizeof(*udp)))
		return NF_ACCEPT;
	udp = (const struct udphdr *)(skb->data + ip_size);
	if (udp->dest != htons(ROCE_V2_UDP_DPORT))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, family))
		return NF_DROP;

	/* The ICRC covers all that the UDP checksum does, and the UDP length too. */
	__skb_pull(skb, ip_size + sizeof(*udp));
	if (likely(in_softirq())) {
		rxe_rx_from_network(skb, state->net);
		return NF_STOLEN;
	}
	/* Older kernels have bottom halves on when NFQUEUE hands a packet back. */
	local_bh_disable();
	rxe_rx_from_network(skb, state->net);
	local_bh_enable();
	return NF_STOLEN;
}

static unsigned int rxe_ipv4_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	if (!rxe_is_plain_udp(ip_hdr(skb)))
		return NF_ACCEPT;
	return rxe_take_if_ours(skb, state, sizeof(struct iphdr), AF_INET);
}

/* RoCEv2 has no extension headers. */
static unsigned int rxe_ipv6_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	if (ipv6_hdr(skb)->nexthdr != IPPROTO_UDP)
		return NF_ACCEPT;
	return rxe_take_if_ours(skb, state, sizeof(struct ipv6hdr), AF_INET6);
}

static const struct nf_hook_ops rxe_hooks[] = {
	{
		.hook = rxe_input_route_hook,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_PRE_ROUTING,
		.priority = NF_IP_PRI_LAST,
	}, {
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

static int rxe_socket_open(struct net *net, u8 family, struct socket **socket)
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

	err = rxe_socket_open(net, AF_INET, &port->ipv4);
	if (err)
		return err;
	err = rxe_socket_open(net, AF_INET6, &port->ipv6);
	if (!err || err == -EAFNOSUPPORT)
		err = nf_register_net_hooks(net, rxe_hooks, ARRAY_SIZE(rxe_hooks));
	if (err)
		rxe_sockets_close(port);
	return err;
}

int rxe_net_attach(struct rxe_dev *dev, struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);
	int err = 0;

	mutex_lock(&rxe_ports_lock);
	if (!port->links)
		err = rxe_port_open(net, port);
	if (!err) {
		WRITE_ONCE(port->links, port->links + 1);
		dev->net = net;
	}
	mutex_unlock(&rxe_ports_lock);
	return err;
}

/* The core has removed the device's GIDs, so no new packet finds it. */
void rxe_net_detach(struct rxe_dev *dev)
{
	struct rxe_port *port;

	if (!dev->net)
		return;
	port = net_generic(dev->net, rxe_port_id);

	mutex_lock(&rxe_ports_lock);
	if (port->links == 1) {
		nf_unregister_net_hooks(dev->net, rxe_hooks, ARRAY_SIZE(rxe_hooks));
		rxe_sockets_close(port);
	}
	WRITE_ONCE(port->links, port->links - 1);
	mutex_unlock(&rxe_ports_lock);
	/* Orders the store above before the look for waiters. */
	smp_mb();
	wake_up_var(&port->links);

	synchronize_net();
}

/* A link goes some time after its netdev, and its sockets and routes need the namespace. */
static void __net_exit rxe_namespace_exit(struct net *net)
{
	struct rxe_port *port = net_generic(net, rxe_port_id);

	wait_var_event(&port->links, !READ_ONCE(port->links));
}

static struct pernet_operations rxe_namespace_ops = {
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
	err = rxe_input_routes_init();
	if (err)
		goto exit_rx;
	err = register_pernet_subsys(&rxe_namespace_ops);
	if (err)
		goto exit_routes;
	return 0;

exit_routes:
	rxe_input_routes_exit();
exit_rx:
	rxe_rx_exit();
exit_tx:
	rxe_tx_exit();
	return err;
}

void rxe_net_exit(void)
{
	unregister_pernet_subsys(&rxe_namespace_ops);
	rxe_input_routes_exit();
	rxe_rx_exit();
	rxe_tx_exit();
}
