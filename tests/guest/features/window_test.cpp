// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a memory window grants, and that each refusal leaves memory as it was.
#include "features/operations.h"
#include "support/fixture.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <system_error>

namespace verbs {
namespace {

// The window covers the middle one of three pages, whose region has no remote rights of its own.
struct WindowOfType : Connected {
    explicit WindowOfType(ibv_mw_type type) : window(new_window(far.pd(), type))
    {
        fill(region.bytes(), 1);
        fill(client.memory.bytes(0, 3 * page), 2);
    }

    void open(unsigned access = remote_access) const
    {
        ASSERT_EQ(bind(server, window.get(), part_of(region, page, page, access)), IBV_WC_SUCCESS);
    }

    [[nodiscard]] Remote at(int64_t offset) const
    {
        return {region.remote(page).address + offset, window->rkey};
    }

    // A refusal breaks its connection, so a type 2 window has only one to give.
    void expect_refused(ibv_wr_opcode opcode, Remote place, size_t length, const Endpoint* from = nullptr)
    {
        EXPECT_EQ(transfer(from != nullptr ? *from : client, opcode, place, length), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(next_event_type(far), IBV_EVENT_QP_ACCESS_ERR);
        EXPECT_TRUE(holds(region.bytes(), 1));
        EXPECT_TRUE(holds(client.memory.bytes(0, 3 * page), 2));
    }

    Region region{far.pd(), 3 * page, bindable};
    Owned<ibv_mw> window;
};

struct WindowAccess : WindowOfType, testing::WithParamInterface<std::tuple<ibv_mw_type, ibv_wr_opcode>> {
    WindowAccess() : WindowOfType(std::get<0>(GetParam())) {}

