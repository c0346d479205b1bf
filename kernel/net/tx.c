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
#define RXE_GSO_LIST		(SKB_GSO_UDP_L4 | SKB_GSO_FRAGLIST)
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

/* What the packets of a burst have in common. They lack only their lengths, ids and checksums. */
struct rxe_headers {
	union {
		struct iphdr ipv4;
		struct ipv6hdr ipv6;
	};
	struct udphdr udp;
	bool is_ipv4;
	bool checksummed;
};

/* The burst that is open on a CPU. */
struct rxe_sender {
	local_lock_t lock;		/* held while the burst is open */
	struct rxe_pool pool;
	struct dst_entry *dst;		/* NULL if it stays on this host */
	unsigned int headroom;
	unsigned int span_count;
	enum rxe_form form;		/* of its skbs; the burst's own decides the headers */
	bool sending;			/* it is inside the network stack */
	struct sk_buff_head linear;	/* one packet each, which come before the spans */
	struct rxe_span *newest;
	struct rxe_span spans[RXE_MAX_BURST];
	u8 scratch[RXE_MAX_MTU];
};

static struct rxe_sender __percpu *rxe_senders;

/*
 * A list has to be segmented by its first device. One that passes it on whole may lead
 * to a tunnel, and the kernel cannot compute a tunnel's checksum for a list's segments.
 */
static bool rxe_can_send_lists(const struct dst_entry *dst)
{
	return rxe_sockets_can_own_lists && !net_gso_ok(dst->dev->features, RXE_GSO_LIST);
}

enum rxe_route rxe_host_burst_open(struct rxe_lane *lane, struct rxe_burst *burst)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);
	const struct rxe_route_cache *cache = &lane->route;

	rxe_route_update(lane, burst);
	if (cache->route == RXE_ROUTE_NONE)
		return RXE_ROUTE_NONE;

	local_lock_nested_bh(&rxe_senders->lock);
	sender->headroom = cache->link_headroom + RXE_IP_UDP_MAX;
	burst->max_packet = cache->max_packet;
	burst->captured = cache->captured;
	if (cache->route != RXE_ROUTE_NETWORK) {
		sender->dst = NULL;
		sender->form = cache->captured ? RXE_FORM_SEPARATE : RXE_FORM_OFFLOADED;
		burst->room = rxe_local_room(lane);
		burst->peer = cache->owner && !cache->captured ? cache->owner->engine : NULL;
		burst->scratch = sender->scratch;
		return cache->route;
	}

	sender->dst = cache->dst;
	sender->form = burst->form;
	if (cache->captured || (sender->form == RXE_FORM_STANDARD && !rxe_can_send_lists(cache->dst)))
		sender->form = RXE_FORM_SEPARATE;
	if (sender->form == RXE_FORM_STANDARD)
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

static struct rxe_places rxe_span_extend(struct rxe_sender *sender, u32 size, u32 count)
{
	struct rxe_places places = { sender->pool.free, min(count, sender->pool.room / size) };

	sender->newest->count += places.count;
	sender->pool.room -= places.count * size;
	sender->pool.free += places.count * size;
	return places;
}

static noinline struct rxe_places rxe_span_begin(struct rxe_sender *sender, u32 size, u32 count)
{
	struct rxe_pool *pool = &sender->pool;

	if (pool->room < size && !rxe_pool_refill(pool, size))
		return (struct rxe_places) {};
	get_page(pool->page);
	sender->newest = &sender->spans[sender->span_count++];
	*sender->newest = (struct rxe_span) { pool->page, pool->free, size };
	return rxe_span_extend(sender, size, count);
}

static noinline struct rxe_places rxe_linear_add(struct rxe_sender *sender, u32 size)
{
	struct sk_buff *skb = rxe_skb_alloc(sender, size);

	if (!skb)
		return (struct rxe_places) {};
	__skb_queue_tail(&sender->linear, skb);
	return (struct rxe_places) { __skb_put(skb, size), 1 };
}

/* A linear skb needs no separate head, and spares a copy to a receiver that takes no pages. */
static bool rxe_wants_linear(const struct rxe_sender *sender, u32 size)
{
	return sender->form != RXE_FORM_OFFLOADED ||
	       (size <= RXE_LIKELY_ALONE && skb_queue_empty(&sender->linear)) ||
	       (sender->dst && READ_ONCE(sender->dst->dev->gso_max_segs) == 1);
}

