/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* On-demand paging: regions whose pages are found when they are used, and never pinned. */
#ifndef RXE_ODP_H
#define RXE_ODP_H

#include <linux/workqueue.h>

struct rxe_backing;
struct rxe_fault;
struct rxe_fault_queue;
struct rxe_lane;
struct rxe_odp;

/* odp_mirror.c */
int rxe_odp_back(struct rxe_backing *backing, u64 start, u64 length, u64 iova, int access);
struct rxe_odp *rxe_odp_get(struct rxe_odp *odp);
void rxe_odp_put(struct rxe_odp *odp);
struct rxe_fault_queue *rxe_odp_fault_queue(const struct rxe_odp *odp);
long rxe_odp_populate(struct rxe_odp *odp, u64 address, u64 length, unsigned int gup_flags);

/* odp_queue.c */
struct rxe_fault_work {
	struct work_struct work;
	struct list_head waiting;
};

struct rxe_fault_queue *rxe_fault_queue_get(void);
void rxe_fault_queue_put(struct rxe_fault_queue *queue);
void rxe_fault_queue_add(struct rxe_fault_queue *queue, struct rxe_fault_work *fault);
void rxe_fault_queue_finish(struct rxe_fault_queue *queue);

/* odp_fault.c */
struct rxe_fault *rxe_fault_create(struct rxe_lane *lane);
void rxe_fault_abandon(struct rxe_fault *fault);

#endif /* RXE_ODP_H */
