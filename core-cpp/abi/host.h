/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the engine needs of a host, bound at link time. Beyond this it uses only
 * memcpy, memmove, memset and memcmp. The contexts are those of engine.h.
 *
 * No function here calls back into the engine, with one exception:
 * rxe_host_atomic_end() may run whatever was held off meanwhile.
 */
#ifndef RXE_ABI_HOST_H
#define RXE_ABI_HOST_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Memory, time and chance */

/* Allocations share no cache line, and are aligned to 64 if their size is a power of two. */

/* Sleeps. Zeroed, and charged to the caller. */
void *rxe_host_alloc(__u64 size);
/* The same for rxe_engine_qp_size() bytes, which lie far from a power of two. */
void *rxe_host_alloc_qp(void);
/* Atomic. Not zeroed. */
void *rxe_host_alloc_atomic(__u64 size);
/*
 * Atomic. From now on, this CPU's rxe_host_alloc_atomic() charges the owner of
 * that unconnected QP, or nobody for NULL. Returns the lane that it charged
 * before, which has to be put back within the same Atomic section.
 */
struct rxe_lane *rxe_host_charge_to(struct rxe_lane *lane);
/* Frees any, in a context where it could have been allocated. Takes NULL. */
void rxe_host_free(void *memory);

/* Any. Monotonic nanoseconds, never 0. */
__u64 rxe_host_now(void);
/* Any. Nobody can predict it. */
__u64 rxe_host_random(void);

/* Contexts and locks */

/* Any. How many CPUs there can be, and which of them the caller was just on. */
__u32 rxe_host_cpus(void);
__u32 rxe_host_cpu(void);

/* Enter and leave the Atomic context from one that Sleeps. */
void rxe_host_atomic_begin(void);
void rxe_host_atomic_end(void);

/* Sleeps for a moment, while another CPU ends a burst. */
void rxe_host_pause(void);
/* Atomic. Waits an instant for another CPU, unless the `spins` before this one were enough. */
bool rxe_host_spin(__u32 spins);
/* Sleeps, if another task is due to run. */
void rxe_host_yield(void);

#ifndef RXE_LOCK_WORDS
#define RXE_LOCK_WORDS 1	/* a build with lock debugging needs more */
#endif

struct rxe_lock {
	__u64 opaque[RXE_LOCK_WORDS];
};

/* The lock order: WINDOW is taken before REGION, and no others nest. */
enum rxe_lock_class {
	RXE_LOCK_WINDOW,
	RXE_LOCK_REGION,
	RXE_LOCK_TABLE,
	RXE_LOCK_GROUPS,
	RXE_LOCK_BACKLOG,
	RXE_LOCK_POST,
	RXE_LOCK_SRQ,
	RXE_LOCK_CQ,
	RXE_LOCK_FAULTS,
	RXE_LOCK_CLASSES
};

/* Any. A spinlock that also keeps interrupts out. */
void rxe_host_lock_init(struct rxe_lock *lock, enum rxe_lock_class lock_class);
unsigned long rxe_host_lock(struct rxe_lock *lock);
void rxe_host_unlock(struct rxe_lock *lock, unsigned long saved);

/*
 * Any, under the queue's lock. Reads the next request of a kernel client's list.
 * Returns 1, or 0 at the end of the list, or a negative errno.
 */
int rxe_host_next_send(struct rxe_send_list *list, struct rxe_kernel_send *send);
int rxe_host_next_receive(struct rxe_receive_list *list, struct rxe_kernel_receive *receive);

/* Waking a QP's lane. All lead to rxe_engine_qp_run(). */

/* Any. Run it soon, after letting other work have the CPU. */
void rxe_host_lane_schedule(struct rxe_lane *lane);
/* Any. Run it as soon as the caller allows, but not inside this call. */
void rxe_host_lane_kick(struct rxe_lane *lane);
/* Atomic. Run it once rxe_host_now() reaches `deadline`. Replaces the last one. */
void rxe_host_lane_arm_timer(struct rxe_lane *lane, __u64 deadline);

