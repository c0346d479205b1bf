// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Bursts, from the engine to the network.
 *
 * The engine builds packets in pooled pages. Each run of equal sizes crosses the
 * stack once, as one skb, and is segmented as late as possible.
 *
 * Standard packets are linear skbs, chained behind the first of their run. NICs
 * leave such a list to the kernel, which keeps each packet's zero checksum and
 * counts the IPv4 ids up, as the ICRCs expect.
 *
 * Offloaded and local packets lie back to back in pages, and a NIC may segment them.
 */
#include <net/ip.h>
#include <net/ip6_checksum.h>

#include "pool.h"
#include "rxe.h"

#define RXE_IP_UDP_MAX		(sizeof(struct ipv6hdr) + sizeof(struct udphdr))
/* Segmenting a list copies the headers of every tunnel before each packet, and makes no room. */
#define RXE_LIST_HEADROOM	256
/* A burst's first packet is often its only one. Up to this size, it is taken to be. */
#define RXE_LIKELY_ALONE	512

/* Packets of one size that lie back to back. It holds a reference to their page. */
struct rxe_span {
	struct page *page;
	u8 *data;
	u16 size;
	u16 count;
};

/* The burst that is open on a CPU. */
struct rxe_sender {
	struct rxe_pool pool;
	struct dst_entry *dst;		/* NULL if it stays on this host */
	unsigned int headroom;
	unsigned int span_count;
	enum rxe_form form;
	bool sending;			/* it is inside the network stack */
	struct sk_buff_head linear;	/* one packet each, which come before the spans */
	struct rxe_span *newest;
	struct rxe_span spans[RXE_MAX_BURST];
};

static struct rxe_sender __percpu *rxe_senders;

static bool rxe_is_ipv4(const struct rxe_burst *burst)
{
	return ipv6_addr_v4mapped(rxe_in6(burst->path.destination));
}

enum rxe_route rxe_host_burst_open(struct rxe_lane *lane, struct rxe_burst *burst)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);
	const struct rxe_route_cache *cache = &lane->route;

	rxe_route_update(lane, burst);
	sender->span_count = 0;
	__skb_queue_head_init(&sender->linear);
	sender->headroom = cache->link_headroom + RXE_IP_UDP_MAX;
	burst->max_packet = cache->max_packet;
	if (cache->route != RXE_ROUTE_NETWORK) {
		sender->dst = NULL;
		sender->form = RXE_FORM_OFFLOADED;
		burst->room = rxe_local_room(lane);
		return cache->route;
	}

	sender->dst = cache->dst;
	sender->form = burst->form;
	if (burst->form == RXE_FORM_STANDARD)
		sender->headroom += RXE_LIST_HEADROOM;
	burst->room = rxe_socket_room(&lane->socket);
	return RXE_ROUTE_NETWORK;
}

/* How many packets of @size one skb may carry. */
static unsigned int rxe_max_segments(const struct rxe_sender *sender, unsigned int size)
{
	const struct dst_entry *dst = sender->dst;
	unsigned int bytes;

	if (!dst)
		return RXE_MAX_BURST;
	if (sender->form == RXE_FORM_SEPARATE)
		return 1;
	bytes = clamp(READ_ONCE(dst->dev->gso_max_size), MAX_HEADER + 0U, GSO_LEGACY_MAX_SIZE);
	return max(min_t(u32, READ_ONCE(dst->dev->gso_max_segs), (bytes - MAX_HEADER) / size), 1U);
}

/* An empty skb whose head lies in the pool, with room for @bytes. */
static __always_inline struct sk_buff *rxe_skb_alloc(struct rxe_sender *sender, unsigned int bytes)
{
	unsigned int size = SKB_DATA_ALIGN(sender->headroom + bytes) +
			    SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	struct rxe_pool *pool = &sender->pool;
	struct sk_buff *skb;

	if (pool->room < size && !rxe_pool_refill(pool, size))
		return NULL;
	/* Heads are taken from the page's end, where spans do not spoil their alignment. */
	skb = napi_build_skb(pool->free + pool->room - size, size);
	if (!skb)
		return NULL;
	pool->room -= size;
	get_page(pool->page);
	skb_reserve(skb, sender->headroom);
	return skb;
}

static void *rxe_span_extend(struct rxe_sender *sender, u32 size)
{
	sender->newest->count++;
	sender->pool.room -= size;
	sender->pool.free += size;
	return sender->pool.free - size;
}

