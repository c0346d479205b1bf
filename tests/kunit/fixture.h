/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A kernel client's reliable connection across the guest's veth pair, undone when the test ends. */
#ifndef RXE_TEST_FIXTURE_H
#define RXE_TEST_FIXTURE_H

#include <kunit/test.h>
#include <rdma/ib_verbs.h>

#define RXE_TEST_FIRST_PSN	0xfffffe	/* so that most messages wrap */
#define RXE_TEST_MTU		1024

struct rxe_test_end {
	struct net_device *netdev;
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct ib_mr *mr;	/* for fast registration */
	union ib_gid gid;
};

struct rxe_test_connection {
	struct rxe_test_end client;
	struct rxe_test_end server;
};

/* Gives each end a region of `max_pages` pages, not yet registered. */
struct rxe_test_connection *rxe_test_connect(struct kunit *test, u32 max_pages);

/* Posts one signalled request and returns how it ended. */
enum ib_wc_status rxe_test_execute(struct kunit *test, struct rxe_test_end *end,
				   struct ib_send_wr *wr);

/* Makes what is mapped in the end's region writable by its peer. */
void rxe_test_register(struct kunit *test, struct rxe_test_end *end);

/* Writes from the client to `offset` in the server's region. */
enum ib_wc_status rxe_test_write(struct kunit *test, struct rxe_test_connection *connection,
				 const void *data, u32 length, u64 offset);

/* Memory that lasts as long as the test: zeroed, or filled with random bytes. */
u8 *rxe_test_zeros(struct kunit *test, size_t size);
u8 *rxe_test_noise(struct kunit *test, size_t size);

#endif /* RXE_TEST_FIXTURE_H */
