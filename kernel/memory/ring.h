/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The memory of a queue's ring, which user space may map. */
#ifndef RXE_RING_H
#define RXE_RING_H

#include <rdma/ib_verbs.h>

#include "../../uapi/rxe_user.h"

struct rxe_ring {
	void *memory;
	struct rdma_user_mmap_entry entry;	/* unused for a kernel client */
};

struct rxe_ring *rxe_ring_create(u64 bytes, struct ib_udata *udata, struct rxe_map_info *info);
void rxe_ring_destroy(struct rxe_ring *ring);

static inline void *rxe_ring_memory(const struct rxe_ring *ring)
{
	return ring ? ring->memory : NULL;
}

#endif /* RXE_RING_H */
