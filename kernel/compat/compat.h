/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One face for every supported kernel: the newest one's, where a macro can give
 * it. The HAVE_ names come from probes.c, and are tested only in this folder.
 */
#ifndef RXE_COMPAT_H
#define RXE_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/local_lock.h>
#include <linux/mm.h>
#include <linux/netfilter.h>
#include <linux/slab.h>
#include <linux/udp.h>
#include <net/flow.h>
#include <net/inet_dscp.h>
#include <net/ipv6.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include ".probed.h"

#if !defined(HAVE_NF_CT_HOOK_CONFIRM) && IS_ENABLED(CONFIG_NF_CONNTRACK)
#include <net/netfilter/nf_conntrack_core.h>
#endif

/* Timers, memory and tracing */

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

/* Where these are missing, turning bottom halves off locks the CPU, on a real-time kernel too. */
#ifndef local_lock_nested_bh
#define local_lock_nested_bh(lock) ((void)(lock))
#define local_unlock_nested_bh(lock) ((void)(lock))
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

#ifndef kzalloc_obj
#define kzalloc_obj(object, flags) kzalloc(sizeof(object), flags)
#endif

#ifndef HAVE_GUP_WITHOUT_VMAS
#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifndef HAVE_DMA_BUF_VMAP_UNLOCKED
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

/* __assign_str() takes one argument or two, and cannot be probed outside a tracepoint. */
#define rxe_assign_str(field, source) \
	strscpy(__get_str(field), source, __get_dynamic_array_len(field))

/* Networking */

static inline void rxe_flowi4_set_tos(struct flowi4 *flow, u8 tos)
{
#ifdef HAVE_FLOWI4_DSCP
	flow->flowi4_dscp = inet_dsfield_to_dscp(tos);
#else
	flow->flowi4_tos = tos & INET_DSCP_MASK;
#endif
}

static inline struct dst_entry *rxe_ip6_dst_lookup(struct net *net, struct flowi6 *flow)
{
	if (!ipv6_mod_enabled())
		return ERR_PTR(-EAFNOSUPPORT);
	return ip6_dst_lookup_flow(net, NULL, flow, NULL);
}

/* udp_tunnel_sock_release() takes a socket or a sock, depending on the kernel. */
static inline void rxe_udp_release(struct socket *socket)
{
	rcu_assign_sk_user_data(socket->sk, NULL);
	kernel_sock_shutdown(socket, SHUT_RDWR);
	sock_release(socket);
}

/* Call under RCU. The hook spares the module a dependency on conntrack's. */
static inline int rxe_conntrack_confirm(struct sk_buff *skb)
{
#ifdef HAVE_NF_CT_HOOK_CONFIRM
	const struct nf_ct_hook *hook = rcu_dereference(nf_ct_hook);

	return hook ? hook->confirm(skb) : NF_ACCEPT;
#elif IS_ENABLED(CONFIG_NF_CONNTRACK)
	return nf_conntrack_confirm(skb);
#else
	return NF_ACCEPT;
#endif
}

/* Makes GRO look this socket up, and delivers what it has merged unsegmented. */
static inline void rxe_udp_accept_bursts(struct sock *sk)
{
#ifdef HAVE_UDP_ENCAP_ENABLE_SOCK
	udp_tunnel_encap_enable(sk);
#else
	udp_tunnel_encap_enable(sk->sk_socket);
#endif
	udp_allow_gso(sk);
}

static inline void rxe_udp_set_gro(struct sock *sk, bool enabled)
{
#ifdef HAVE_UDP_FLAGS
	udp_assign_bit(GRO_ENABLED, sk, enabled);
#else
	udp_sk(sk)->gro_enabled = enabled;
#endif
}

/* The RDMA core */

#ifndef HAVE_IB_DEVICE_WITH_NET
#define ib_alloc_device_with_net(type, member, net) ((void)(net), ib_alloc_device(type, member))
#endif

/* Newer cores announce the port's state themselves, but never for a bond. We do it for all. */
#ifdef HAVE_IB_REPORT_PORT_EVENT
static inline void rxe_ignore_port_event(struct ib_device *ibdev, struct net_device *netdev,
					 unsigned long event)
{
}

