// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether a socket can own a list of packets.
 *
 * Before the fix for CVE-2026-22979, segmenting a list took the members' share out of
 * the head's truesize, and the socket never got it back. Stable kernels received the
 * fix at different times, and no header shows it, so it is tried once at load.
 */
#include <linux/netdevice.h>

#include "rxe.h"

bool rxe_sockets_can_own_lists __ro_after_init;

static struct sk_buff * __init rxe_one_byte_packet(void)
{
	struct sk_buff *skb = alloc_skb(1, GFP_KERNEL);

	if (!skb)
		return NULL;
	skb_reset_mac_header(skb);
	skb_reset_network_header(skb);
	skb_reset_transport_header(skb);
	skb_put_u8(skb, 0);
	return skb;
}

int __init rxe_probe_frag_lists(void)
{
	struct sk_buff *head = rxe_one_byte_packet(), *member = rxe_one_byte_packet(), *segments;
	unsigned int truesize;

	if (!head || !member) {
		kfree_skb(head);
		kfree_skb(member);
		return -ENOMEM;
	}
	skb_shinfo(head)->frag_list = member;
	skb_shinfo(head)->gso_type = SKB_GSO_UDP_L4 | SKB_GSO_FRAGLIST;
	skb_len_add(head, member->len);
	head->truesize += member->truesize;
	truesize = head->truesize;

	segments = skb_segment_list(head, 0, 0);
	rxe_sockets_can_own_lists = head->truesize == truesize;
	consume_skb(head);
	if (IS_ERR(segments))
		return PTR_ERR(segments);
	kfree_skb_list(segments);
	return 0;
}
