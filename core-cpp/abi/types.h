/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The plain data that crosses between the engine and its host. Where the verbs
 * API has the same enumeration, the values here are equal to its values.
 */
#ifndef RXE_ABI_TYPES_H
#define RXE_ABI_TYPES_H

#include "../../uapi/rxe_fault.h"
#include "../../uapi/rxe_user.h"
#include "counters.h"
#include "limits.h"

/* The engine's objects, opaque to the host. */
struct rxe_engine;
struct rxe_engine_cq;
struct rxe_engine_qp;
struct rxe_engine_srq;
struct rxe_engine_key;

/* The host's objects, opaque to the engine, which passes them back. */
struct rxe_dev;
struct rxe_cq;
struct rxe_lane;
struct rxe_srq;
struct rxe_odp;
struct rxe_send_list;
struct rxe_receive_list;

/* Where packets go. IPv4 addresses are IPv4-mapped, as in a GID. */
struct rxe_path {
	__u8 source[16];
	__u8 destination[16];
	__u32 network;		/* the host's numbers for the source's namespace */
	__u32 interface;	/* and interface */
	__u32 flow_label;
	__u8 traffic_class;
	__u8 hop_limit;
	__u16 reserved;
};

/* One received UDP datagram. */
struct rxe_datagram {
	const __u8 *network;	/* IP header without options, then the UDP header */
	const __u8 *data;	/* from the BTH to the ICRC */
	__u16 size;
	/* Its place in an unsegmented burst, whose headers `network` holds. */
	__u16 segment;
	__u16 vlan;		/* for kernel clients' completions, or RXE_NO_VLAN */
	bool local;		/* it never left this host, and its ICRC is unset */
};

#define RXE_NO_VLAN 0xffff

enum rxe_memory_kind {
	RXE_MEMORY_PAGES,	/* pages[], each of 1 << page_shift bytes */
	RXE_MEMORY_LINEAR,	/* contiguous from `base` */
	RXE_MEMORY_DIRECT,	/* addresses are the host's own: a DMA region */
	RXE_MEMORY_ON_DEMAND,	/* rxe_host_page() finds each page of `odp` */
};

/* The bytes behind a region. What it points to stays the host's. */
struct rxe_memory {
	enum rxe_memory_kind kind;
	__u8 page_shift;	/* PAGES and ON_DEMAND */
	bool persistent;
	union {
		void *const *pages;
		void *base;
		struct rxe_odp *odp;
	};
	/* Of the first byte: from pages[0] or `base`, or its address in `odp`. */
	__u64 offset;
	__u64 iova;		/* the address by which requests name that byte */
	__u64 length;
};

enum rxe_qp_type {
	RXE_QP_GSI = 1,
	RXE_QP_RC = 2,
	RXE_QP_UC = 3,
	RXE_QP_UD = 4,
	RXE_QP_XRC_SEND = 9,
	RXE_QP_XRC_RECEIVE = 10,
	RXE_QP_UNCONNECTED = 0xff,
};

enum rxe_qp_state {
	RXE_QPS_RESET,
	RXE_QPS_INIT,
	RXE_QPS_RTR,
	RXE_QPS_RTS,
	RXE_QPS_SQD,
	RXE_QPS_SQE,
	RXE_QPS_ERROR,
};

enum rxe_qp_mask {
	RXE_QP_STATE = 0x000001,
	RXE_QP_CURRENT_STATE = 0x000002,
	RXE_QP_NOTIFY_DRAINED = 0x000004,
	RXE_QP_ACCESS = 0x000008,
	RXE_QP_PKEY_INDEX = 0x000010,
	RXE_QP_PORT = 0x000020,
	RXE_QP_QKEY = 0x000040,
	RXE_QP_PATH = 0x000080,
	RXE_QP_MTU = 0x000100,
	RXE_QP_TIMEOUT = 0x000200,
	RXE_QP_RETRY_COUNT = 0x000400,
	RXE_QP_RNR_RETRY = 0x000800,
	RXE_QP_RECEIVE_PSN = 0x001000,
	RXE_QP_MAX_READS = 0x002000,
	RXE_QP_ALTERNATE_PATH = 0x004000,
	RXE_QP_MIN_RNR_TIMER = 0x008000,
	RXE_QP_SEND_PSN = 0x010000,
	RXE_QP_MAX_PEER_READS = 0x020000,
	RXE_QP_MIGRATION_STATE = 0x040000,
	RXE_QP_PEER_QPN = 0x100000,
};