static noinline void *rxe_span_begin(struct rxe_sender *sender, u32 size)
{
	struct rxe_pool *pool = &sender->pool;

	if (pool->room < size && !rxe_pool_refill(pool, size))
		return NULL;
	get_page(pool->page);
	sender->newest = &sender->spans[sender->span_count++];
	*sender->newest = (struct rxe_span) { pool->page, pool->free, size };
	return rxe_span_extend(sender, size);
}

static noinline void *rxe_linear_add(struct rxe_sender *sender, u32 size)
{
	struct sk_buff *skb = rxe_skb_alloc(sender, size);

	if (!skb)
		return NULL;
	__skb_queue_tail(&sender->linear, skb);
	return __skb_put(skb, size);
}

/* A linear skb needs no separate head, and spares a copy to a receiver that takes no pages. */
static bool rxe_wants_linear(const struct rxe_sender *sender, u32 size)
{
	return sender->form != RXE_FORM_OFFLOADED ||
	       (size <= RXE_LIKELY_ALONE && skb_queue_empty(&sender->linear)) ||
	       rxe_max_segments(sender, size) == 1;
}

void *rxe_host_burst_add(struct rxe_lane *lane, u32 size)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);

	if (sender->span_count && sender->newest->size == size && sender->pool.room >= size)
		return rxe_span_extend(sender, size);
	if (!sender->span_count && rxe_wants_linear(sender, size))
		return rxe_linear_add(sender, size);
	return rxe_span_begin(sender, size);
}

static void rxe_span_consume(struct rxe_span **span, unsigned int count)
{
	(*span)->data += count * (*span)->size;
	(*span)->count -= count;
	if (!(*span)->count)
		++*span;
}

/*
 * Takes up to @limit packets: the linear ones come first, one to an skb, and then
 * those from *@span on. Segmentation needs them equal in size, but for a shorter
 * last one. Their number is left in gso_segs.
 */
static struct sk_buff *rxe_take_pages(struct rxe_sender *sender, struct rxe_span **span,
				      unsigned int limit)
{
	struct sk_buff *skb = __skb_dequeue(&sender->linear) ?: rxe_skb_alloc(sender, 0);
	unsigned int size, count;

	if (!skb)
		return NULL;
	count = skb->len ? 1 : 0;
	size = skb->len ?: (*span)->size;
	if (!skb_queue_empty(&sender->linear))
		limit = 1;
	else if (limit > 1)
		limit = min(limit, rxe_max_segments(sender, size));

	while (count < limit && (*span)->size <= size &&
	       skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS) {
		struct rxe_span *from = *span;
		unsigned int taken = from->size < size ? 1 : min_t(u32, from->count, limit - count);

		get_page(from->page);
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, from->page,
				from->data - (u8 *)page_address(from->page), taken * from->size,
				taken * from->size);
		rxe_span_consume(span, taken);
		count += taken;
		if (from->size < size)
			break;
	}

	skb_shinfo(skb)->gso_segs = count;
	if (count > 1) {
		skb_shinfo(skb)->gso_size = size;
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	}
	return skb;
}

/* GRO lets a packet without a checksum overtake those with one, so a flow has only one kind. */
static void rxe_push_udp(struct sk_buff *skb, const struct rxe_burst *burst)
{
	const struct in6_addr *from = rxe_in6(burst->path.source);
	const struct in6_addr *to = rxe_in6(burst->path.destination);
	struct udphdr *udp = __skb_push(skb, sizeof(*udp));

	skb_reset_transport_header(skb);
	udp->source = htons(burst->source_port);
	udp->dest = htons(ROCE_V2_UDP_DPORT);
	udp->len = htons(skb->len);
	udp->check = 0;
	if (burst->form != RXE_FORM_OFFLOADED)
		return;

	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (rxe_is_ipv4(burst))
		udp->check = ~udp_v4_check(skb->len, from->s6_addr32[3], to->s6_addr32[3], 0);
	else
		udp->check = ~udp_v6_check(skb->len, from, to, 0);
}

/* The IP layer fills in the length and the checksum. */
static void rxe_push_ip(struct sk_buff *skb, const struct rxe_burst *burst, u16 id)
{
	const struct rxe_path *path = &burst->path;
	u8 hop_limit = path->hop_limit ?: IPDEFTTL;

	if (rxe_is_ipv4(burst)) {
		*(struct iphdr *)__skb_push(skb, sizeof(struct iphdr)) = (struct iphdr) {
			.version = IPVERSION,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = path->traffic_class,
			.id = htons(id),
			.frag_off = htons(IP_DF),
			.ttl = hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = rxe_in6(path->source)->s6_addr32[3],
			.daddr = rxe_in6(path->destination)->s6_addr32[3],
		};
	} else {
		struct ipv6hdr *ip = __skb_push(skb, sizeof(*ip));

		ip6_flow_hdr(ip, path->traffic_class, htonl(path->flow_label));
		ip->payload_len = 0;
		ip->nexthdr = IPPROTO_UDP;
		ip->hop_limit = hop_limit;
		ip->saddr = *rxe_in6(path->source);
		ip->daddr = *rxe_in6(path->destination);
	}
	skb_reset_network_header(skb);
}

