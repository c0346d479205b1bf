// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// XRC: one connection that reaches every SRQ of a domain, and no other.
#include "features/operations.h"
#include "support/fixture.h"

#include <fcntl.h>

namespace verbs {
namespace {

Owned<ibv_xrcd> open_domain(const Device& device, int fd = -1)
{
    ibv_xrcd_init_attr attributes{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, O_CREAT};
    return own(ibv_open_xrcd(device.context(), &attributes), "ibv_open_xrcd");
}

// What one process on the target has: an SRQ with its own PD, CQ and memory.
struct Inbox {
    Inbox(const Device& device, ibv_xrcd* domain)
        : pd(own(ibv_alloc_pd(device.context()), "ibv_alloc_pd")), cq(device), memory(pd.get(), 16 * page)
    {
        ibv_srq_init_attr_ex attributes{.attr = {.max_wr = 8, .max_sge = 1},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                        .srq_type = IBV_SRQT_XRC,
                                        .pd = pd.get(),
                                        .xrcd = domain,
                                        .cq = cq.get()};
        srq = own(ibv_create_srq_ex(device.context(), &attributes), "ibv_create_srq_ex");
        check(ibv_get_srq_num(srq.get(), &number), "ibv_get_srq_num");
    }

    void listen() const
    {
        ibv_sge buffer = memory.sge(0, memory.size());
        ibv_recv_wr request{.sg_list = &buffer, .num_sge = 1};
        ibv_recv_wr* refused = nullptr;
        check(ibv_post_srq_recv(srq.get(), &request, &refused), "ibv_post_srq_recv");
    }

    Owned<ibv_pd> pd;
    CompletionQueue cq;
    Region memory;
    Owned<ibv_srq> srq;
    uint32_t number = 0;
};

struct Xrc : TwoDevices {
    static constexpr size_t length = 9001;

    Xrc()
    {
        ibv_qp_init_attr_ex attributes{
            .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain.get()};
        target = own(ibv_create_qp_ex(far.context(), &attributes), "ibv_create_qp_ex");
        connect(target.get(), far.route_to(near.gid()), sender.qp.number());
        connect(sender.qp.get(), near.route_to(far.gid()), target->qp_num);
    }