struct rxe_places rxe_host_burst_add(struct rxe_lane *lane, u32 size, u32 count)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);

	if (sender->span_count && sender->newest->size == size && sender->pool.room >= size)
		return rxe_span_extend(sender, size, count);
	if (!sender->span_count && rxe_wants_linear(sender, size))
		return rxe_linear_add(sender, size);
	return rxe_span_begin(sender, size, count);
}

static void rxe_span_consume(struct rxe_span **span, unsigned int count)
{
	(*span)->data += count * (*span)->size;
	(*span)->count -= count;
	if (!(*span)->count)
		++*span;
}

/*
 * Takes up to @limit packets: the last linear one, if it is still there, and then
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
	if (limit > 1)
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

static void rxe_headers_init(struct rxe_headers *headers, const struct rxe_burst *burst)
{
	const struct rxe_path *path = &burst->path;
	const struct in6_addr *from = rxe_in6(path->source), *to = rxe_in6(path->destination);
	u8 hop_limit = path->hop_limit ?: IPDEFTTL;

	headers->udp = (struct udphdr) {
		.source = htons(burst->source_port),
		.dest = htons(ROCE_V2_UDP_DPORT),
	};
	/* GRO lets a packet without a checksum overtake those with one, so a flow has one kind. */
	headers->checksummed = burst->form == RXE_FORM_OFFLOADED;
	headers->is_ipv4 = ipv6_addr_v4mapped(to);
	if (headers->is_ipv4) {
		headers->ipv4 = (struct iphdr) {
			.version = IPVERSION,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = path->traffic_class,
			.frag_off = htons(IP_DF),
			.ttl = hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = from->s6_addr32[3],
			.daddr = to->s6_addr32[3],
		};
	} else {
		headers->ipv6 = (struct ipv6hdr) {
			.nexthdr = IPPROTO_UDP,
			.hop_limit = hop_limit,
			.saddr = *from,
			.daddr = *to,
		};
		ip6_flow_hdr(&headers->ipv6, path->traffic_class, htonl(path->flow_label));
	}
}

/* The IP layer fills in its length and its checksum. */
static __always_inline void rxe_push_headers(struct sk_buff *skb, const struct rxe_headers *headers,
					     u16 id)
{
	struct udphdr *udp = __skb_push(skb, sizeof(*udp));
	unsigned int length = skb->len;

	skb_reset_transport_header(skb);
	*udp = headers->udp;
	udp->len = htons(length);
	if (headers->is_ipv4) {
		struct iphdr *ip = __skb_push(skb, sizeof(*ip));

		*ip = headers->ipv4;
		ip->id = htons(id);
		if (headers->checksummed)
			udp->check = ~udp_v4_check(length, ip->saddr, ip->daddr, 0);
	} else {
		struct ipv6hdr *ip = __skb_push(skb, sizeof(*ip));

		*ip = headers->ipv6;
		if (headers->checksummed)
			udp->check = ~udp_v6_check(length, &ip->saddr, &ip->daddr, 0);
	}
	skb_reset_network_header(skb);
	if (headers->checksummed) {
		skb->ip_summed = CHECKSUM_PARTIAL;
		skb->csum_start = skb->transport_header;
		skb->csum_offset = offsetof(struct udphdr, check);
	}
}

/*
 * Takes up to @limit linear packets, of which the first has IPv4 id @id. Their number
 * is left in gso_segs. The list has the shape that GRO gives one: equal sizes but for
 * a shorter last one, and each member's headers in place before its data.
 */
static struct sk_buff *rxe_take_list(struct rxe_sender *sender, const struct rxe_headers *headers,
				     u16 id, unsigned int limit)
{
	struct sk_buff *skb = __skb_dequeue(&sender->linear), *member;
	struct skb_shared_info *info = skb_shinfo(skb);
	struct sk_buff **tail = &info->frag_list;
	unsigned int size = skb->len, count = 1;

	limit = min(limit, rxe_max_segments(sender, size));
	while (count < limit && skb->len == count * size &&
	       skb_peek(&sender->linear)->len <= size) {
		member = __skb_dequeue(&sender->linear);
		skb->len += member->len;
		skb->data_len += member->len;
		skb->truesize += member->truesize;
		rxe_push_headers(member, headers, id + count++);
		__skb_pull(member, skb_transport_offset(member) + sizeof(struct udphdr));
		*tail = member;
		tail = &member->next;
	}

	info->gso_segs = count;
	if (count > 1) {
		info->gso_size = size;
		info->gso_type = RXE_GSO_LIST;
		skb->ip_summed = CHECKSUM_UNNECESSARY;
	}
	return skb;
}