    ibv_wr_opcode opcode = std::get<1>(GetParam());
    bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    size_t length = atomic ? 8 : page;
    unsigned right = atomic                       ? IBV_ACCESS_REMOTE_ATOMIC
                     : opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
                                                  : IBV_ACCESS_REMOTE_WRITE;
};

INSTANTIATE_TEST_SUITE_P(, WindowAccess,
                         testing::Combine(testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2),
                                          testing::Values(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                                          IBV_WR_ATOMIC_FETCH_AND_ADD)));

TEST_P(WindowAccess, ReachesTheLastByteAndNothingAround)
{
    open(right);
    const size_t start = 2 * page - length;
    std::vector<uint8_t> expected(region.bytes().begin(), region.bytes().end());
    const uint64_t old_word = region.word(start);
    ASSERT_EQ(transfer(client, opcode, at(static_cast<int64_t>(page - length)), length), IBV_WC_SUCCESS);

    if (atomic) {
        EXPECT_EQ(client.memory.word(0), old_word);
        EXPECT_EQ(region.word(start)--, old_word + 1);
    } else if (opcode == IBV_WR_RDMA_READ) {
        EXPECT_TRUE(std::ranges::equal(client.memory.bytes(0, length), region.bytes(start, length)));
    } else {
        std::ranges::copy(client.memory.bytes(0, length), &expected.at(start));
    }
    EXPECT_TRUE(std::ranges::equal(region.bytes(), expected));
}

TEST_P(WindowAccess, BeforeTheStart)
{
    open();
    expect_refused(opcode, at(atomic ? -8 : -1), length);
}

TEST_P(WindowAccess, PastTheEnd)
{
    open();
    expect_refused(opcode, at(atomic ? page : 1), length);
}

TEST_P(WindowAccess, RangeThatWrapsAround)
{
    open();
    expect_refused(opcode, {~uint64_t{7}, window->rkey}, length);
}

TEST_P(WindowAccess, EveryRightButTheOneNeeded)
{
    open(remote_access & ~right);
    expect_refused(opcode, at(0), length);
}

TEST_P(WindowAccess, NeverBound)
{
    expect_refused(opcode, at(0), length);
}

TEST_P(WindowAccess, KeyOfAnEarlierBinding)
{
    open();
    const Remote earlier = at(0);
    if (window->type == IBV_MW_TYPE_2) {
        ASSERT_EQ(invalidate(server, window->rkey), IBV_WC_SUCCESS);
    }
    open();
    expect_refused(opcode, earlier, length);
}

TEST_P(WindowAccess, Closed)
{
    open();
    ASSERT_EQ(window->type == IBV_MW_TYPE_2 ? invalidate(server, window->rkey)
                                            : bind(server, window.get(), part_of(region, page, 0)),
              IBV_WC_SUCCESS);
    expect_refused(opcode, at(0), length);
}

TEST_P(WindowAccess, Freed)
{
    open();
    const Remote place = at(0);
    window.reset();
    expect_refused(opcode, place, length);
}

TEST_P(WindowAccess, RegionKeyGainsNothing)
{
    open();
    expect_refused(opcode, region.remote(page), length);
}

struct Type1Window : WindowOfType {
    Type1Window() : WindowOfType(IBV_MW_TYPE_1) {}
};

struct Type2Window : WindowOfType {
    Type2Window() : WindowOfType(IBV_MW_TYPE_2) {}
};

TEST_F(Type1Window, ServesEveryQueuePairOfItsDomain)
{
    open();
    const Connection other{near, far};
    EXPECT_EQ(transfer(other.client, IBV_WR_RDMA_READ, at(0), page), IBV_WC_SUCCESS);
}

TEST_F(Type1Window, RefusesAnotherDomain)
{
    open();
    const Device stranger{far.context()->device->name, setting("RXE_SOURCE", "ipv4")};
    const Connection other{near, stranger};
    EXPECT_EQ(transfer(other.client, IBV_WR_RDMA_WRITE, at(0), page), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(next_event_type(stranger), IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_TRUE(holds(region.bytes(), 1));
}

TEST_F(Type1Window, CannotBeInvalidated)
{
    open();
    EXPECT_NE(invalidate(server, window->rkey), IBV_WC_SUCCESS);
    const Connection other{near, far};
    EXPECT_EQ(transfer(other.client, IBV_WR_RDMA_READ, at(0), page), IBV_WC_SUCCESS);
}

TEST_F(Type1Window, KeyIsNoLocalKey)
{
    open();
    const ibv_sge source{at(0).address, 8, window->rkey};
    EXPECT_EQ(
        server.execute({.opcode = IBV_WR_RDMA_WRITE, .local = {source}, .remote = client.memory.remote()}),
        IBV_WC_LOC_PROT_ERR);
}

TEST_F(Type1Window, HoldsItsRegionUntilUnbound)
{
    open();
    ASSERT_EQ(ibv_dereg_mr(region.get()), EBUSY);
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_READ, at(0), page), IBV_WC_SUCCESS);
}

TEST_F(Type1Window, EmptyWriteChecksNoKey)
{
    EXPECT_EQ(client.execute({.opcode = IBV_WR_RDMA_WRITE, .remote = at(0)}), IBV_WC_SUCCESS);
}

TEST_F(Type2Window, RefusesAnotherQueuePair)
{
    open();
    const Connection other{near, far};
    expect_refused(IBV_WR_RDMA_WRITE, at(0), page, &other.client);
}

TEST_F(Type2Window, RefusalOfAWriteThatUsesAReceiveRaisesTheEventToo)
{
    open();
    server.qp.post_receive({});
    expect_refused(IBV_WR_RDMA_WRITE_WITH_IMM, at(page), 8);
}

TEST_F(Type2Window, ZeroBasedTakesOffsets)
{
    open(remote_access | IBV_ACCESS_ZERO_BASED);
    ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {100, window->rkey}, 200), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(region.bytes(page + 100, 200), 2));
}

TEST_F(Type2Window, ZeroBasedRefusesAddresses)
{
    open(remote_access | IBV_ACCESS_ZERO_BASED);
    expect_refused(IBV_WR_RDMA_WRITE, at(0), 8);
}

TEST_F(Type2Window, ZeroBasedEndsAtItsLength)
{
    open(remote_access | IBV_ACCESS_ZERO_BASED);
    expect_refused(IBV_WR_RDMA_WRITE, {page - 7, window->rkey}, 8);
}

TEST_F(Type2Window, SendWithInvalidateClosesIt)
{
    open();
    server.qp.post_receive({});
    ASSERT_EQ(client.execute({.opcode = IBV_WR_SEND_WITH_INV, .immediate = window->rkey}), IBV_WC_SUCCESS);
    const ibv_wc arrival = server.cq.wait();
    EXPECT_EQ(arrival.wc_flags, IBV_WC_WITH_INV);
    EXPECT_EQ(arrival.invalidated_rkey, window->rkey);
    expect_refused(IBV_WR_RDMA_WRITE, at(0), page);
}

TEST_F(Type2Window, InvalidatingTwiceIsHarmless)
{
    open();
    EXPECT_EQ(invalidate(server, window->rkey), IBV_WC_SUCCESS);
    EXPECT_EQ(invalidate(server, window->rkey), IBV_WC_SUCCESS);
}

