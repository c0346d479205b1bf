// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Received skbs, cut into datagrams and handed to the engine in bursts. */
#include "rxe.h"

/* A burst that is being put together for the engine. */
struct rxe_batch {
	struct rxe_dev *dev;
	unsigned int count;
	unsigned int bounced;
	struct sk_buff *spent;		/* newest first; freed once the engine has seen them */
	struct rxe_datagram datagrams[RXE_MAX_BURST];
	u8 bounce[7 * RXE_MAX_PACKET];	/* for packets that are not contiguous */
};

static DEFINE_PER_CPU(struct rxe_batch *, rxe_batch);
static DEFINE_PER_CPU(local_lock_t, rxe_batch_lock) = INIT_LOCAL_LOCK(rxe_batch_lock);

static void rxe_batch_deliver(struct rxe_batch *batch)
{
	struct sk_buff *skb, *next;

	if (batch->count)
		rxe_engine_receive(batch->dev->engine, batch->datagrams, batch->count);
	batch->count = 0;
	batch->bounced = 0;
	skb_list_walk_safe(batch->spent, skb, next)
		napi_consume_skb(skb, 1);
	batch->spent = NULL;
}

/* Adds @count datagrams that lie back to back, of which @first describes the first. */
static void rxe_batch_add_block(struct rxe_batch *batch, struct rxe_datagram *first,
				unsigned int count)
{
	const u8 *data = first->data;
	u16 segment = first->segment;

	while (count) {
		unsigned int fitting = min(count, RXE_MAX_BURST - batch->count);
		struct rxe_datagram *slot = &batch->datagrams[batch->count];

		batch->count += fitting;
		for (count -= fitting; fitting; fitting--, slot++) {
			*slot = *first;
			slot->data = data;
			slot->segment = segment++;
			data += first->size;
		}
		if (batch->count == RXE_MAX_BURST)
			rxe_batch_deliver(batch);
	}
	first->segment = segment;
}

static const u8 *rxe_batch_bounce(struct rxe_batch *batch, const struct sk_buff *skb,
				  unsigned int offset, unsigned int size)
{
	u8 *copy;

	if (size > sizeof(batch->bounce) - batch->bounced)
		rxe_batch_deliver(batch);
	copy = batch->bounce + batch->bounced;
	batch->bounced += size;
	return skb_copy_bits(skb, offset, copy, size) ? NULL : copy;
}

/* The bytes at @offset that are contiguous, if they are in the head or in a fragment. */
static unsigned int rxe_skb_block(const struct sk_buff *skb, unsigned int offset, const u8 **block)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags;
	const skb_frag_t *end = frag + skb_shinfo(skb)->nr_frags;

	if (offset < skb_headlen(skb)) {
		*block = skb->data + offset;
		return skb_headlen(skb) - offset;
	}
	for (offset -= skb_headlen(skb); frag != end; offset -= skb_frag_size(frag++)) {
		if (offset >= skb_frag_size(frag))
			continue;
		*block = skb_frag_address_safe(frag);
		if (!*block)
			break;
		*block += offset;
		return skb_frag_size(frag) - offset;
	}
	return 0;
}

void rxe_rx_refuse(struct rxe_dev *dev, enum rxe_counter counter, enum rxe_reason reason)
{
	rxe_host_count(dev, counter, 1);
	rxe_host_trace_refusal(dev, 0, reason);
}

/* Adds each datagram of @skb. They differ from @datagram only in their place and size. */
static noinline void rxe_batch_add_burst(struct rxe_batch *batch, struct sk_buff *skb,
					 struct rxe_datagram datagram)
{
	unsigned int step = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len;
	/* A burst may go on in a list of further skbs. This is the one that `offset` is in. */
	const struct sk_buff *piece = skb, *next = skb_shinfo(skb)->frag_list;
	unsigned int offset, count, piece_start = 0, piece_end = next ? skb_pagelen(skb) : 0;

