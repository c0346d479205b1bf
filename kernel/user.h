/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the objects of one user share, so that their waiting costs other users nothing. */
#ifndef RXE_KERNEL_USER_H
#define RXE_KERNEL_USER_H

#include <linux/uidgid.h>
#include <linux/workqueue.h>

#include "../core-cpp/abi/types.h"

struct rxe_user {
	struct rxe_account account;
	kuid_t uid;
	unsigned int references;
	struct hlist_node node;
	struct workqueue_struct *fault_workers;	/* made on first use */
	struct work_struct release;
};

int rxe_users_init(void);
void rxe_users_exit(void);

/* These sleep. Kernel clients together count as one more user. */
struct rxe_user *rxe_user_get(bool kernel_client);
void rxe_user_put(struct rxe_user *user);
int rxe_user_start_fault_workers(struct rxe_user *user);

#endif /* RXE_KERNEL_USER_H */
