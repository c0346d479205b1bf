// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connecting two kernel QPs through the RDMA core, as NVMe or NFS would. */
#include <linux/delay.h>
#include <linux/prandom.h>
#include <rdma/ib_cache.h>

#include "fixture.h"

#define PORT		1
#define IPV4_GID	1
#define PATIENCE	(60 * HZ)

static void close_end(void *context)
{
	struct rxe_test_end *end = context;

	if (!IS_ERR_OR_NULL(end->qp))
		ib_destroy_qp(end->qp);
	if (!IS_ERR_OR_NULL(end->mr))
		ib_dereg_mr(end->mr);
	if (!IS_ERR_OR_NULL(end->cq))
		ib_destroy_cq(end->cq);
	if (!IS_ERR_OR_NULL(end->pd))
		ib_dealloc_pd(end->pd);
	if (end->device)
		ib_device_put(end->device);
	dev_put(end->netdev);
}

static void open_end(struct kunit *test, struct rxe_test_end *end, const char *interface,
		     u32 max_pages)
{
	struct ib_cq_init_attr cq_size = { .cqe = 16 };
	struct ib_qp_init_attr qp_size = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, close_end, end), 0);
	end->netdev = dev_get_by_name(&init_net, interface);
	KUNIT_ASSERT_NOT_NULL(test, end->netdev);
	end->device = ib_device_get_by_netdev(end->netdev, RDMA_DRIVER_RXE);
	KUNIT_ASSERT_NOT_NULL(test, end->device);
	KUNIT_ASSERT_EQ(test, rdma_query_gid(end->device, PORT, IPV4_GID, &end->gid), 0);

	end->pd = ib_alloc_pd(end->device, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, end->pd);
	end->mr = ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, max_pages);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, end->mr);
	end->cq = ib_create_cq(end->device, NULL, NULL, NULL, &cq_size);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, end->cq);
	qp_size.send_cq = end->cq;
	qp_size.recv_cq = end->cq;
	end->qp = ib_create_qp(end->pd, &qp_size);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, end->qp);
}

static void move_to(struct kunit *test, struct ib_qp *qp, struct ib_qp_attr *attr,
		    enum ib_qp_state state, int mask)
{
	attr->qp_state = state;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, attr, IB_QP_STATE | mask), 0);
}

static void connect_end(struct kunit *test, struct rxe_test_end *end, struct rxe_test_end *peer)
{
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IB_ACCESS_REMOTE_WRITE,
		.path_mtu = ib_mtu_int_to_enum(RXE_TEST_MTU),
		.dest_qp_num = peer->qp->qp_num,
		.rq_psn = RXE_TEST_FIRST_PSN,
		.sq_psn = RXE_TEST_FIRST_PSN,
		.timeout = 20,
		.retry_cnt = 7,
		.ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE,
	};

	rdma_ah_set_port_num(&attr.ah_attr, PORT);
	rdma_ah_set_grh(&attr.ah_attr, &peer->gid, 0, IPV4_GID, 64, 0);
	move_to(test, end->qp, &attr, IB_QPS_INIT,
		IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	move_to(test, end->qp, &attr, IB_QPS_RTR,
		IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
		IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	move_to(test, end->qp, &attr, IB_QPS_RTS,
		IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
		IB_QP_MAX_QP_RD_ATOMIC);
}

struct rxe_test_connection *rxe_test_connect(struct kunit *test, u32 max_pages)
{
	struct rxe_test_connection *connection = (void *)rxe_test_zeros(test, sizeof(*connection));

	open_end(test, &connection->client, "veth0", max_pages);
	open_end(test, &connection->server, "veth1", max_pages);
	connect_end(test, &connection->client, &connection->server);
	connect_end(test, &connection->server, &connection->client);
	return connection;
}

enum ib_wc_status rxe_test_execute(struct kunit *test, struct rxe_test_end *end,
				   struct ib_send_wr *wr)
{
	unsigned long deadline = jiffies + PATIENCE;
	struct ib_wc completion;

	KUNIT_ASSERT_EQ(test, ib_post_send(end->qp, wr, NULL), 0);
	while (ib_poll_cq(end->cq, 1, &completion) != 1) {
		KUNIT_ASSERT_TRUE_MSG(test, time_before(jiffies, deadline), "no completion");
		usleep_range(500, 1000);
	}
	return completion.status;
}

void rxe_test_register(struct kunit *test, struct rxe_test_end *end)
{
	struct ib_reg_wr request = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = end->mr,
		.key = end->mr->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};

	KUNIT_ASSERT_EQ(test, rxe_test_execute(test, end, &request.wr), IB_WC_SUCCESS);
}

enum ib_wc_status rxe_test_write(struct kunit *test, struct rxe_test_connection *connection,
				 const void *data, u32 length, u64 offset)
{
	struct ib_sge source = {
		.addr = (uintptr_t)data,
		.length = length,
		.lkey = connection->client.pd->local_dma_lkey,
	};
	struct ib_rdma_wr request = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .sg_list = &source, .num_sge = 1 },
		.remote_addr = connection->server.mr->iova + offset,
		.rkey = connection->server.mr->rkey,
	};

	return rxe_test_execute(test, &connection->client, &request.wr);
}

u8 *rxe_test_zeros(struct kunit *test, size_t size)
{
	u8 *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

u8 *rxe_test_noise(struct kunit *test, size_t size)
{
	u8 *memory = rxe_test_zeros(test, size);
	struct rnd_state state;

	prandom_seed_state(&state, size);
	prandom_bytes_state(&state, memory, size);
	return memory;
}
