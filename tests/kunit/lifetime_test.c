// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a client or the RDMA core may free, or call, while an operation of ours is running. */
#include <linux/delay.h>
#include <linux/poison.h>
#include <linux/slab.h>

#include "fixture.h"

#define LIST_LENGTH	48
#define ROUNDS		50

/* As in SMB Direct, the completion of a request frees it. */
struct request {
	struct ib_cqe done;
	atomic_t *completed;
	union {
		struct ib_send_wr send;
		struct ib_recv_wr receive;
	};
};

struct client {
	struct ib_cq *cq;
	struct ib_qp *qp;
	atomic_t completed;
};

static void free_request(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, done);
	atomic_t *completed = request->completed;

	memset(request, POISON_FREE, sizeof(*request));
	kfree(request);
	atomic_inc(completed);
}

static struct request *new_request(struct kunit *test, struct client *client)
{
	struct request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, request);
	request->done.done = free_request;
	request->completed = &client->completed;
	return request;
}

static struct ib_qp *create_qp(struct kunit *test, struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_qp_init_attr size = {
		.qp_type = IB_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = LIST_LENGTH, .max_recv_wr = LIST_LENGTH },
	};
	struct ib_qp *qp = ib_create_qp(pd, &size);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, qp);
	return qp;
}

static void close_client(void *context)
{
	struct client *client = context;

	if (client->qp)
		ib_destroy_qp(client->qp);
	ib_free_cq(client->cq);
}

/* Its QP is in the error state, where a request completes as soon as it can. */
static struct client *failed_client(struct kunit *test)
{
	struct ib_pd *pd = rxe_test_connect(test, 1)->client.pd;
	struct client *client = (void *)rxe_test_zeros(test, sizeof(*client));
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = 1 };
	int mask = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS;

	client->cq = ib_alloc_cq(pd->device, NULL, LIST_LENGTH, 0, IB_POLL_UNBOUND_WORKQUEUE);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client->cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, close_client, client), 0);
	client->qp = create_qp(test, pd, client->cq);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(client->qp, &attr, mask), 0);
	attr.qp_state = IB_QPS_ERR;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(client->qp, &attr, IB_QP_STATE), 0);
	return client;
}

static void await_completions(struct kunit *test, struct client *client, int count)
{
	unsigned long deadline = jiffies + 60 * HZ;

	while (atomic_read(&client->completed) < count && time_before(jiffies, deadline))
		usleep_range(500, 1000);
	KUNIT_ASSERT_EQ(test, atomic_xchg(&client->completed, 0), count);
}

static void completions_free_a_list_of_sends(struct kunit *test)
{
	struct client *client = failed_client(test);
	int round, i;

	for (round = 0; round < ROUNDS; round++) {
		struct ib_send_wr *list = NULL;

		for (i = 0; i < LIST_LENGTH; i++) {
			struct request *request = new_request(test, client);

			request->send = (struct ib_send_wr) {
				.next = list, .wr_cqe = &request->done, .opcode = IB_WR_SEND,
			};
			list = &request->send;
		}
		KUNIT_ASSERT_EQ(test, ib_post_send(client->qp, list, NULL), 0);
		await_completions(test, client, LIST_LENGTH);
	}
}

static void completions_free_a_list_of_receives(struct kunit *test)
{
	struct client *client = failed_client(test);
	int round, i;

	for (round = 0; round < ROUNDS; round++) {
		struct ib_recv_wr *list = NULL;

		for (i = 0; i < LIST_LENGTH; i++) {
			struct request *request = new_request(test, client);

			request->receive.next = list;
			request->receive.wr_cqe = &request->done;
			list = &request->receive;
		}
		KUNIT_ASSERT_EQ(test, ib_post_recv(client->qp, list, NULL), 0);
		await_completions(test, client, LIST_LENGTH);
	}
}

static void a_bad_request_ends_its_list_and_those_before_it_run(struct kunit *test)
{
	struct client *client = failed_client(test);
	struct request *good = new_request(test, client);
	struct ib_send_wr never = { .opcode = IB_WR_SEND };
	struct ib_send_wr bad = { .next = &never, .opcode = IB_WR_LSO };
	const struct ib_send_wr *refused = NULL;

	good->send = (struct ib_send_wr) {
		.next = &bad, .wr_cqe = &good->done, .opcode = IB_WR_SEND,
	};
	KUNIT_EXPECT_EQ(test, ib_post_send(client->qp, &good->send, &refused), -EINVAL);
	KUNIT_EXPECT_TRUE(test, refused == &bad);
	await_completions(test, client, 1);
}

static int (*real_destroy_qp)(struct ib_qp *qp, struct ib_udata *udata);
static enum ib_qp_state state_after_destroy;

/* Older cores let `rdma resource show qp` do this, from another task. */
static int destroy_and_query(struct ib_qp *qp, struct ib_udata *udata)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS };
	struct ib_qp_init_attr init;
	int err = real_destroy_qp(qp, udata);

	ib_query_qp(qp, &attr, 0, &init);
	state_after_destroy = attr.qp_state;
	return err;
}

static void a_destroyed_qp_can_be_queried(struct kunit *test)
{
	struct client *client = failed_client(test);
	struct ib_device *device = client->qp->device;

	real_destroy_qp = device->ops.destroy_qp;
	device->ops.destroy_qp = destroy_and_query;
	ib_destroy_qp(client->qp);
	client->qp = NULL;
	device->ops.destroy_qp = real_destroy_qp;
	KUNIT_EXPECT_EQ(test, state_after_destroy, IB_QPS_RESET);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(completions_free_a_list_of_sends),
	KUNIT_CASE_SLOW(completions_free_a_list_of_receives),
	KUNIT_CASE(a_bad_request_ends_its_list_and_those_before_it_run),
	KUNIT_CASE(a_destroyed_qp_can_be_queried),
	{}
};

static struct kunit_suite suite = { .name = "rxe_lifetimes", .test_cases = cases };

kunit_test_suite(suite);
