/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* On-demand paging: regions whose pages are found when they are used, and never pinned. */
#ifndef RXE_ODP_H
#define RXE_ODP_H

#include <linux/types.h>

struct rxe_backing;
struct rxe_fault;
struct rxe_lane;
struct rxe_odp;

/* odp_mirror.c */
int rxe_odp_back(struct rxe_backing *backing, u64 start, u64 length, u64 iova);
struct rxe_odp *rxe_odp_get(struct rxe_odp *odp);
void rxe_odp_put(struct rxe_odp *odp);
long rxe_odp_populate(struct rxe_odp *odp, u64 address, u64 length, unsigned int gup_flags);

/* odp_fault.c */
int rxe_faults_init(void);
void rxe_faults_exit(void);
struct rxe_fault *rxe_fault_create(struct rxe_lane *lane);
void rxe_fault_abandon(struct rxe_fault *fault);

#endif /* RXE_ODP_H */
