// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The users that have QPs or on-demand regions. */
#include <linux/cred.h>
#include <linux/hashtable.h>

#include "rxe.h"

/* How many page faults of one user may sleep at once. Each holds a kernel thread. */
#define RXE_USER_FAULT_WORKERS 128

static DEFINE_HASHTABLE(rxe_users, 6);
static DEFINE_MUTEX(rxe_users_lock);
static DECLARE_WAIT_QUEUE_HEAD(rxe_users_gone);
/* A fault's worker may drop the last reference, and cannot destroy its own queue. */
static struct workqueue_struct *rxe_user_releaser;

static void rxe_user_release(struct work_struct *work)
{
	struct rxe_user *user = container_of(work, struct rxe_user, release);

	if (user->fault_workers)
		destroy_workqueue(user->fault_workers);
	kfree(user);
}

static struct rxe_user *rxe_user_find_or_add(kuid_t uid)
{
	struct rxe_user *user;

	hash_for_each_possible(rxe_users, user, node, __kuid_val(uid))
		if (uid_eq(user->uid, uid))
			return user;

	user = kzalloc_obj(*user, GFP_KERNEL);
	if (!user)
		return NULL;
	user->uid = uid;
	INIT_WORK(&user->release, rxe_user_release);
	hash_add(rxe_users, &user->node, __kuid_val(uid));
	return user;
}

/* Returns NULL without memory. */
struct rxe_user *rxe_user_get(bool kernel_client)
{
	struct rxe_user *user;

	mutex_lock(&rxe_users_lock);
	user = rxe_user_find_or_add(kernel_client ? INVALID_UID : current_uid());
	if (user)
		user->references++;
	mutex_unlock(&rxe_users_lock);
	return user;
}

void rxe_user_put(struct rxe_user *user)
{
	mutex_lock(&rxe_users_lock);
	if (!--user->references) {
		hash_del(&user->node);
		queue_work(rxe_user_releaser, &user->release);
		wake_up(&rxe_users_gone);
	}
	mutex_unlock(&rxe_users_lock);
}

int rxe_user_start_fault_workers(struct rxe_user *user)
{
	struct workqueue_struct *workers;

	if (READ_ONCE(user->fault_workers))
		return 0;
	workers = alloc_workqueue("rxe_faults", WQ_UNBOUND, RXE_USER_FAULT_WORKERS);
	if (!workers)
		return -ENOMEM;
	if (cmpxchg(&user->fault_workers, NULL, workers))
		destroy_workqueue(workers);
	return 0;
}

int rxe_users_init(void)
{
	rxe_user_releaser = alloc_workqueue("rxe_users", WQ_UNBOUND, 0);
	return rxe_user_releaser ? 0 : -ENOMEM;
}

/* A page fault outlives its QP, so this waits for the last one to end. */
void rxe_users_exit(void)
{
	wait_event_idle(rxe_users_gone, hash_empty(rxe_users));
	/* The last user's release has been queued once we have had this lock. */
	mutex_lock(&rxe_users_lock);
	mutex_unlock(&rxe_users_lock);
	destroy_workqueue(rxe_user_releaser);
}
