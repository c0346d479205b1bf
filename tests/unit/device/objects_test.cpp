// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The lives of objects: limits, numbers, failed allocations, teardown and diagnostics.
#include <deque>
#include <set>

#include "unit/fixture.h"

namespace native {
namespace {

using Objects = Connected;

TEST_F(Objects, AQpPastALimitIsRefusedAndLeavesNothing)
{
    const u64 before = world.allocations;
    for (const QpOptions& options :
         {QpOptions{.type = 0}, QpOptions{.type = 8}, QpOptions{.entries = RXE_MAX_WQES + 1},
          QpOptions{.entries = 0xffffffff}, QpOptions{.segments = RXE_MAX_SEGMENTS + 1},
          QpOptions{.inline_bytes = RXE_MAX_INLINE + 1}})
        EXPECT_NE(error_of([&] { const Qp qp(a.pd, a.cq, options); }), 0);
    EXPECT_EQ(world.allocations, before);
}

TEST_F(Objects, AQpMayAskForEmptyQueues)
{
    Qp qp(b.pd, b.cq, {.entries = 0, .segments = 0, .inline_bytes = 0});
    connect(a.qp, qp);
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
}

TEST_F(Objects, EveryAllocationOfEveryCreationMayFail)
{
    const auto build_everything = [&] {
        Node node(world, ipv4(3));
        Endpoint end(node);
        const Domain shared(node);
        const Srq srq(end.pd, {.xrc_domain = &shared, .cq = &end.cq});
        const Window window(end.pd, 2);
        const FastRegion fast(end.pd);
        const AddressHandle handle(end.pd, right.address);
        Qp datagram(end.pd, end.cq, {.type = RXE_QP_UD, .kernel = true});
        check(datagram.attach(ipv4_group(1)));
        check(end.cq.resize(1000));
        end.qp.connect(right.address, 0x999);
    };
    const u64 before = world.allocations;
    u32 victim = 1;
    for (;; victim++) {
        world.fail_allocation = victim;
        const int error = error_of(build_everything);
        ASSERT_EQ(world.allocations, before) << victim;
        if (world.fail_allocation != 0)
            break;
        EXPECT_EQ(error, -ENOMEM) << victim;
    }
    world.fail_allocation = 0;
    EXPECT_GT(victim, 10U);
}

TEST_F(Objects, HandlesAreDistinctAndLimited)
{
    std::deque<AddressHandle> handles;
    std::vector<u32> numbers(RXE_MAX_HANDLES);
    for (u32& number : numbers)
        number = handles.emplace_back(a.pd, right.address).number;
    std::sort(numbers.begin(), numbers.end());
    EXPECT_NE(numbers.front(), 0U);
    EXPECT_EQ(std::adjacent_find(numbers.begin(), numbers.end()), numbers.end());
    EXPECT_EQ(error_of([&] { handles.emplace_back(a.pd, right.address); }), -ENOMEM);
    handles.pop_front();
    EXPECT_EQ(error_of([&] { handles.emplace_back(a.pd, right.address); }), 0);
}

TEST_F(Objects, DomainsAreLimited)
{
    u64 number = 0;
    u32 made = 0;
    while (made <= RXE_MAX_DOMAINS && rxe_engine_domain_create(left.engine(), &number) == 0)
        made++;
    EXPECT_EQ(made, RXE_MAX_DOMAINS - 1);
    for (; made > 0; made--)
        rxe_engine_domain_destroy(left.engine());
    EXPECT_GT(Domain(left).number, number);
}

// How many objects `create` makes before it fails with ENOMEM. One more fits once one has gone.
template <typename Handle>
u32 count_until_full(const std::function<int(Handle**)>& create, const std::function<void(Handle*)>& destroy)
{
    std::vector<Handle*> made;
    Handle* handle = nullptr;
    int error = 0;
    while (made.size() <= 2'000'000 && (error = create(&handle)) == 0)
        made.push_back(handle);
    EXPECT_EQ(error, -ENOMEM);
    destroy(made.at(0));
    EXPECT_EQ(create(made.data()), 0);
    std::for_each(made.begin(), made.end(), destroy);
    return made.size();
}

TEST_F(Objects, KeysAreLimited)
{
    const u32 made = count_until_full<rxe_engine_key>(
        [&](auto** key) { return rxe_engine_window_create(left.engine(), a.pd.number, 1, key); },
        [&](auto* key) { rxe_engine_key_destroy(left.engine(), key); });
    EXPECT_EQ(made, RXE_MAX_KEYS - 1);
}

// The queues lie idle, so they can do with one ring and no host objects.
TEST_F(Objects, CqsAndSrqsAreLimited)
{
    std::vector<u64> ring(512);
    const u32 cqs = count_until_full<rxe_engine_cq>(
        [&](auto** cq) { return rxe_engine_cq_create(left.engine(), nullptr, 0, 1, ring.data(), cq); },
        [&](auto* cq) { rxe_engine_cq_destroy(left.engine(), cq); });
    EXPECT_EQ(cqs, RXE_MAX_CQS - 1);

    rxe_srq_config config{};
    config.size.entries = config.size.segments = 1;
    config.ring = ring.data();
    const u32 srqs = count_until_full<rxe_engine_srq>(
        [&](auto** srq) { return rxe_engine_srq_create(left.engine(), nullptr, &config, srq); },
        [&](auto* srq) { rxe_engine_srq_destroy(left.engine(), srq); });
    EXPECT_EQ(srqs, RXE_MAX_SRQS);
}

TEST_F(Objects, QpsAreLimited)
{
    rxe_qp_config config{};
    config.type = RXE_QP_XRC_RECEIVE; // it has no rings
    config.account = left.accounts.data();
    const u32 made = count_until_full<rxe_engine_qp>(
        [&](auto** qp) { return rxe_engine_qp_create(left.engine(), nullptr, &config, qp); },
        [&](auto* qp) {
            rxe_engine_qp_stop(qp);
            rxe_engine_qp_destroy(qp);
        });
    EXPECT_EQ(made, RXE_MAX_QPS - 1);
}

TEST_F(Objects, QpNumbersAndKeysAreHardToGuessAndNotSoonReused)
{
    const std::function<u32()> makers[] = {[&] { return Qp(a.pd, a.cq, {.entries = 1}).number(); },
                                           [&] { return Window(a.pd, 1).key() >> 8; }};
    for (const auto& make : makers) {
        std::set<u32> numbers;
        std::set<u32> steps;
        u32 previous = 0;
        for (u32 i = 0; i < 300; i++) {
            const u32 number = make();
            EXPECT_GT(number, 1U);
            EXPECT_LT(number, multicast_qpn);
            numbers.insert(number);
            steps.insert(number - std::exchange(previous, number));
        }
        EXPECT_EQ(numbers.size(), 300U);
        EXPECT_GT(steps.size(), 250U);
    }
}

TEST_F(Objects, ThousandsOfKeysStayReachableAsOthersComeAndGo)
{
    std::deque<Region> regions;
    for (u32 i = 0; i < 6000; i++) {
        regions.emplace_back(b.pd, b.buffer.memory, i, 1, access::read);
        if (i % 3 == 0)
            regions.pop_front();
    }
    link.recording = false;
    for (u32 i = 0; i < regions.size(); i += 7)
        ASSERT_TRUE(does(wr::read(a.at(0, 1), regions[i].all())));
}

// A table grows until it has enough free slots to keep old numbers out of use.
void age_tables(Node& node)
{
    rxe_qp_config config{};
    config.type = RXE_QP_XRC_RECEIVE;
    config.account = node.accounts.data();
    for (u32 i = 0; i < 72'000; i++) {
        rxe_engine_key* window = nullptr;
        check(rxe_engine_window_create(node.engine(), 1, 1, &window));
        check(rxe_engine_key_destroy(node.engine(), window));
        rxe_engine_qp* qp = nullptr;
        check(rxe_engine_qp_create(node.engine(), nullptr, &config, &qp));
        rxe_engine_qp_stop(qp);
        rxe_engine_qp_destroy(qp);
    }
}

TEST_F(Objects, RoundsOfConnectRegisterWriteAndDisconnectLeakNothing)
{
    age_tables(left);
    age_tables(right);
    link.recording = false;
    u64 warm = 0;
    for (u32 round = 0; round < 5000; round++) {
        Endpoint c(left, {.entries = 1}, 64);
        Endpoint d(right, {.entries = 1}, 64);
        connect(c.qp, d.qp);
        c.qp.post(wr::write(c.buffer.all(), d.buffer.all()));
        ASSERT_TRUE(succeeds(c.cq));
        if (round == 0)
            warm = world.allocated_bytes;
        if (round == 4999) {
            EXPECT_EQ(world.allocated_bytes, warm);
        }
    }
}

TEST_F(Objects, AQpCanBeDestroyedAtAnyMomentOfATransfer)
{
    link.conditions.loss = 0.05;
    for (u64 moment = 0; moment < 100 * us; moment += 3 * us) {
        auto c = std::make_unique<Endpoint>(left);
        auto d = std::make_unique<Endpoint>(right);
        connect(c->qp, d->qp);
        d->qp.receive(d->buffer.all());
        c->qp.post(wr::send(c->buffer.all()));
        d->qp.post(wr::read(d->buffer.all(), c->buffer.all()));
        world.run_for(moment);
        (moment % 2000 == 0 ? c : d).reset();
        world.settle();
    }
    EXPECT_GT(right.count(RXE_COUNT_drop_no_qp), 0U);
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
}

TEST_F(Objects, CountersAgreeWithTheWire)
{
    b.qp.receive(b.at(0, 3000));
    EXPECT_TRUE(does(wr::send(a.at(0, 3000))));
    world.settle();
    EXPECT_EQ(link.log.size(), 4U);
    EXPECT_EQ(left.count(RXE_COUNT_sent_pkts) + right.count(RXE_COUNT_sent_pkts),
              link.log.size() + link.hellos.size());
    EXPECT_EQ(left.count(RXE_COUNT_sent_pkts), right.count(RXE_COUNT_rcvd_pkts));
    EXPECT_EQ(right.count(RXE_COUNT_sent_pkts), left.count(RXE_COUNT_rcvd_pkts));
    EXPECT_EQ(std::tuple(left.count(RXE_COUNT_rdma_sends), right.count(RXE_COUNT_rdma_recvs)),
              std::tuple(1U, 1U));
    EXPECT_GE(left.count(RXE_COUNT_sent_bytes), 3000U);
    EXPECT_EQ(left.count(RXE_COUNT_sent_bytes), right.count(RXE_COUNT_rcvd_bytes));
}

TEST_F(Objects, EveryReasonHasANameAndAText)
{
    std::set<std::string> texts;
    for (u32 reason = 1; reason < RXE_REASON_COUNT; reason++)
        texts.insert(rxe_engine_reason_text(static_cast<rxe_reason>(reason)));
    EXPECT_EQ(texts.size(), RXE_REASON_COUNT - 1U);
    EXPECT_STREQ(rxe_engine_reason_name(RXE_REASON_window_no_write), "window_no_write");
    EXPECT_STREQ(rxe_engine_reason_text(RXE_REASON_window_no_write), "window does not grant remote write");
    EXPECT_NE(rxe_engine_reason_name(RXE_REASON_COUNT), nullptr);
}

TEST_F(Objects, TracepointsTellTheStoryOfAFailure)
{
    std::string story;
    world.trace_to([&](const std::string& line) { story += line + "\n"; });
    link.lose(1, op::write_only);
    a.qp.post(wr::write(a.at(0, 8), b.at(64 * kib, 8)));
    next(a.cq);
    world.trace_to({});
    for (const char* event : {"node 1 sent", "node 1 timed out", "node 2 received",
                              "node 2 refused region_bounds", "node 2 state", "node 1 completed"})
        EXPECT_NE(story.find(event), std::string::npos) << event << " is not in\n" << story;
}

} // namespace
} // namespace native
