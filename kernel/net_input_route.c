// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The routes of received IPv4 packets, kept for the next of the same flow.
 *
 * A connected socket spares its packets this lookup, which is half of their way
 * up the stack. RoCE has no such socket, so a hook at the end of prerouting does
 * the same. A route is kept only until the next clock tick, because not every
 * sysctl that bears on it announces its change.
 */
#include <net/ip.h>
#include <net/route.h>
#include <net/xfrm.h>

#include "rxe.h"

#define RXE_INPUT_ROUTES 32

/* All that a routing rule can tell two of our packets apart by. */
struct rxe_input_route {
	struct dst_entry *dst;
	unsigned long tick;
	const struct net_device *netdev;	/* only ever compared */
	__be32 source;
	__be32 destination;
	u32 mark;
	__be16 source_port;
	u8 tos;
};

static struct rxe_input_route __percpu *rxe_input_routes;	/* RXE_INPUT_ROUTES of them */

static bool rxe_input_route_fits(const struct rxe_input_route *route, const struct sk_buff *skb,
				 const struct iphdr *ip, __be16 source_port)
{
	return route->netdev == skb->dev && route->source == ip->saddr &&
	       route->destination == ip->daddr && route->mark == skb->mark &&
	       route->source_port == source_port && route->tos == ip->tos &&
	       !time_is_before_jiffies(route->tick);
}

/* dst_check() without its call. A deleted route is freed with no grace period of its own. */
static bool rxe_input_route_is_live(const struct rxe_input_route *route, const struct net *net)
{
	return READ_ONCE(route->dst->obsolete) == DST_OBSOLETE_FORCE_CHK &&
	       container_of(route->dst, struct rtable, dst)->rt_genid == rt_genid_ipv4(net);
}

/* If this fails, the IP layer tries again, so a martian is logged twice. */
static noinline void rxe_input_route_learn(struct rxe_input_route *route, struct sk_buff *skb,
					   __be16 source_port)
{
	const struct iphdr *ip = ip_hdr(skb);
	struct net_device *netdev = skb->dev;
	struct dst_entry *dst;

	/* A VRF changes a packet's interface after this hook. */
	if (netif_is_l3_slave(netdev) || netif_is_l3_master(netdev) ||
	    !rxe_addressee(skb, dev_net(netdev), netdev->ifindex))
		return;
	/* IPsec's packets are spared the reverse path filter, and others must not profit. */
	if (secpath_exists(skb))
		return;
	if (ip_route_input_noref(skb, ip->daddr, ip->saddr, inet_dsfield_to_dscp(ip->tos), netdev))
		return;
	dst = skb_dst(skb);
	if (skb_rtable(skb)->rt_type != RTN_LOCAL)
		return;
	if (dst != route->dst) {
		if (!dst_hold_safe(dst))
			return;
		dst_release(route->dst);
	}
	*route = (struct rxe_input_route) {
		dst, jiffies, netdev, ip->saddr, ip->daddr, skb->mark, source_port, ip->tos
	};
}

unsigned int rxe_input_route_hook(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	const struct iphdr *ip = ip_hdr(skb);
	const struct udphdr *udp = (const struct udphdr *)(ip + 1);
	struct rxe_input_route *route;
	u32 flow;

	if (!rxe_is_plain_udp(ip) || skb_headlen(skb) < sizeof(*ip) + sizeof(*udp) ||
	    udp->dest != htons(ROCE_V2_UDP_DPORT) || ip_is_fragment(ip))
		return NF_ACCEPT;
	/* Older kernels have bottom halves on when NFQUEUE hands a packet back. */
	if (skb_dst(skb) || !in_softirq())
		return NF_ACCEPT;

	/* The two directions of a flow have one source port, and must not evict each other. */
	flow = ntohs(udp->source) + ntohl(ip->saddr);
	route = this_cpu_ptr(rxe_input_routes) + flow % RXE_INPUT_ROUTES;
	if (rxe_input_route_fits(route, skb, ip, udp->source) &&
	    rxe_input_route_is_live(route, state->net))
		skb_dst_set_noref(skb, route->dst);
	else
		rxe_input_route_learn(route, skb, udp->source);
	return NF_ACCEPT;
}

int rxe_input_routes_init(void)
{
	rxe_input_routes = __alloc_percpu(RXE_INPUT_ROUTES * sizeof(*rxe_input_routes),
					  __alignof__(*rxe_input_routes));
	return rxe_input_routes ? 0 : -ENOMEM;
}

void rxe_input_routes_exit(void)
{
	int cpu, i;

	for_each_possible_cpu(cpu)
		for (i = 0; i < RXE_INPUT_ROUTES; i++)
			dst_release(per_cpu_ptr(rxe_input_routes, cpu)[i].dst);
	free_percpu(rxe_input_routes);
}
