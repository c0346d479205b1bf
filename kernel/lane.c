// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waking a QP's lane: for a post, from a timer, or on a worker for what did not fit in a turn. */
#include "rxe.h"

static struct workqueue_struct *rxe_lane_workers;
static struct kmem_cache *rxe_qp_cache;

static void rxe_lane_work(struct work_struct *work)
{
	struct rxe_lane *lane = container_of(work, struct rxe_lane, work);
	bool admitted = READ_ONCE(lane->waiter.admitted);

	local_bh_disable();
	rxe_engine_qp_run(lane->engine);
	if (admitted)
		rxe_budget_leave(lane);
	local_bh_enable();
}

static void rxe_lane_kicked(struct tasklet_struct *tasklet)
{
	rxe_engine_qp_run(container_of(tasklet, struct rxe_lane, kick)->engine);
}

static enum hrtimer_restart rxe_lane_timer(struct hrtimer *timer)
{
	rxe_engine_qp_run(container_of(timer, struct rxe_lane, timer)->engine);
	return HRTIMER_NORESTART;
}

void rxe_host_lane_schedule(struct rxe_lane *lane)
{
	queue_work(rxe_lane_workers, &lane->work);
}

/* A softirq needs no change of task, and does not run on the client's stack. */
void rxe_host_lane_kick(struct rxe_lane *lane)
{
	tasklet_schedule(&lane->kick);
}

void rxe_host_lane_arm_timer(struct rxe_lane *lane, u64 deadline)
{
	hrtimer_start(&lane->timer, ns_to_ktime(deadline), HRTIMER_MODE_ABS_SOFT);
}

void rxe_host_lane_await_room(struct rxe_lane *lane)
{
	if (lane->route.route == RXE_ROUTE_LOCAL)
		rxe_local_await_room(lane);
	else
		rxe_socket_await_room(lane);
}

bool rxe_host_lane_is_sending(struct rxe_lane *lane)
{
	return rxe_socket_is_busy(&lane->socket);
}

bool rxe_host_lane_has_queued(struct rxe_lane *lane)
{
	return rxe_inbox_is_busy(&lane->loopback);
}

bool rxe_host_lane_is_filtered(struct rxe_lane *lane)
{
	return lane->filtered && lane->route.route != RXE_ROUTE_LOCAL;
}

void rxe_host_lane_rest(struct rxe_lane *lane)
{
	rxe_route_release(lane);
}

void *rxe_host_alloc_qp(void)
{
	return kmem_cache_zalloc(rxe_qp_cache, GFP_KERNEL | __GFP_NOWARN);
}

void rxe_lane_init(struct rxe_lane *lane, struct rxe_dev *dev)
{
	lane->dev = dev;
	hrtimer_setup(&lane->timer, rxe_lane_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	tasklet_setup(&lane->kick, rxe_lane_kicked);
	INIT_WORK(&lane->work, rxe_lane_work);
	rxe_inbox_init(&lane->loopback);
}

void rxe_lane_drain(struct rxe_lane *lane)
{
	/* These two could still schedule the worker. */
	local_bh_disable();
	rxe_budget_leave(lane);
	rxe_route_release(lane);
	local_bh_enable();

	hrtimer_cancel(&lane->timer);
	tasklet_kill(&lane->kick);
	cancel_work_sync(&lane->work);
	rxe_inbox_drain(&lane->loopback);
}

int rxe_lanes_init(void)
{
	rxe_qp_cache = kmem_cache_create(KBUILD_MODNAME "_qp", rxe_engine_qp_size(), 0,
					 SLAB_HWCACHE_ALIGN | SLAB_ACCOUNT, NULL);
	if (!rxe_qp_cache)
		return -ENOMEM;
	/* Storage writes back through lanes when memory is short. */
	rxe_lane_workers = alloc_workqueue("rxe_lanes", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rxe_lane_workers) {
		kmem_cache_destroy(rxe_qp_cache);
		return -ENOMEM;
	}
	return 0;
}

void rxe_lanes_exit(void)
{
	destroy_workqueue(rxe_lane_workers);
	kmem_cache_destroy(rxe_qp_cache);
}
