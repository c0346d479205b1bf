// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packet assembly, seen from the far end of the wire, with ICRCs checked by the kernel's CRC. */
#include <linux/crc32.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <linux/unaligned.h>
#include <net/ip.h>

#include "fixture.h"
#include "rxe.h"

#define RETH_SIZE	16
#define ICRC_SIZE	4
#define PSN_MASK	0xffffff
#define REGION_PAGES	32

enum { WRITE_FIRST = 6, WRITE_MIDDLE = 7, WRITE_LAST = 8, WRITE_ONLY = 10, HELLO = 0xc0 };
#define OFFLOADED	BIT(24)	/* above the PSN */

struct headers {
	struct iphdr ip;
	struct udphdr udp;
	u8 opcode;
	u8 flags;	/* the pad count is in bits 4 and 5 */
	__be16 pkey;
	__be32 qpn;	/* under a byte of congestion marks */
	__be32 psn;	/* under a byte that asks for an ACK */
};

struct tap {
	struct packet_type hook;
	struct sk_buff_head packets;
};

static int tap_receive(struct sk_buff *skb, struct net_device *netdev, struct packet_type *hook,
		       struct net_device *original)
{
	struct sk_buff *copy = skb_copy(skb, GFP_ATOMIC);

	if (copy)
		skb_queue_tail(&container_of(hook, struct tap, hook)->packets, copy);
	consume_skb(skb);
	return 0;
}

static void tap_close(void *context)
{
	struct tap *tap = context;

	dev_remove_pack(&tap->hook);
	skb_queue_purge(&tap->packets);
}

/* Collects the IPv4 packets that arrive at netdev. */
static struct tap *tap_open(struct kunit *test, struct net_device *netdev)
{
	struct tap *tap = (void *)rxe_test_zeros(test, sizeof(*tap));

	tap->hook.type = htons(ETH_P_IP);
	tap->hook.dev = netdev;
	tap->hook.func = tap_receive;
	skb_queue_head_init(&tap->packets);
	dev_add_pack(&tap->hook);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, tap_close, tap), 0);
	return tap;
}

/* Annex A17: eight bytes of ones, then the packet with ones in the fields that may change. */
static u32 icrc_of(const u8 *packet, u32 size)
{
	struct headers masked = *(const struct headers *)packet;
	const u64 ones = ~0ULL;
	u32 crc;

	masked.ip.tos = 0xff;
	masked.ip.ttl = 0xff;
	masked.ip.check = (__force __sum16)0xffff;
	if (ntohl(masked.psn) & OFFLOADED)
		masked.ip.id = 0;
	masked.udp.check = (__force __sum16)0xffff;
	masked.qpn |= htonl(0xff000000);
	crc = crc32_le(~0, (const u8 *)&ones, sizeof(ones));
	crc = crc32_le(crc, (const u8 *)&masked, sizeof(masked));
	return ~crc32_le(crc, packet + sizeof(masked), size - sizeof(masked) - ICRC_SIZE);
}

static void check_network_headers(struct kunit *test, const struct sk_buff *skb)
{
	const struct headers *headers = (const void *)skb->data;

	KUNIT_ASSERT_EQ(test, (int)headers->ip.ihl, 5);
	KUNIT_ASSERT_EQ(test, ntohs(headers->ip.tot_len), skb->len);
	KUNIT_EXPECT_EQ(test, ntohs(headers->ip.frag_off), IP_DF);
	KUNIT_EXPECT_EQ(test, (__force u16)ip_fast_csum(&headers->ip, 5), 0);
	KUNIT_EXPECT_EQ(test, ntohs(headers->udp.dest), ROCE_V2_UDP_DPORT);
	KUNIT_EXPECT_EQ(test, ntohs(headers->udp.len), skb->len - sizeof(headers->ip));
	KUNIT_EXPECT_EQ(test, get_unaligned_le32(skb->data + skb->len - ICRC_SIZE),
			icrc_of(skb->data, skb->len));
}