/*
 * Callbacks: Any, and possibly under a lock of the engine's. The host may wake a
 * waiter at once. A client's handler, which may poll or post, has to run later.
 */

void rxe_host_cq_notify(struct rxe_cq *cq);
void rxe_host_cq_arm_timer(struct rxe_cq *cq, __u64 deadline);
void rxe_host_cq_event(struct rxe_cq *cq, enum rxe_event event);
void rxe_host_qp_event(struct rxe_lane *lane, enum rxe_event event);
void rxe_host_srq_event(struct rxe_srq *srq, enum rxe_event event);

/* Sending: Atomic. A CPU has at most one burst open. */

enum rxe_route {
	RXE_ROUTE_NONE,		/* the burst is not open */
	RXE_ROUTE_NETWORK,
	RXE_ROUTE_LOCAL,	/* to this host: queued, and needs no ICRC */
};

/* How packets cross the network; docs/wire.md has the details. */
enum rxe_form {
	RXE_FORM_STANDARD,	/* UDP checksum 0, and first_id + n as packet n's IPv4 id */
	RXE_FORM_SEPARATE,	/* the same, and sent one by one so that none is doubtful */
	RXE_FORM_OFFLOADED,	/* with UDP checksums, and whatever ids a NIC gives them */
};

/*
 * The host puts IP and UDP headers on each packet, as the ICRC expects them: no
 * options, and IPv4's "don't fragment" set.
 */
struct rxe_burst {
	struct rxe_path path;
	__u16 source_port;
	__u16 first_id;
	enum rxe_form form;
	__u32 max_packet;	/* out: the longest UDP payload that the route carries */
	/* Out: how many bytes the lane may add. A lone ACK or the like needs none. */
	__u32 room;
	/*
	 * Out, on a local route: the device that the engine may hand packets to by
	 * itself, or NULL if the host has to see them. It lasts through this Atomic
	 * section. With it come RXE_MAX_MTU bytes that the open burst may use.
	 */
	struct rxe_engine *peer;
	__u8 *scratch;
	bool captured;		/* out: somebody will read the packets, so local ones need an ICRC too */
};

/* What became of a burst's packets, from its first on. The rest were not sent. */
struct rxe_burst_result {
	__u32 taken;
	/*
	 * A local queue refused some of these next ones, and the host cannot tell
	 * which: the stack reports one result for all segments of an skb.
	 */
	__u32 doubtful;
};

enum rxe_route rxe_host_burst_open(struct rxe_lane *lane, struct rxe_burst *burst);
struct rxe_places {
	__u8 *first;
	__u32 count;
};

/*
 * Adds from 1 to `count` packets, as many as can lie back to back, or none for lack of
 * memory. A burst has at most RXE_MAX_BURST. The call may come inside a SIMD section.
 */
struct rxe_places rxe_host_burst_add(struct rxe_lane *lane, __u32 size, __u32 count);
/*
 * Sends the first `count` packets added, and closes the burst. A packet that was
 * taken may still be lost, repeated or overtaken.
 */
struct rxe_burst_result rxe_host_burst_send(struct rxe_lane *lane,
					    const struct rxe_burst *burst, __u32 count);
/* The last burst had too little room. Runs the lane once there is more. */
void rxe_host_lane_await_room(struct rxe_lane *lane);
/* Whether some of the lane's packets are still waiting in this host's queues. */
bool rxe_host_lane_is_sending(struct rxe_lane *lane);
/* Whether some of its packets on a local route are still on their way. */
bool rxe_host_lane_has_queued(struct rxe_lane *lane);
/* Whether this host's firewall dropped its last packet. */
bool rxe_host_lane_is_filtered(struct rxe_lane *lane);
/* None are waiting, and none were sent for a while, so the host may free what it keeps for sending. */
void rxe_host_lane_rest(struct rxe_lane *lane);

/* Sleep. The first QP attaches to a multicast group; the last one detaches. */
int rxe_host_group_join(struct rxe_dev *dev, const __u8 *group);
void rxe_host_group_leave(struct rxe_dev *dev, const __u8 *group);

