// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Bounds on the packets that wait in inboxes, and the lanes that wait for them.
 *
 * Lanes are admitted in the order in which they came. Each is charged a turn's
 * worth in advance, so that the room cannot go to another lane while its worker
 * is on its way.
 */
#include "rxe.h"

#define RXE_ADMISSION_BYTES SZ_256K

/* Guards every list of waiters, and each lane's place. It is taken only in overload. */
static DEFINE_SPINLOCK(rxe_waiters_lock);

void rxe_budget_init(struct rxe_budget *budget, unsigned int limit)
{
	budget->limit = limit;
	INIT_LIST_HEAD(&budget->waiters);
}

static void rxe_budget_admit(struct rxe_budget *budget)
{
	struct rxe_lane *lane;

	lockdep_assert_held(&rxe_waiters_lock);
	while (!list_empty(&budget->waiters) && !rxe_budget_is_spent(budget)) {
		lane = list_first_entry(&budget->waiters, struct rxe_lane, waiter.node);
		list_del(&lane->waiter.node);
		atomic_add(RXE_ADMISSION_BYTES, &budget->bytes);
		WRITE_ONCE(lane->waiter.admitted, true);
		rxe_host_lane_schedule(lane);
	}
}

/* Call this and those below with bottom halves off. */
void rxe_budget_release(struct rxe_budget *budget, unsigned int bytes)
{
	/* Fully ordered: either we see a new waiter, or it sees the room. */
	atomic_sub_return(bytes, &budget->bytes);
	if (list_empty(&budget->waiters))
		return;
	spin_lock(&rxe_waiters_lock);
	rxe_budget_admit(budget);
	spin_unlock(&rxe_waiters_lock);
}

void rxe_budget_await(struct rxe_budget *budget, struct rxe_lane *lane)
{
	spin_lock(&rxe_waiters_lock);
	if (!lane->waiter.budget) {
		lane->waiter.budget = budget;
		lane->waiter.since = jiffies;
		list_add_tail(&lane->waiter.node, &budget->waiters);
		/* Pairs with rxe_budget_release(). */
		smp_mb();
		rxe_budget_admit(budget);
	}
	spin_unlock(&rxe_waiters_lock);
}

/* The lane has had its turn, or is going away. */
void rxe_budget_leave(struct rxe_lane *lane)
{
	struct rxe_budget_waiter *waiter = &lane->waiter;

	if (!READ_ONCE(waiter->budget))
		return;
	spin_lock(&rxe_waiters_lock);
	if (waiter->admitted) {
		atomic_sub(RXE_ADMISSION_BYTES, &waiter->budget->bytes);
		rxe_budget_admit(waiter->budget);
	} else if (waiter->budget) {
		list_del(&waiter->node);
	}
	WRITE_ONCE(waiter->admitted, false);
	WRITE_ONCE(waiter->budget, NULL);
	spin_unlock(&rxe_waiters_lock);
}