/* Checks a packet as the one at `index` of a WRITE of `data`. */
static void check_write_packet(struct kunit *test, const struct sk_buff *skb, u32 index,
			       const u8 *data, u32 length)
{
	const struct headers *headers = (const void *)skb->data;
	u32 start = index * RXE_TEST_MTU, carried = min(length - start, RXE_TEST_MTU);
	u32 before = sizeof(*headers) + (index ? 0 : RETH_SIZE), pad = -carried % 4;
	bool last = start + carried == length;

	if (index)
		KUNIT_EXPECT_EQ(test, headers->opcode, last ? WRITE_LAST : WRITE_MIDDLE);
	else
		KUNIT_EXPECT_EQ(test, headers->opcode, last ? WRITE_ONLY : WRITE_FIRST);
	KUNIT_EXPECT_EQ(test, headers->flags >> 4 & 3, pad);
	KUNIT_ASSERT_EQ(test, skb->len, before + carried + pad + ICRC_SIZE);
	KUNIT_EXPECT_MEMEQ(test, skb->data + before, data + start, carried);
	KUNIT_EXPECT_NULL(test, memchr_inv(skb->data + before + carried, 0, pad));
}

/*
 * Writes, and checks every packet of the WRITE, retransmissions included. They may
 * come in any order: a veth keeps none between bursts that two CPUs sent.
 */
static void write_and_check(struct kunit *test, struct rxe_test_connection *connection,
			    struct tap *tap, u32 *psn, const u8 *data, u32 length)
{
	u32 packets = DIV_ROUND_UP(length, RXE_TEST_MTU);
	DECLARE_BITMAP(seen, REGION_PAGES * PAGE_SIZE / RXE_TEST_MTU) = {};
	struct sk_buff_head arrived;
	struct sk_buff *skb;

	KUNIT_ASSERT_EQ(test, rxe_test_write(test, connection, data, length, 0), IB_WC_SUCCESS);
	synchronize_net();	/* the driver may see the last packet before the tap does */

	__skb_queue_head_init(&arrived);
	scoped_guard(spinlock_irqsave, &tap->packets.lock)
		skb_queue_splice_init(&tap->packets, &arrived);
	while ((skb = __skb_dequeue(&arrived))) {
		u32 index = (ntohl(((struct headers *)skb->data)->psn) - *psn) & PSN_MASK;

		check_network_headers(test, skb);
		if (index < packets && ((struct headers *)skb->data)->opcode != HELLO) {
			check_write_packet(test, skb, index, data, length);
			__set_bit(index, seen);
		}
		consume_skb(skb);
	}
	KUNIT_EXPECT_EQ_MSG(test, bitmap_weight(seen, packets), packets, "of %u bytes", length);
	*psn += packets;
}

static struct rxe_test_connection *connect_to_a_region(struct kunit *test)
{
	u8 *memory = rxe_test_zeros(test, REGION_PAGES * PAGE_SIZE);
	struct rxe_test_connection *connection = rxe_test_connect(test, REGION_PAGES);
	struct ib_mr *mr = connection->server.mr;
	struct scatterlist whole;

	sg_init_one(&whole, memory, REGION_PAGES * PAGE_SIZE);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(mr->device, &whole, 1, DMA_FROM_DEVICE), 1);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, &whole, 1, NULL, PAGE_SIZE), 1);
	rxe_test_register(test, &connection->server);
	return connection;
}

/* The vector CRC folds 16, 64 or 128 bytes at a time, so each remainder takes another path. */
static void short_writes_of_every_length(struct kunit *test)
{
	struct rxe_test_connection *connection = connect_to_a_region(test);
	struct tap *tap = tap_open(test, connection->server.netdev);
	u8 *data = rxe_test_noise(test, SZ_1K);
	u32 length, psn = RXE_TEST_FIRST_PSN;

	for (length = 1; length <= 400; length++)
		write_and_check(test, connection, tap, &psn, data + length % 67, length);
}

static void bursts_become_standard_packets(struct kunit *test)
{
	static const u32 lengths[] = { 1023, 1024, 1025, 2048, 3075, SZ_64K, SZ_64K + 1, 130001 };
	struct rxe_test_connection *connection = connect_to_a_region(test);
	struct tap *tap = tap_open(test, connection->server.netdev);
	u8 *data = rxe_test_noise(test, SZ_128K);
	u32 i, psn = RXE_TEST_FIRST_PSN;

	for (i = 0; i < ARRAY_SIZE(lengths); i++)
		write_and_check(test, connection, tap, &psn, data + i, lengths[i]);
}

static void the_scalar_crc_is_ethernets(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ~rxe_host_crc32(~0, "123456789", 9), 0xcbf43926);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(short_writes_of_every_length),
	KUNIT_CASE(bursts_become_standard_packets),
	KUNIT_CASE(the_scalar_crc_is_ethernets),
	{}
};

static struct kunit_suite suite = { .name = "rxe_packets", .test_cases = cases };

kunit_test_suite(suite);
