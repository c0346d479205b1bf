// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A program that writes nonsense into its own rings breaks only its own queue pair.
#include "support/fixture.h"
#include "support/rings.h"

namespace verbs {
namespace {

struct Ring : TwoDevices {
    void SetUp() override
    {
        // The provider hides the rings, but they are the two mappings that came with the queue pair.
        for (rxe_queue_buf* ring : mapped_rings()) {
            if (!older_rings.contains(ring))
                ((1U << ring->log2_elem_size) >= sizeof(rxe_send_wqe) ? sends : receives) = ring;
        }
        ASSERT_TRUE(sends != nullptr && receives != nullptr);
        qp.connect(peer.qp.address());
        peer.qp.connect(qp.address());
    }

    void TearDown() override { EXPECT_TRUE(bystander.carries_data()); }

    // A well-formed WRITE in the ring's first slot, not yet published.
    [[nodiscard]] rxe_send_wqe& draft_write() const
    {
        auto& wqe = *reinterpret_cast<rxe_send_wqe*>(sends->data);
        const ibv_sge source = memory.sge(0, 64);
        fill(memory.bytes(0, 64), 1);
        wqe.wr.opcode = IBV_WR_RDMA_WRITE;
        wqe.wr.send_flags = IBV_SEND_SIGNALED;
        wqe.iova = wqe.wr.wr.rdma.remote_addr = peer.memory.remote().address;
        wqe.wr.wr.rdma.rkey = peer.memory.remote().key;
        wqe.dma.length = wqe.dma.resid = source.length;
        wqe.dma.num_sge = 1;
        wqe.dma.sge[0] = {source.addr, source.length, source.lkey};
        return wqe;
    }

    // Sets the producer index and rings the doorbell.
    [[nodiscard]] bool publish(uint32_t producer_index) const
    {
        __atomic_store_n(&sends->producer_index, producer_index, __ATOMIC_RELEASE);
        return ring_doorbell(qp);
    }

    void expect_refused(ibv_wc_status status) const
    {
        ASSERT_TRUE(publish(1));
        EXPECT_EQ(cq.wait().status, status);
        EXPECT_EQ(qp.state(), IBV_QPS_ERR);
        EXPECT_TRUE(is_zero(peer.memory.bytes(0, 4096)));
    }

    Connection bystander{near, far};
    Endpoint peer{far};
    Region memory{near.pd(), 4096};
    CompletionQueue cq{near};
    std::set<rxe_queue_buf*> older_rings = mapped_rings();
    QueuePair qp{near, cq};
    rxe_queue_buf* sends = nullptr;
    rxe_queue_buf* receives = nullptr;
};

TEST_F(Ring, DriverProgressFieldsAreIgnored)
{
    rxe_send_wqe& wqe = draft_write();
    wqe.state = wqe.status = wqe.mask = wqe.first_psn = wqe.last_psn = 0xdeadbeef;
    wqe.dma.resid = wqe.dma.cur_sge = wqe.dma.sge_offset = 0xdeadbeef;
    sends->consumer_index = sends->index_mask = sends->log2_elem_size = 0xdeadbeef;
    ASSERT_TRUE(publish(1));
    EXPECT_EQ(cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(peer.memory.bytes(0, 64), 1));
}

TEST_F(Ring, UnknownOpcode)
{
    draft_write().wr.opcode = 0x7777;
    expect_refused(IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(Ring, OpcodeThatOnlyTheKernelMayUse)
{
    constexpr uint32_t register_memory = 0x20;
    draft_write().wr.opcode = register_memory;
    expect_refused(IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(Ring, MoreSgesThanTheSlotHolds)
{
    draft_write().dma.num_sge = 0x10000001;
    expect_refused(IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(Ring, MoreInlineDataThanTheSlotHolds)
{
    rxe_send_wqe& wqe = draft_write();
    wqe.wr.send_flags |= IBV_SEND_INLINE;
    wqe.dma.length = 4096;
    expect_refused(IBV_WC_LOC_LEN_ERR);
}

TEST_F(Ring, MisalignedAtomicThatTheProviderWouldRefuse)
{
    rxe_send_wqe& wqe = draft_write();
    const Remote target = peer.memory.remote(4);
    wqe.wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
    wqe.wr.wr.atomic = {.remote_addr = target.address, .compare_add = 1, .rkey = target.key};
    wqe.iova = target.address;
    wqe.dma.length = wqe.dma.resid = wqe.dma.sge[0].length = 8;
    expect_refused(IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Ring, ProducerIndexFarOutsideTheRing)
{
    // Masked, this index publishes the one request. A driver may also refuse it outright.
    draft_write().wr.opcode = 0x7777;
    if (publish(0x80000001) && qp.state() != IBV_QPS_ERR) {
        EXPECT_EQ(cq.wait().status, IBV_WC_LOC_QP_OP_ERR);
    }
    EXPECT_TRUE(is_zero(peer.memory.bytes(0, 4096)));
}

TEST_F(Ring, ReceiveWithMoreSgesThanTheSlotHolds)
{
    qp.post_receive({memory.sge(0, 64)});
    reinterpret_cast<rxe_recv_wqe*>(receives->data)->dma.num_sge = 0x10000001;
    fill(peer.memory.bytes(0, 64), 1);
    EXPECT_EQ(peer.execute({.local = {peer.memory.sge(0, 64)}}), IBV_WC_REM_OP_ERR);
    EXPECT_EQ(cq.wait().status, IBV_WC_LOC_QP_OP_ERR);
    EXPECT_TRUE(is_zero(memory.bytes()));
}

} // namespace
} // namespace verbs
