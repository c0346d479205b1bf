// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Received packets, from an inbox to the engine.
 *
 * An inbox is emptied by a tasklet, after the network has finished its round.
 * So packets that came one by one still reach the engine as a burst, and a
 * packet for this host is never delivered from inside its sender.
 *
 * While rounds bring only one packet each, the wait gains nothing. Small packets
 * then bypass the inbox, but for an occasional one that shows if this still holds.
 */
#include "rxe.h"

/* More than one round of the network can bring, so it is only reached in overload. */
#define RXE_NETWORK_INBOX_LIMIT SZ_32M
#define RXE_BYPASSES		64
#define RXE_BYPASS_MAX_SIZE	512

/* A burst that is being put together for the engine. */
struct rxe_batch {
	struct rxe_dev *dev;
	unsigned int count;
	unsigned int bounced;
	struct sk_buff_head spent;	/* to be freed once the engine has seen them */
	struct rxe_datagram datagrams[RXE_MAX_BURST];
	u8 bounce[7 * RXE_MAX_PACKET];	/* for packets that are not contiguous */
};

static DEFINE_PER_CPU(struct rxe_inbox, rxe_network_inbox);
static DEFINE_PER_CPU(struct rxe_batch *, rxe_batch);

static void rxe_batch_deliver(struct rxe_batch *batch)
{
	struct sk_buff *skb;

	if (batch->count)
		rxe_engine_receive(batch->dev->engine, batch->datagrams, batch->count);
	batch->count = 0;
	batch->bounced = 0;
	while ((skb = __skb_dequeue(&batch->spent)))
		napi_consume_skb(skb, 1);
}