TEST_F(Type2Window, MustBeFreeToBeBound)
{
    open();
    EXPECT_EQ(bind(server, window.get(), part_of(region, 0, page)), IBV_WC_MW_BIND_ERR);
}

TEST_F(Type2Window, NeedsALength)
{
    EXPECT_EQ(bind(server, window.get(), part_of(region, page, 0)), IBV_WC_MW_BIND_ERR);
}

TEST_F(Type2Window, ZeroBasedBindStaysInsideTheRegion)
{
    EXPECT_EQ(
        bind(server, window.get(), part_of(region, page, 3 * page, remote_access | IBV_ACCESS_ZERO_BASED)),
        IBV_WC_MW_BIND_ERR);
}

struct WindowBind : WindowOfType, testing::WithParamInterface<ibv_mw_type> {
    WindowBind() : WindowOfType(GetParam()) {}

    [[nodiscard]] ibv_wc_status bind_to(const ibv_mw_bind_info& range) const
    {
        return bind(server, window.get(), range);
    }
};

INSTANTIATE_TEST_SUITE_P(, WindowBind, testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2));

TEST_P(WindowBind, PastTheRegion)
{
    EXPECT_EQ(bind_to(part_of(region, 1, 3 * page)), IBV_WC_MW_BIND_ERR);
}

TEST_P(WindowBind, RegionWithoutTheBindRight)
{
    EXPECT_EQ(bind_to(part_of(server.memory, 0, page)), IBV_WC_MW_BIND_ERR);
}

TEST_P(WindowBind, RegionOfAnotherDomain)
{
    const auto other = own(ibv_alloc_pd(far.context()), "ibv_alloc_pd");
    const Region foreign{other.get(), page, bindable};
    if (GetParam() == IBV_MW_TYPE_1) // libibverbs refuses it before the driver can
        EXPECT_THROW(std::ignore = bind_to(part_of(foreign, 0, page)), std::system_error);
    else
        EXPECT_EQ(bind_to(part_of(foreign, 0, page)), IBV_WC_MW_BIND_ERR);
}

TEST_P(WindowBind, WritableOverAReadOnlyRegion)
{
    const Region read_only{far.pd(), page, IBV_ACCESS_MW_BIND};
    EXPECT_EQ(bind_to(part_of(read_only, 0, page, IBV_ACCESS_REMOTE_WRITE)), IBV_WC_MW_BIND_ERR);
}

// These need a slow link, on which the transfer would take minutes.
struct SlowLinkWindow : Connected, testing::WithParamInterface<bool> {
    static constexpr size_t length = size_t{32} << 20;

    void start(ibv_wr_opcode opcode, const Region& source, const Region& destination) const
    {
        std::ranges::fill(source.bytes(), 0x11);
        ASSERT_EQ(bind(server, window.get(), part_of(remote, 0, length)), IBV_WC_SUCCESS);
        client.qp.post({.opcode = opcode,
                        .local = {local.sge(0, length)},
                        .remote = {remote.remote().address, window->rkey}});
        wait_until([&] { return std::atomic_ref(destination.word(16 * page)).load() != 0; });
    }

    void close()
    {
        if (GetParam())
            ASSERT_EQ(invalidate(server, window->rkey), IBV_WC_SUCCESS);
        else
            ASSERT_EQ(ibv_dealloc_mw(window.release()), 0);
    }

    Region local{near.pd(), length};
    Region remote{far.pd(), length, bindable};
    Owned<ibv_mw> window = new_window(far.pd(), IBV_MW_TYPE_2);
};

INSTANTIATE_TEST_SUITE_P(, SlowLinkWindow, testing::Bool(),
                         [](const auto& test) { return test.param ? "Invalidated" : "Freed"; });

TEST_P(SlowLinkWindow, WriteStopsOnceTheWindowIsClosed)
{
    start(IBV_WR_RDMA_WRITE, local, remote);
    close();
    std::ranges::fill(remote.bytes(), 0);
    EXPECT_EQ(client.cq.wait().status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(std::memchr(remote.bytes().data(), 0x11, length), nullptr);
}

TEST_P(SlowLinkWindow, ReadSeesNothingWrittenAfterTheWindowClosed)
{
    start(IBV_WR_RDMA_READ, remote, local);
    close();
    std::ranges::fill(remote.bytes(), 0x22);
    EXPECT_EQ(client.cq.wait().status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(std::memchr(local.bytes().data(), 0x22, length), nullptr);
}

} // namespace
} // namespace verbs