static inline void rxe_claim_port_events(struct ib_device *ibdev)
{
	ibdev->ops.report_port_event = rxe_ignore_port_event;
}
#else
static inline void rxe_claim_port_events(struct ib_device *ibdev)
{
}
#endif

#ifndef HAVE_IB_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

/* RXE_AFTER_DMAH declares a registration's last parameter. The DMA handle before it is unused. */
#ifdef HAVE_IB_DMAH
#define RXE_AFTER_DMAH(parameter) struct ib_dmah *dmah, parameter
#define RXE_DMAH_OPS(alloc, dealloc) \
	.alloc_dmah = alloc, .dealloc_dmah = dealloc, .size_ib_dmah = sizeof(struct ib_dmah),
#else
struct ib_dmah {
	struct ib_device *device;
};

#define RXE_AFTER_DMAH(parameter) parameter
#define RXE_DMAH_OPS(alloc, dealloc)
#endif

#ifdef HAVE_IB_PORT_SPEED
#define RXE_PORT_SPEED_OP(query) .query_port_speed = query,
#else
#define RXE_PORT_SPEED_OP(query)
#endif

#ifdef HAVE_IB_DMABUF_UDATA
#define rxe_dmabuf_command ib_udata
#else
#define rxe_dmabuf_command uverbs_attr_bundle
#endif

#ifdef HAVE_IB_RESIZE_USER_CQ
#define rxe_cqe_count unsigned int
#else
#define rxe_cqe_count int
#define resize_user_cq resize_cq
#endif

#ifdef HAVE_IB_CREATE_CQ_BUNDLE
#define rxe_cq_command uverbs_attr_bundle
#else
#define rxe_cq_command ib_udata
#endif

static inline struct ib_udata *rxe_cq_udata(struct rxe_cq_command *command)
{
#ifdef HAVE_IB_CREATE_CQ_BUNDLE
	return command ? &command->driver_udata : NULL;
#else
	return command;
#endif
}

/*
 * On a real-time kernel, one run of a softirq can preempt another since Linux 6.18. irq_poll does
 * not expect that, and corrupts its list, so have ib_alloc_cq() poll from a workqueue instead.
 */
static inline void rxe_avoid_irq_poll(struct ib_cq *cq)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT) && cq->wc && cq->poll_ctx == IB_POLL_SOFTIRQ)
		cq->poll_ctx = IB_POLL_WORKQUEUE;
}

/* Declares the QP that is bound to a counter. The port after it is always our only one. */
#ifdef HAVE_IB_COUNTER_PORT
#define RXE_BEFORE_PORT(parameter) parameter, u32 port
#else
#define RXE_BEFORE_PORT(parameter) parameter
#endif

/* Newer cores let a driver extend their counters, and insist on hearing that it does not. */
#ifdef HAVE_IB_COUNTER_INIT
static inline void rxe_init_plain_counter(struct rdma_counter *counter)
{
}

#define RXE_PLAIN_COUNTER_OPS \
	.counter_init = rxe_init_plain_counter, .size_rdma_counter = sizeof(struct rdma_counter),
#else
#define RXE_PLAIN_COUNTER_OPS
#endif

#define RXE_AH_METHOD_1_IS_FREE __is_defined(HAVE_ONE_AH_METHOD)

/* A core without FLUSH refuses its access bits, so nothing is advertised there. */
#ifndef HAVE_IB_FLUSH
#define IB_ACCESS_FLUSH_GLOBAL		BIT(8)
#define IB_ACCESS_FLUSH_PERSISTENT	BIT(9)
#define IB_DEVICE_FLUSH_GLOBAL		0
#define IB_DEVICE_FLUSH_PERSISTENT	0
#define IB_DEVICE_ATOMIC_WRITE		BIT_ULL(40)
#endif

#ifndef HAVE_IB_ODP_FLUSH
#define IB_ODP_SUPPORT_FLUSH		(IB_DEVICE_FLUSH_GLOBAL ? BIT(6) : 0)
#define IB_ODP_SUPPORT_ATOMIC_WRITE	BIT(7)
#endif

#endif /* RXE_COMPAT_H */
