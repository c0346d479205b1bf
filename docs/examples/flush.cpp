// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Appends to a remote log with one doorbell: WRITE the record, FLUSH it, then ATOMIC WRITE its length.
#include "example.h"

using namespace verbs;

static void append_record(const Device& near, const Device& far)
{
    // Both the responder's QP and its region must grant the flush.
    const Connection connection{
        near,
        far,
        {.send_ops = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE},
        {.access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_FLUSH_GLOBAL}};
    const Region log{far.pd(), 4096,
                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_FLUSH_GLOBAL};
    const Remote head = log.remote(0);
    const Remote body = log.remote(8);

    const Endpoint& writer = connection.client;
    const ibv_sge record = stage(writer, "first record");
    const uint64_t length = record.length;

    ibv_qp_ex* qp = writer.qp.extended();
    ibv_wr_start(qp);
    qp->wr_flags = 0;
    ibv_wr_rdma_write(qp, body.key, body.address);
    ibv_wr_set_sge(qp, record.lkey, record.addr, record.length);
    ibv_wr_flush(qp, body.key, body.address, length, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_atomic_write(qp, head.key, head.address, &length);
    check(ibv_wr_complete(qp), "ibv_wr_complete");
    require_success(writer.cq.wait());

    const Bytes committed = log.bytes(8, log.word(0));
    const std::string text{committed.begin(), committed.end()};
    std::printf("WRITE, FLUSH and ATOMIC WRITE committed %zu bytes: \"%s\"\n", text.size(), text.c_str());
    expect(text == "first record", "the whole record");
}

int main(int argc, char** argv)
{
    return run_example(argc, argv, append_record);
}