    static void connect(ibv_qp* qp, const ibv_ah_attr& route, uint32_t peer)
    {
        ibv_qp_attr attributes{.path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer,
                               .qp_access_flags = remote_access,
                               .ah_attr = route,
                               .max_rd_atomic = 4,
                               .max_dest_rd_atomic = 4,
                               .min_rnr_timer = 12,
                               .port_num = port,
                               .timeout = 18,
                               .retry_cnt = 7,
                               .rnr_retry = 7};
        const auto move_to = [&](ibv_qp_state state, int mask) {
            attributes.qp_state = state;
            check(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
        };
        const bool sends = qp->qp_type == IBV_QPT_XRC_SEND;
        move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 (sends ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
        if (sends)
            move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                     IBV_QP_MAX_QP_RD_ATOMIC);
    }

    [[nodiscard]] ibv_wc_status send(uint32_t srq_number, uint64_t seed) const
    {
        fill(sender.memory.bytes(0, length), seed);
        ibv_sge source = sender.memory.sge(0, length);
        ibv_send_wr request{
            .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
        request.qp_type.xrc.remote_srqn = srq_number;
        ibv_send_wr* refused = nullptr;
        check(ibv_post_send(sender.qp.get(), &request, &refused), "ibv_post_send");
        return sender.cq.wait().status;
    }

    // A request through the other posting API. `begin` names the operation.
    template <typename Begin>
    [[nodiscard]] ibv_wc_status operate(const Inbox& inbox, size_t size, Begin begin) const
    {
        const ibv_sge buffer = sender.memory.sge(0, size);
        const auto build = [&](ibv_qp_ex* qp) {
            begin(qp);
            ibv_wr_set_xrc_srqn(qp, inbox.number);
            ibv_wr_set_sge(qp, buffer.lkey, buffer.addr, buffer.length);
        };
        check(post_built(sender.qp.extended(), build), "ibv_wr_complete");
        return sender.cq.wait().status;
    }

    void expect_delivery(const Inbox& inbox, uint64_t seed) const
    {
        inbox.listen();
        ASSERT_EQ(send(inbox.number, seed), IBV_WC_SUCCESS);
        const ibv_wc arrival = inbox.cq.wait();
        ASSERT_EQ(arrival.status, IBV_WC_SUCCESS);
        ASSERT_EQ(arrival.byte_len, length);
        ASSERT_TRUE(holds(inbox.memory.bytes(0, length), seed));
    }

    std::unique_ptr<FILE, int (*)(FILE*)> file{std::tmpfile(), std::fclose};
    Owned<ibv_xrcd> domain = open_domain(far, fileno(file.get()));
    Inbox first{far, domain.get()};
    Inbox second{far, domain.get()};
    Owned<ibv_qp> target;
    Endpoint sender{near,
                    {.type = IBV_QPT_XRC_SEND,
                     .send_ops = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                                 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD}};
};

// These two also run on a lossy link.
TEST_F(Xrc, IsAdvertised)
{
    EXPECT_NE(near.limits().device_cap_flags & IBV_DEVICE_XRC, 0U);
}

TEST_F(Xrc, EachSendReachesTheQueueThatItNames)
{
    for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed)
        expect_delivery(seed % 3 == 0 ? first : second, seed);
    EXPECT_FALSE(first.cq.poll());
    EXPECT_FALSE(second.cq.poll());
}

TEST_F(Xrc, EachWriteReadAndAtomicRunsOnce)
{
    const Remote place = second.memory.remote(page);
    const Remote counter = second.memory.remote();
    const auto write = [&](ibv_qp_ex* qp) { ibv_wr_rdma_write(qp, place.key, place.address); };
    const auto read = [&](ibv_qp_ex* qp) { ibv_wr_rdma_read(qp, place.key, place.address); };
    const auto add = [&](ibv_qp_ex* qp) { ibv_wr_atomic_fetch_add(qp, counter.key, counter.address, 1); };
    for (uint64_t round = 0; round < 30; ++round) {
        fill(sender.memory.bytes(0, length), round);
        ASSERT_EQ(operate(second, length, write), IBV_WC_SUCCESS);
        ASSERT_EQ(operate(second, 8, add), IBV_WC_SUCCESS);
        ASSERT_EQ(sender.memory.word(0), round);
        ASSERT_EQ(operate(second, length, read), IBV_WC_SUCCESS);
        ASSERT_TRUE(holds(sender.memory.bytes(0, length), round));
    }
}

TEST_F(Xrc, KeyMustBelongToTheNamedQueuesDomain)
{
    const Remote place = second.memory.remote();
    fill(sender.memory.bytes(0, length), 1);
    EXPECT_EQ(operate(first, length, [&](ibv_qp_ex* qp) { ibv_wr_rdma_write(qp, place.key, place.address); }),
              IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(is_zero(second.memory.bytes()));
}

TEST_F(Xrc, QueueOfAnotherXrcDomain)
{
    const auto other = open_domain(far);
    const Inbox foreign{far, other.get()};
    foreign.listen();
    EXPECT_EQ(send(foreign.number, 1), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_TRUE(is_zero(foreign.memory.bytes()));
}

TEST_F(Xrc, DestroyedQueue)
{
    first.srq.reset();
    EXPECT_EQ(send(first.number, 1), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Xrc, TargetLivesWhileAnotherContextHasItOpen)
{
    const Device other{far.context()->device->name};
    const auto same_domain = open_domain(other, fileno(file.get()));
    const Inbox inbox{other, same_domain.get()};
    ibv_qp_open_attr attributes{.comp_mask =
                                    IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                                .qp_num = target->qp_num,
                                .xrcd = same_domain.get(),
                                .qp_type = IBV_QPT_XRC_RECV};
    auto opened = own(ibv_open_qp(other.context(), &attributes), "ibv_open_qp");
    target.reset();
    expect_delivery(inbox, 1);
    opened.reset();
    EXPECT_EQ(refusal(ibv_open_qp(other.context(), &attributes)), EINVAL);
}

TEST_F(Xrc, DomainInUseCannotBeClosed)
{
    const auto unshared = open_domain(far);
    const Inbox inbox{far, unshared.get()};
    EXPECT_EQ(ibv_close_xrcd(unshared.get()), EBUSY);
}

TEST_F(Xrc, NeitherEndHasAReceiveQueueAndTheTargetCannotSend)
{
    ibv_recv_wr receive{};
    ibv_recv_wr* refused_receive = nullptr;
    EXPECT_EQ(ibv_post_recv(sender.qp.get(), &receive, &refused_receive), EINVAL);
    EXPECT_EQ(ibv_post_recv(target.get(), &receive, &refused_receive), EINVAL);
    ibv_send_wr request{.opcode = IBV_WR_SEND};
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(ibv_post_send(target.get(), &request, &refused), EINVAL);
}

} // namespace
} // namespace verbs