	if (!step || step > RXE_MAX_PACKET) {
		rxe_rx_refuse(batch->dev, RXE_COUNT_drop_malformed, RXE_REASON_packet_length);
		return;
	}
	for (offset = 0; offset < skb->len; offset += count * datagram.size) {
		datagram.size = min(step, skb->len - offset);
		while (next && offset >= piece_end) {
			piece = next;
			next = piece->next;
			piece_start = piece_end;
			piece_end += piece->len;
		}
		count = rxe_skb_block(piece, offset - piece_start, &datagram.data) / datagram.size;
		if (!count) {
			datagram.data = rxe_batch_bounce(batch, skb, offset, datagram.size);
			count = 1;
		}
		if (!datagram.data)
			return;
		rxe_batch_add_block(batch, &datagram, count);
	}
}

/* @skb starts after the UDP header. */
static struct rxe_datagram rxe_datagram_of(const struct sk_buff *skb, u16 vlan)
{
	return (struct rxe_datagram) {
		.network = skb_network_header(skb),
		.data = skb->data,
		.size = skb->len,
		.vlan = vlan,
		.local = rxe_arrival(skb)->local,
	};
}

static void rxe_batch_add(struct rxe_batch *batch, struct sk_buff *skb, u16 vlan)
{
	if (skb_is_nonlinear(skb) || skb_is_gso(skb) || skb->len > RXE_MAX_PACKET) {
		rxe_batch_add_burst(batch, skb, rxe_datagram_of(skb, vlan));
		return;
	}
	batch->datagrams[batch->count++] = rxe_datagram_of(skb, vlan);
	if (batch->count == RXE_MAX_BURST)
		rxe_batch_deliver(batch);
}

static bool rxe_same_addressee(const struct sk_buff *one, const struct sk_buff *other)
{
	if (rxe_arrival(one)->network != rxe_arrival(other)->network ||
	    rxe_arrival(one)->ifindex != rxe_arrival(other)->ifindex ||
	    ip_hdr(one)->version != ip_hdr(other)->version)
		return false;
	if (ip_hdr(one)->version == 4)
		return ip_hdr(one)->daddr == ip_hdr(other)->daddr;
	return ipv6_addr_equal(&ipv6_hdr(one)->daddr, &ipv6_hdr(other)->daddr);
}

/* Consumes the list's skbs. Call from a tasklet. */
void rxe_rx_deliver(struct sk_buff_head *arrived)
{
	struct rxe_batch *batch = this_cpu_read(rxe_batch);
	const struct rxe_address *address = NULL;
	struct sk_buff *skb, *next;

	local_lock_nested_bh(&rxe_batch_lock);
	rcu_read_lock();
	skb_queue_walk_safe(arrived, skb, next) {
		/* The newest skb is still among the spent ones, if it had an addressee. */
		if (!address || !rxe_same_addressee(skb, batch->spent)) {
			address = rxe_addressee(skb);
			if (!address) {
				skb_mark_not_on_list(skb);
				kfree_skb_reason(skb, SKB_DROP_REASON_NO_SOCKET);
				continue;
			}
			if (batch->count && batch->dev != address->dev)
				rxe_batch_deliver(batch);
			batch->dev = address->dev;
		}
		rxe_batch_add(batch, skb, address->vlan);
		skb->next = batch->spent;
		batch->spent = skb;
	}
	rxe_batch_deliver(batch);
	rcu_read_unlock();
	local_unlock_nested_bh(&rxe_batch_lock);
}

/* For a single datagram, under RCU. Returns whether it has consumed @skb. */
bool rxe_rx_deliver_one(struct sk_buff *skb)
{
	const struct rxe_address *address = rxe_addressee(skb);
	struct rxe_datagram datagram;

	if (!address || !pskb_may_pull(skb, skb->len))
		return false;
	datagram = rxe_datagram_of(skb, address->vlan);
	rxe_engine_receive(address->dev->engine, &datagram, 1);
	napi_consume_skb(skb, 1);
	return true;
}

void rxe_rx_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		kvfree(per_cpu(rxe_batch, cpu));
}

int rxe_rx_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct rxe_batch *batch;

		batch = kvzalloc_node(sizeof(*batch), GFP_KERNEL, cpu_to_node(cpu));
		if (!batch) {
			rxe_rx_exit();
			return -ENOMEM;
		}
		per_cpu(rxe_batch, cpu) = batch;
	}
	return 0;
}
