// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether GRO may merge the datagrams of a namespace's port 4791.
 *
 * GRO runs before a capture does, and we learn of the capture only from a packet
 * that has passed both. So merging is on only while packets keep showing that
 * nobody listens.
 */
#include "rxe.h"

/* Merging ends after this long without a packet, and begins this long after a captured one. */
#define RXE_GRO_HOLD	(HZ / 10)

DEFINE_PER_CPU(unsigned long [1 << RXE_GRO_STAMP_BITS], rxe_gro_stamps);

static void rxe_gro_set(struct rxe_gro *gro, bool merging)
{
	int i;

	lockdep_assert_held(&gro->lock);
	gro->merging = merging;
	for (i = 0; i < ARRAY_SIZE(gro->sockets); i++)
		if (gro->sockets[i])
			rxe_udp_set_gro(gro->sockets[i]->sk, merging);
}

static void rxe_gro_expire(struct work_struct *work)
{
	struct rxe_gro *gro = container_of(work, struct rxe_gro, expiry.work);

	spin_lock_bh(&gro->lock);
	if (gro->merging && time_is_after_jiffies(gro->received_at + RXE_GRO_HOLD))
		schedule_delayed_work(&gro->expiry, RXE_GRO_HOLD);
	else
		rxe_gro_set(gro, false);
	spin_unlock_bh(&gro->lock);
}

/* A packet has come by @netdev. Call under RCU. */
void rxe_gro_review(struct rxe_gro *gro, struct net_device *netdev)
{
	bool captured = rxe_is_captured(netdev);
	bool merging;

	this_cpu_write(rxe_gro_stamps[rxe_gro_stamp_index(netdev)], rxe_gro_stamp(netdev));
	spin_lock_bh(&gro->lock);
	gro->received_at = jiffies;
	if (captured)
		gro->captured_until = get_jiffies_64() + RXE_GRO_HOLD;
	merging = gro->sockets[0] && time_is_before_jiffies64(gro->captured_until);
	if (merging != gro->merging) {
		rxe_gro_set(gro, merging);
		if (merging)
			schedule_delayed_work(&gro->expiry, RXE_GRO_HOLD);
	}
	spin_unlock_bh(&gro->lock);
}

void rxe_gro_init(struct rxe_gro *gro)
{
	spin_lock_init(&gro->lock);
	INIT_DELAYED_WORK(&gro->expiry, rxe_gro_expire);
}

/* @ipv6 may be NULL. */
void rxe_gro_start(struct rxe_gro *gro, struct socket *ipv4, struct socket *ipv6)
{
	spin_lock_bh(&gro->lock);
	gro->sockets[0] = ipv4;
	gro->sockets[1] = ipv6;
	spin_unlock_bh(&gro->lock);
}

/* Sleeps. A packet that is still on its way changes nothing after this. */
void rxe_gro_stop(struct rxe_gro *gro)
{
	spin_lock_bh(&gro->lock);
	rxe_gro_set(gro, false);
	memset(gro->sockets, 0, sizeof(gro->sockets));
	spin_unlock_bh(&gro->lock);
	cancel_delayed_work_sync(&gro->expiry);
}