struct rxe_qp_attributes {
	__u32 state;		/* enum rxe_qp_state */
	__u32 current_state;
	__u32 access;		/* enum rxe_access */
	__u32 qkey;
	__u32 peer_qpn;
	__u32 send_psn;
	__u32 receive_psn;
	__u32 mtu;		/* bytes */
	__u32 port;
	__u32 migration_state;	/* only 0, migrated: there is no alternate path */
	struct rxe_path path;
	__u16 pkey_index;
	__u8 timeout;
	__u8 retry_count;
	__u8 rnr_retry;
	__u8 min_rnr_timer;
	__u8 max_reads;
	__u8 max_peer_reads;
	bool notify_drained;
};

/* What a QP is doing now, for ibv_query_qp() and `rdma resource`. */
struct rxe_qp_status {
	__u32 unacknowledged_psn;
	__u32 window;		/* packets */
	__u64 round_trip_ns;	/* smoothed; 0 before the first measurement */
	/* Since the QP was created */
	__u64 sent_bytes;
	__u64 received_bytes;
	__u64 retransmitted_packets;
	__u64 injected_faults;
	/* Of an unconnected QP: the connections that it has opened, and that peers have */
	__u32 outgoing_connections;
	__u32 incoming_connections;
	enum rxe_reason last_failure;
	enum rxe_reason last_drop;	/* the latest refusal that the QP survived */
	bool draining;
	bool offloads;		/* it sends the offloaded form of docs/wire.md */
};

/* A work queue's size. Planning raises the first three to what is granted. */
struct rxe_queue_size {
	__u32 entries;
	__u32 segments;
	__u32 inline_bytes;	/* send queues only */
	__u64 ring_bytes;	/* out: 0 if there is no such ring */
};

/*
 * What the QPs of one user draw on together, so that no user's waiting is paid
 * for by another. The host zeroes it, and keeps it while a QP names it.
 */
struct rxe_account {
	__u32 retrying_qps;
	__u32 failed_qps;
	__u32 backlog_bytes;
	__u32 reorder_bytes;
};

struct rxe_qp_config {
	__u32 type;		/* enum rxe_qp_type */
	bool kernel;		/* posts come through the engine, not a mapping */
	bool signal_all;
	__u32 max_peers;	/* UNCONNECTED only */
	__u64 domain;		/* the PD; for XRC_RECEIVE, the XRC domain */
	struct rxe_account *account;
	struct rxe_engine_cq *send_cq;
	struct rxe_engine_cq *receive_cq;
	struct rxe_engine_srq *srq;
	struct rxe_queue_size send;
	struct rxe_queue_size receive;
	void *send_ring;
	void *receive_ring;
};

struct rxe_srq_config {
	__u64 domain;
	__u64 xrc_domain;	/* 0 for a plain SRQ */
	struct rxe_engine_cq *cq; /* XRC only */
	struct rxe_queue_size size;
	void *ring;
};

/*
 * A kernel client's send. RXE_WR_REGISTER uses request.bind.new_key and
 * .access. With RXE_WR_INLINE, segment addresses are the host's own.
 */
struct rxe_kernel_send {
	struct rxe_work_request request;
	const struct rxe_segment *segments;
	__u32 segment_count;
	const struct rxe_path *path;	/* UD and GSI; copied */
	const struct rxe_memory *memory; /* RXE_WR_REGISTER; copied */
};

/* So many bytes of a request hold all that it says. The rest need not be set. */
#define RXE_REQUEST_HEAD 64

struct rxe_kernel_receive {
	__u64 id;
	const struct rxe_segment *segments;
	__u32 segment_count;
};

struct rxe_kernel_completion {
	struct rxe_completion entry;
	struct rxe_lane *lane;	/* of the QP that it belongs to */
	__u16 vlan;
};

enum rxe_event {
	RXE_EVENT_CQ_ERROR = 0,
	RXE_EVENT_QP_FATAL = 1,
	RXE_EVENT_QP_REQUEST_ERROR = 2,
	RXE_EVENT_QP_ACCESS_ERROR = 3,
	RXE_EVENT_ESTABLISHED = 4,
	RXE_EVENT_SQ_DRAINED = 5,
	RXE_EVENT_SRQ_ERROR = 14,
	RXE_EVENT_SRQ_LIMIT = 15,
	RXE_EVENT_LAST_WQE = 16,
	/* A rule can name these, which reach the host in a struct rxe_outage. */
	RXE_EVENT_DEVICE_FATAL = 8,
	RXE_EVENT_PORT_ERROR = 10,
};

/* Whose a QP or a verb is, for the rules of fault injection. */
struct rxe_owner {
	__u64 process;		/* the host's number for it, never reused; 0 for the kernel */
	char name[RXE_FAULT_NAME_SIZE];	/* padded with zeros */
};

/* What injected faults have done to a whole device. */
struct rxe_outage {
	__u64 next_update;	/* by rxe_host_now(), or all ones for none */
	bool port_is_down;
	/* These two are reported once. */
	bool has_just_failed;
};

#endif /* RXE_ABI_TYPES_H */