/* Returns false if a queue was full. Any other failure is a loss like one on the wire. */
static bool rxe_send_network(struct rxe_lane *lane, struct sk_buff *skb, bool is_ipv4)
{
	int result;

	skb_dst_set_noref(skb, lane->route.dst);
	rxe_socket_own(&lane->socket, skb);
	if (is_ipv4)
		result = ip_local_out(lane->route.net, NULL, skb);
	else
		result = ip6_local_out(lane->route.net, NULL, skb);
	lane->filtered = result == -EPERM;
	if (lane->filtered) {
		rxe_host_qp_count(lane, RXE_COUNT_drop_firewall, 1);
		rxe_host_trace_refusal(lane->dev, rxe_lane_qp(lane)->ib.qp_num, RXE_REASON_firewall);
	} else if (result < 0 && result != -ENOBUFS) {
		rxe_host_qp_count(lane, RXE_COUNT_send_err, 1);
	}
	return result != NET_XMIT_DROP && result != -ENOBUFS;
}

static noinline struct rxe_burst_result rxe_send_packets(struct rxe_sender *sender,
							 struct rxe_lane *lane,
							 const struct rxe_burst *burst, u32 count)
{
	struct rxe_span *span = sender->spans;
	u32 priority = rt_tos2priority(burst->path.traffic_class);
	struct rxe_burst_result result = {};
	struct rxe_headers headers;

	rxe_headers_init(&headers, burst);
	rcu_read_lock();
	sender->sending = true;
	while (result.taken < count) {
		u16 id = burst->first_id + result.taken;
		unsigned int packets = count - result.taken;
		struct sk_buff *skb;

		if (sender->form == RXE_FORM_STANDARD && packets > 1)
			skb = rxe_take_list(sender, &headers, id, packets);
		else if (skb_queue_len(&sender->linear) > 1 || !sender->span_count)
			skb = __skb_dequeue(&sender->linear);
		else
			skb = rxe_take_pages(sender, &span, packets);
		if (!skb)
			break;
		packets = skb_shinfo(skb)->gso_segs ?: 1;
		skb->priority = priority;
		rxe_push_headers(skb, &headers, id);
		if (!sender->dst) {
			rxe_local_send(lane, &burst->path, skb);
		} else if (!rxe_send_network(lane, skb, headers.is_ipv4)) {
			/* After software segmentation, the result is only the last segment's. */
			result.doubtful = packets > 1 ? packets : 0;
			break;
		}
		result.taken += packets;
	}
	sender->sending = false;
	rcu_read_unlock();
	return result;
}

/* Frees the packets that were not sent, and lets go of the pages of all. */
static noinline void rxe_sender_clear(struct rxe_sender *sender)
{
	while (!skb_queue_empty(&sender->linear))
		consume_skb(__skb_dequeue(&sender->linear));
	while (sender->span_count)
		put_page(sender->spans[--sender->span_count].page);
}

struct rxe_burst_result rxe_host_burst_send(struct rxe_lane *lane, const struct rxe_burst *burst,
					    u32 count)
{
	struct rxe_sender *sender = this_cpu_ptr(rxe_senders);
	struct rxe_burst_result result = {};

	if (count)
		result = rxe_send_packets(sender, lane, burst, count);
	if (sender->span_count || !skb_queue_empty(&sender->linear))
		rxe_sender_clear(sender);
	local_unlock_nested_bh(&rxe_senders->lock);
	return result;
}

/* Whether this CPU got here from rxe_host_burst_send(). Call with bottom halves off. */
bool rxe_tx_is_sending(void)
{
	return this_cpu_read(rxe_senders->sending);
}

int rxe_tx_init(void)
{
	int cpu;

	rxe_senders = alloc_percpu(struct rxe_sender);
	if (!rxe_senders)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		local_lock_init(&per_cpu_ptr(rxe_senders, cpu)->lock);
		__skb_queue_head_init(&per_cpu_ptr(rxe_senders, cpu)->linear);
	}
	return 0;
}

void rxe_tx_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rxe_pool_empty(&per_cpu_ptr(rxe_senders, cpu)->pool);
	free_percpu(rxe_senders);
}