/*
 * Takes up to @limit linear packets, of which the first has IPv4 id @id. Their number
 * is left in gso_segs. The list has the shape that GRO gives one: equal sizes but for
 * a shorter last one, and each member's headers in place before its data.
 */
static struct sk_buff *rxe_take_list(struct rxe_sender *sender, const struct rxe_burst *burst,
				     u16 id, unsigned int limit)
{
	struct sk_buff *skb = __skb_dequeue(&sender->linear), *member;
	struct skb_shared_info *info = skb_shinfo(skb);
	struct sk_buff **tail = &info->frag_list;
	unsigned int size = skb->len, count = 1;

	if (limit > 1)
		limit = min(limit, rxe_max_segments(sender, size));
	while (count < limit && skb->len == count * size &&
	       skb_peek(&sender->linear)->len <= size) {
		member = __skb_dequeue(&sender->linear);
		skb->len += member->len;
		skb->data_len += member->len;
		skb->truesize += member->truesize;
		rxe_push_udp(member, burst);
		rxe_push_ip(member, burst, id + count++);
		__skb_pull(member, skb_transport_offset(member) + sizeof(struct udphdr));
		*tail = member;
		tail = &member->next;
	}

	info->gso_segs = count;
	if (count > 1) {
		info->gso_size = size;
		info->gso_type = SKB_GSO_UDP_L4 | SKB_GSO_FRAGLIST;
		skb->ip_summed = CHECKSUM_UNNECESSARY;
	}
	return skb;
}

/* Returns false if a queue was full. Any other failure is a loss like one on the wire. */
static bool rxe_send_network(struct rxe_lane *lane, const struct rxe_burst *burst,
			     struct sk_buff *skb)
{
	int result;

	skb_dst_set_noref(skb, lane->route.dst);
	skb->priority = rt_tos2priority(burst->path.traffic_class);
	rxe_socket_own(&lane->socket, skb);
	if (rxe_is_ipv4(burst))
		result = ip_local_out(lane->route.net, NULL, skb);
	else
		result = ip6_local_out(lane->route.net, NULL, skb);
	if (result < 0 && result != -ENOBUFS)
		rxe_host_count(lane->dev, RXE_COUNT_send_err, 1);
	return result != NET_XMIT_DROP && result != -ENOBUFS;
}

struct rxe_burst_result rxe_host_burst_send(struct rxe_lane *lane, const struct rxe_burst *burst,
					    u32 count)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);
	struct rxe_span *span = sender->spans;
	struct rxe_burst_result result = {};

	rcu_read_lock();
	sender->sending = true;
	while (result.taken < count) {
		u16 id = burst->first_id + result.taken;
		unsigned int packets = count - result.taken;
		struct sk_buff *skb;

		if (sender->form == RXE_FORM_OFFLOADED)
			skb = rxe_take_pages(sender, &span, packets);
		else
			skb = rxe_take_list(sender, burst, id, packets);
		if (!skb)
			break;
		packets = skb_shinfo(skb)->gso_segs;
		rxe_push_udp(skb, burst);
		rxe_push_ip(skb, burst, id);
		if (!sender->dst) {
			rxe_local_send(lane, &burst->path, skb);
		} else if (!rxe_send_network(lane, burst, skb)) {
			/* After software segmentation, the result is only the last segment's. */
			result.doubtful = packets > 1 ? packets : 0;
			break;
		}
		result.taken += packets;
	}
	sender->sending = false;
	rcu_read_unlock();

	while (!skb_queue_empty(&sender->linear))
		consume_skb(__skb_dequeue(&sender->linear));
	while (sender->span_count)
		put_page(sender->spans[--sender->span_count].page);
	return result;
}

/* Whether this CPU got here from rxe_host_burst_send(). Call with bottom halves off. */
bool rxe_tx_is_sending(void)
{
	return this_cpu_read(rxe_senders->sending);
}

int rxe_tx_init(void)
{
	rxe_senders = alloc_percpu(struct rxe_sender);
	return rxe_senders ? 0 : -ENOMEM;
}

void rxe_tx_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rxe_pool_empty(&per_cpu_ptr(rxe_senders, cpu)->pool);
	free_percpu(rxe_senders);
}
