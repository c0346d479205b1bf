/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a host may ask of the engine. An int is 0 or a negative errno, and a
 * failed call changes nothing. Each function names its context:
 *
 *   Sleeps   process context; it may sleep
 *   Atomic   bottom halves off, interrupts on; it may run a lane
 *   Any      any context, with any of the caller's locks held
 *
 * Any two calls may run at once, except that none may overlap or follow an
 * object's destruction. The RDMA core does not ensure that by itself: older ones
 * query a QP while and after they destroy it, so the host has to hold them off.
 *
 * A ring is zeroed memory of the planned size. It is the host's, to be freed
 * once its queue is destroyed or has been resized into another ring.
 */
#ifndef RXE_ABI_ENGINE_H
#define RXE_ABI_ENGINE_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Device */

/* Sleeps. Returns NULL without memory. Destroy every other object first. */
struct rxe_engine *rxe_engine_create(struct rxe_dev *host);
void rxe_engine_destroy(struct rxe_engine *engine);

/* Any. The port's active MTU in bytes, which bounds a UD message. */
void rxe_engine_set_mtu(struct rxe_engine *engine, __u32 mtu);

/* Atomic. At most RXE_MAX_BURST, in order of arrival; none is used afterwards. */
void rxe_engine_receive(struct rxe_engine *engine,
			const struct rxe_datagram *datagrams, __u32 count);

/* Any. A PD or an XRC domain is a number that is never 0 and never reused. */
int rxe_engine_domain_create(struct rxe_engine *engine, __u64 *domain);
void rxe_engine_domain_destroy(struct rxe_engine *engine);

/* Any */
const char *rxe_engine_reason_name(enum rxe_reason reason);
const char *rxe_engine_reason_text(enum rxe_reason reason);

/* Regions and windows: all Sleep, unless they say otherwise */

/* `access` is enum rxe_access; ZERO_BASED makes the iova 0. */
int rxe_engine_region_create(struct rxe_engine *engine, __u64 domain, __u32 access,
			     const struct rxe_memory *memory,
			     struct rxe_engine_key **region);

/*
 * Changes a region under traffic and keeps its key. On return nothing uses the
 * old memory. EBUSY if it has windows bound.
 */
int rxe_engine_region_change(struct rxe_engine_key *region, __u64 domain,
			     __u32 access, const struct rxe_memory *memory);

/* A region for RXE_WR_REGISTER. It starts out invalid. */
int rxe_engine_fast_region_create(struct rxe_engine *engine, __u64 domain,
				  struct rxe_engine_key **region);

/* `type` is 1 or 2. */
int rxe_engine_window_create(struct rxe_engine *engine, __u64 domain, __u32 type,
			     struct rxe_engine_key **window);

/* Any. The current key; a region's local and remote keys are equal. */
__u32 rxe_engine_key_value(const struct rxe_engine_key *key);

/* On return nothing uses its memory. EBUSY for a region with windows bound. */
int rxe_engine_key_destroy(struct rxe_engine *engine, struct rxe_engine_key *key);

/*
 * For ibv_advise_mr(): checks that `segment` lies in an on-demand region of
 * `domain`, and passes it to rxe_host_prefetch(), whose result it returns.
 */
int rxe_engine_prefetch(struct rxe_engine *engine, __u64 domain,
			const struct rxe_segment *segment, bool write, void *context);

/* Address handles of user space: Sleep. Kernel clients pass a path instead. */

#define RXE_NO_QPN 0xffffffffU

/* `qpn` is AH_EX's remote QP number, or RXE_NO_QPN. A handle is never 0. */
int rxe_engine_handle_create(struct rxe_engine *engine, __u64 domain,
			     const struct rxe_path *path, __u32 qpn, __u32 *handle);
void rxe_engine_handle_destroy(struct rxe_engine *engine, __u32 handle);

/* Completion queues */

enum rxe_cq_flag {
	RXE_CQ_KERNEL = 1,	/* polled through the engine, never mapped */
	RXE_CQ_TIMESTAMPS = 2,
};

/* Any. Uses and sets size->entries, and sets size->ring_bytes. */
int rxe_engine_cq_plan(struct rxe_queue_size *size);

/* Sleeps */
int rxe_engine_cq_create(struct rxe_engine *engine, struct rxe_cq *host, __u32 flags,
			 __u32 entries, void *ring, struct rxe_engine_cq **cq);
/* Sleeps. EINVAL if the waiting completions would not fit. */
int rxe_engine_cq_resize(struct rxe_engine_cq *cq, __u32 entries, void *ring);
/* Sleeps. No QP or SRQ may still use it, and its timer must be stopped. */
void rxe_engine_cq_destroy(struct rxe_engine *engine, struct rxe_engine_cq *cq);

/* Any. Asks for one notification. Returns whether completions are waiting. */
bool rxe_engine_cq_arm(struct rxe_engine_cq *cq, bool solicited_only);
/* Any. Holds a notification for `count` completions or `period_us`; 0 is off. */
void rxe_engine_cq_moderate(struct rxe_engine_cq *cq, __u16 count, __u16 period_us);
/* Any. The time given to rxe_host_cq_arm_timer() has come. */
void rxe_engine_cq_timer(struct rxe_engine_cq *cq);
/* Any. RXE_CQ_KERNEL only. Returns 0 for no completion, 1 for the last, or more if others may follow. */
__u32 rxe_engine_cq_poll(struct rxe_engine_cq *cq, struct rxe_kernel_completion *out);

/* Shared receive queues */

/* Any */
int rxe_engine_srq_plan(struct rxe_queue_size *size);

/* Sleeps */
int rxe_engine_srq_create(struct rxe_engine *engine, struct rxe_srq *host,
			  const struct rxe_srq_config *config, struct rxe_engine_srq **srq);
