// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The page faults of one address space, on their way to a worker.
 *
 * A fault can sleep for ever, and holds a kernel thread meanwhile. Each user has
 * workers of their own, and each process may occupy only a few of those. So the
 * threads are bounded, and one process whose faults are stuck holds up no other.
 */
#include <linux/hashtable.h>

#include "rxe.h"

#define RXE_PROCESS_FAULT_WORKERS 16

struct rxe_fault_queue {
	const struct mm_struct *mm;	/* only ever compared */
	struct rxe_user *user;
	unsigned int references;	/* one for each region; under rxe_queues_lock */
	struct hlist_node node;
	spinlock_t lock;		/* guards the two below */
	unsigned int running;
	struct list_head waiting;
};

static DEFINE_HASHTABLE(rxe_queues, 8);
static DEFINE_MUTEX(rxe_queues_lock);

static struct rxe_fault_queue *rxe_fault_queue_find_or_add(const struct mm_struct *mm)
{
	struct rxe_fault_queue *queue;

	hash_for_each_possible(rxe_queues, queue, node, (unsigned long)mm)
		if (queue->mm == mm)
			return queue;

	queue = kzalloc_obj(*queue, GFP_KERNEL_ACCOUNT);
	if (!queue)
		return NULL;
	queue->user = rxe_user_get(false);
	if (!queue->user)
		goto err_free;
	if (rxe_user_start_fault_workers(queue->user))
		goto err_put;
	queue->mm = mm;
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->waiting);
	hash_add(rxe_queues, &queue->node, (unsigned long)mm);
	return queue;

err_put:
	rxe_user_put(queue->user);
err_free:
	kfree(queue);
	return NULL;
}

/* The calling process's queue, or NULL without memory. */
struct rxe_fault_queue *rxe_fault_queue_get(void)
{
	struct rxe_fault_queue *queue;

	mutex_lock(&rxe_queues_lock);
	queue = rxe_fault_queue_find_or_add(current->mm);
	if (queue)
		queue->references++;
	mutex_unlock(&rxe_queues_lock);
	return queue;
}

void rxe_fault_queue_put(struct rxe_fault_queue *queue)
{
	mutex_lock(&rxe_queues_lock);
	if (!--queue->references) {
		hash_del(&queue->node);
		rxe_user_put(queue->user);
		kfree(queue);
	}
	mutex_unlock(&rxe_queues_lock);
}

/* Call with bottom halves off. The work has to call rxe_fault_queue_finish(). */
void rxe_fault_queue_add(struct rxe_fault_queue *queue, struct rxe_fault_work *fault)
{
	spin_lock(&queue->lock);
	if (queue->running < RXE_PROCESS_FAULT_WORKERS) {
		queue->running++;
		queue_work(queue->user->fault_workers, &fault->work);
	} else {
		list_add_tail(&fault->waiting, &queue->waiting);
	}
	spin_unlock(&queue->lock);
}

void rxe_fault_queue_finish(struct rxe_fault_queue *queue)
{
	struct rxe_fault_work *next;

	spin_lock_bh(&queue->lock);
	next = list_first_entry_or_null(&queue->waiting, struct rxe_fault_work, waiting);
	if (next) {
		list_del(&next->waiting);
		queue_work(queue->user->fault_workers, &next->work);
	} else {
		queue->running--;
	}
	spin_unlock_bh(&queue->lock);
}