/* Adds @count datagrams that lie back to back, of which @first describes the first. */
static void rxe_batch_add_block(struct rxe_batch *batch, struct rxe_datagram *first,
				unsigned int count)
{
	struct rxe_datagram datagram = *first;

	while (count) {
		unsigned int fitting = min(count, RXE_MAX_BURST - batch->count);
		struct rxe_datagram *slot = &batch->datagrams[batch->count];

		batch->count += fitting;
		for (count -= fitting; fitting; fitting--, slot++) {
			*slot = datagram;
			datagram.data += datagram.size;
			datagram.segment++;
		}
		if (batch->count == RXE_MAX_BURST)
			rxe_batch_deliver(batch);
	}
	first->segment = datagram.segment;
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

static void rxe_rx_refuse(struct rxe_dev *dev, enum rxe_counter counter, enum rxe_reason reason)
{
	rxe_host_count(dev, counter, 1);
	rxe_host_trace_refusal(dev, 0, reason);
}

/* Adds each datagram of @skb, which starts after the UDP header. */
static void rxe_batch_add(struct rxe_batch *batch, struct sk_buff *skb, u16 vlan)
{
	struct rxe_datagram datagram = {
		.network = skb_network_header(skb),
		.vlan = vlan,
		.local = rxe_arrival(skb)->local,
	};
	unsigned int step = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len;
	unsigned int offset, count;

	if (!step || step > RXE_MAX_PACKET) {
		rxe_rx_refuse(batch->dev, RXE_COUNT_drop_malformed, RXE_REASON_packet_length);
		return;
	}
	for (offset = 0; offset < skb->len; offset += count * datagram.size) {
		datagram.size = min(step, skb->len - offset);
		count = rxe_skb_block(skb, offset, &datagram.data) / datagram.size;
		if (!count) {
			datagram.data = rxe_batch_bounce(batch, skb, offset, datagram.size);
			count = 1;
		}
		if (!datagram.data)
			return;
		rxe_batch_add_block(batch, &datagram, count);
	}
}

static const struct rxe_address *rxe_arrived_for(const struct sk_buff *skb)
{
	return rxe_addressee(skb, rxe_arrival(skb)->net, rxe_arrival(skb)->ifindex);
}

/* Consumes @skb. Call under RCU. */
static void rxe_batch_take(struct rxe_batch *batch, struct sk_buff *skb)
{
	const struct rxe_address *address = rxe_arrived_for(skb);

	if (!address) {
		kfree_skb_reason(skb, SKB_DROP_REASON_NO_SOCKET);
		return;
	}
	if (batch->count && batch->dev != address->dev)
		rxe_batch_deliver(batch);
	batch->dev = address->dev;
	rxe_batch_add(batch, skb, address->vlan);
	__skb_queue_tail(&batch->spent, skb);
}

static void rxe_inbox_run(struct tasklet_struct *tasklet)
{
	struct rxe_inbox *inbox = container_of(tasklet, struct rxe_inbox, tasklet);
	struct rxe_batch *batch = this_cpu_read(rxe_batch);
	struct sk_buff_head arrived;
	struct sk_buff *skb;

	__skb_queue_head_init(&arrived);
	spin_lock(&inbox->queue.lock);
	skb_queue_splice_init(&inbox->queue, &arrived);
	inbox->bytes = 0;
	WRITE_ONCE(inbox->bypasses, skb_queue_len(&arrived) == 1 ? RXE_BYPASSES : 0);
	spin_unlock(&inbox->queue.lock);

	rcu_read_lock();
	while ((skb = __skb_dequeue(&arrived)))
		rxe_batch_take(batch, skb);
	rxe_batch_deliver(batch);
	rcu_read_unlock();
}

void rxe_inbox_init(struct rxe_inbox *inbox)
{
	skb_queue_head_init(&inbox->queue);
	inbox->bytes = 0;
	inbox->bypasses = 0;
	tasklet_setup(&inbox->tasklet, rxe_inbox_run);
}

/* Leaves @skb with the caller if @limit bytes are waiting. Call with bottom halves off. */
bool rxe_inbox_add(struct rxe_inbox *inbox, struct sk_buff *skb, unsigned int limit)
{
	bool fits, first;

	spin_lock(&inbox->queue.lock);
	first = skb_queue_empty(&inbox->queue);
	fits = inbox->bytes < limit;
	if (fits) {
		inbox->bytes += skb->truesize;
		__skb_queue_tail(&inbox->queue, skb);
	}
	spin_unlock(&inbox->queue.lock);
	if (first)
		tasklet_schedule(&inbox->tasklet);
	return fits;
}

/* Returns once what is waiting has been delivered. */
void rxe_inbox_drain(struct rxe_inbox *inbox)
{
	tasklet_kill(&inbox->tasklet);
}

/* Returns whether it has delivered @skb. */
static bool rxe_inbox_bypass(struct rxe_inbox *inbox, struct sk_buff *skb)
{
	unsigned int bypasses = READ_ONCE(inbox->bypasses);
	const struct rxe_address *address;
	struct rxe_datagram datagram;

	if (!bypasses || skb->len > RXE_BYPASS_MAX_SIZE || skb_is_gso(skb))
		return false;
	/* A tc action can turn a packet round before its sender has returned. */
	if (!skb_queue_empty_lockless(&inbox->queue) || rxe_tx_is_sending())
		return false;
	address = rxe_arrived_for(skb);
	if (!address || !pskb_may_pull(skb, skb->len))
		return false;

	WRITE_ONCE(inbox->bypasses, bypasses - 1);
	datagram = (struct rxe_datagram) {
		.network = skb_network_header(skb),
		.data = skb->data,
		.size = skb->len,
		.vlan = address->vlan,
	};
	rxe_engine_receive(address->dev->engine, &datagram, 1);
	napi_consume_skb(skb, 1);
	return true;
}

/* Consumes @skb. Call under RCU, with bottom halves off. */
void rxe_rx_from_network(struct sk_buff *skb, const struct net *net)
{
	struct rxe_inbox *inbox = this_cpu_ptr(&rxe_network_inbox);
	const struct rxe_address *address;

	*rxe_arrival(skb) = (struct rxe_arrival) { .net = net, .ifindex = skb->dev->ifindex };
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb->dev = NULL;
	if (rxe_inbox_bypass(inbox, skb) || rxe_inbox_add(inbox, skb, RXE_NETWORK_INBOX_LIMIT))
		return;

	address = rxe_arrived_for(skb);
	if (address)
		rxe_rx_refuse(address->dev, RXE_COUNT_drop_backlog, RXE_REASON_backlog_full);
	kfree_skb_reason(skb, SKB_DROP_REASON_CPU_BACKLOG);
}

void rxe_rx_exit(void)
{
	int cpu;

	/* A tasklet moves when its CPU goes offline, so it may be using another's batch. */
	for_each_possible_cpu(cpu)
		rxe_inbox_drain(per_cpu_ptr(&rxe_network_inbox, cpu));
	for_each_possible_cpu(cpu)
		kvfree(per_cpu(rxe_batch, cpu));
}

int rxe_rx_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		rxe_inbox_init(per_cpu_ptr(&rxe_network_inbox, cpu));
	for_each_possible_cpu(cpu) {
		struct rxe_batch *batch;

		batch = kvzalloc_node(sizeof(*batch), GFP_KERNEL, cpu_to_node(cpu));
		if (!batch) {
			rxe_rx_exit();
			return -ENOMEM;
		}
		__skb_queue_head_init(&batch->spent);
		per_cpu(rxe_batch, cpu) = batch;
	}
	return 0;
}