/* Checksums and caches: Atomic */

enum rxe_simd {
	RXE_SIMD_NONE,		/* no section was begun */
	RXE_SIMD_CLMUL,		/* x86: SSE4.1 and PCLMULQDQ */
	RXE_SIMD_AVX2,		/* x86: and AVX2 */
	RXE_SIMD_WIDE_CLMUL,	/* x86: and VPCLMULQDQ */
	RXE_SIMD_ARM_CRC,	/* arm64: the CRC32 instructions */
};

/* Between these two the engine may use those instructions, and sends nothing. */
enum rxe_simd rxe_host_simd_begin(void);
void rxe_host_simd_end(void);

/* Ethernet's CRC-32, without inversion at either end. For RXE_SIMD_NONE. */
__u32 rxe_host_crc32(__u32 crc, const void *data, __u32 size);

/* Writes the range back to persistent memory, and fences. */
void rxe_host_persist(void *data, __u32 size);

/* On-demand paging: Atomic */

/* Keeps resident pages so until the release. Fails while some are being removed. */
bool rxe_host_pages_hold(struct rxe_odp *odp);
void rxe_host_pages_release(struct rxe_odp *odp);
/* Under a hold: the start of the page around `address`, or NULL if not resident. */
void *rxe_host_page(struct rxe_odp *odp, __u64 address, bool write);

/*
 * Brings in the page around `address`, and as much of the `length` after it as
 * the host likes, then calls rxe_engine_qp_fault_done(). That may take any time,
 * or never happen. A lane has one fault at a time. The region may be destroyed
 * once this returns, so take a reference.
 */
void rxe_host_page_fault(struct rxe_lane *lane, struct rxe_odp *odp,
			 __u64 address, __u64 length, bool write);

/* Notes a checked range for rxe_engine_prefetch(); take a reference likewise. */
int rxe_host_prefetch(void *context, struct rxe_odp *odp, __u64 address, __u64 length);

/* Fault injection */

/* Sleeps. It may be asked while the QP is being created. `owner` comes zeroed. */
void rxe_host_qp_owner(struct rxe_lane *lane, struct rxe_owner *owner);
/* Any, under a lock. Call rxe_engine_outage_update() soon. */
void rxe_host_outage_schedule(struct rxe_dev *dev);

/* Diagnostics: Any */

void rxe_host_count(struct rxe_dev *dev, enum rxe_counter counter, __u64 amount);
/* Atomic. The same, for what one QP did. */
void rxe_host_qp_count(struct rxe_lane *lane, enum rxe_counter counter, __u64 amount);
/* Atomic. These add to sent_pkts and sent_bytes, and to rcvd_pkts and rcvd_bytes. */
void rxe_host_qp_count_sent(struct rxe_lane *lane, __u32 packets, __u32 bytes);
void rxe_host_qp_count_received(struct rxe_lane *lane, __u32 packets, __u32 bytes);

/* The engine traces only while this is not 0. */
extern int rxe_host_tracing;

void rxe_host_trace_packet(struct rxe_dev *dev, bool sent, __u32 destination_qpn,
			   __u8 opcode, __u32 psn, __u32 payload);
void rxe_host_trace_completion(struct rxe_dev *dev, const struct rxe_completion *entry);
void rxe_host_trace_state(struct rxe_dev *dev, __u32 qpn, __u32 from, __u32 to);
void rxe_host_trace_retransmit(struct rxe_dev *dev, __u32 qpn, __u32 psn, __u32 window,
			       bool timeout);
/* `qpn` is 0 if the packet reached no QP. */
void rxe_host_trace_refusal(struct rxe_dev *dev, __u32 qpn, enum rxe_reason reason);
/* A rule has fired. `qpn` is 0 if it was on no QP. */
void rxe_host_trace_fault(struct rxe_dev *dev, __u32 qpn, __u64 rule, __u32 action, __u32 value);

#ifdef __cplusplus
}
#endif

#endif /* RXE_ABI_HOST_H */