/*
 * Sleeps. Sets the limit unless `limit` is NULL, and moves to a ring of
 * `entries` unless `ring` is NULL. EINVAL if the limit or the posted receives
 * exceed the size.
 */
int rxe_engine_srq_modify(struct rxe_engine_srq *srq, const __u32 *limit,
			  __u32 entries, void *ring);
/* Sleeps. No QP may still be attached. */
void rxe_engine_srq_destroy(struct rxe_engine *engine, struct rxe_engine_srq *srq);

/* Any */
__u32 rxe_engine_srq_number(const struct rxe_engine_srq *srq);
__u32 rxe_engine_srq_limit(struct rxe_engine_srq *srq);
/* Any. For an SRQ whose ring is not mapped; see rxe_engine_qp_post_sends(). */
int rxe_engine_srq_post(struct rxe_engine_srq *srq, struct rxe_receive_list *list);

/* Queue pairs */

/* Any. Uses type, srq, kernel and max_peers, and plans `send` and `receive`. */
int rxe_engine_qp_plan(struct rxe_qp_config *config);
/* Any. For rxe_host_alloc_qp(). */
__u32 rxe_engine_qp_size(void);

/* Sleeps. Takes a planned config with its rings. */
int rxe_engine_qp_create(struct rxe_engine *engine, struct rxe_lane *host,
			 const struct rxe_qp_config *config, struct rxe_engine_qp **qp);

/*
 * Sleeps. `mask` is enum rxe_qp_mask. Every transition is checked here. A move to
 * the error state returns once all that was posted has been flushed.
 *
 * An unconnected QP goes from RESET straight to RTS, and keeps its attributes
 * through RESET. Its address is the source of its path.
 */
int rxe_engine_qp_modify(struct rxe_engine_qp *qp,
			 const struct rxe_qp_attributes *attributes, __u32 mask);

/* Sleeps. The PSNs are the next to be sent and the next expected. */
void rxe_engine_qp_query(struct rxe_engine_qp *qp, struct rxe_qp_attributes *attributes,
			 struct rxe_qp_status *status);

/*
 * Sleeps. Teardown has three phases. Stop: from then on, the engine makes no
 * host call for this QP, running it does nothing, and no verb may be called on it.
 * The host then drains its timer, worker, faults and events. Destroy frees the QP,
 * which must be in no multicast group.
 */
void rxe_engine_qp_stop(struct rxe_engine_qp *qp);
void rxe_engine_qp_destroy(struct rxe_engine_qp *qp);

/* Any */
__u32 rxe_engine_qp_number(const struct rxe_engine_qp *qp);

/* Sleeps. User space has published sends. Runs the lane if it is free. */
int rxe_engine_qp_doorbell(struct rxe_engine_qp *qp);

/*
 * Any. Kernel QPs only: they enqueue and schedule. A list is queued as one, so
 * no request can complete until the list has been read for the last time. On
 * failure, the requests before the one that was read last stay posted. ENOMEM
 * means that the queue is full.
 */
int rxe_engine_qp_post_sends(struct rxe_engine_qp *qp, struct rxe_send_list *list);
int rxe_engine_qp_post_receives(struct rxe_engine_qp *qp, struct rxe_receive_list *list);

/* Atomic. Answers each of the host's ways to wake a lane. */
void rxe_engine_qp_run(struct rxe_engine_qp *qp);

/* Atomic. Answers rxe_host_page_fault(): is the first page now resident? */
void rxe_engine_qp_fault_done(struct rxe_engine_qp *qp, bool resolved);

/* Sleep. They call rxe_host_group_join() and _leave(); the host serialises them. */
int rxe_engine_qp_attach(struct rxe_engine_qp *qp, const __u8 *group);
int rxe_engine_qp_detach(struct rxe_engine_qp *qp, const __u8 *group);

/* Fault injection. The host gives each rule an id that is not 0, and uses none twice. */

/* Any. What would make rxe_engine_rule_add() say EINVAL. */
enum rxe_fault_field rxe_engine_rule_check(const struct rxe_fault_rule *rule);

/*
 * These two sleep, and the host serialises them. `process` is the rxe_owner's number
 * for the rule's pid. ENOENT if the rule's QP does not exist, and ENOSPC if the
 * device has RXE_MAX_DEVICE_RULES. Removing id 0 removes all. A rule's stalls and
 * outages end with it.
 */
int rxe_engine_rule_add(struct rxe_engine *engine, const struct rxe_fault_rule *rule,
			__u64 id, __u64 process);
int rxe_engine_rule_remove(struct rxe_engine *engine, __u64 id);

/* Any. Fills up to RXE_MAX_DEVICE_RULES entries, and returns how many. */
__u32 rxe_engine_rule_list(struct rxe_engine *engine, struct rxe_fault_entry *entries);

/*
 * Sleeps, and the host serialises it for each QP. Replaces the QP's own rules, whose
 * ids count up from `first_id`. ENOSPC for more than RXE_MAX_QP_RULES.
 */
int rxe_engine_qp_set_rules(struct rxe_engine_qp *qp, const struct rxe_fault_rule *rules,
			    __u32 count, __u64 first_id);

/* Any. Call before the verb. Returns the error with which it has to fail, or 0. */
int rxe_engine_verb_check(struct rxe_engine *engine, enum rxe_fault_verb verb,
			  const struct rxe_owner *owner);

/* Sleeps. Answers rxe_host_outage_schedule(), and is due again at `next_update`. */
struct rxe_outage rxe_engine_outage_update(struct rxe_engine *engine);

#ifdef __cplusplus
}
#endif

#endif /* RXE_ABI_ENGINE_H */
