// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Many QPs, regions and handles against few. Both ends are on one device, so there is no ICRC to hide
// a cost behind.
#include <deque>

#include "bench/native/compare.h"

namespace native::bench {
namespace {

constexpr Settings jumbo{.mtu = 4096};
// "No more per operation", within the noise of the method.
constexpr double no_slower = 0.9;

struct Device {
    World world;
    Wire wire{world};
    Node node{world, ipv4(1)};
    Domain pd{node};
    Cq cq{node};
    Region from{pd, 640 * kib};
    Region to{pd, 640 * kib};
};

struct Pair {
    explicit Pair(Device& on, u32 type = RXE_QP_RC)
        : device(on), requester(on.pd, on.cq, {.type = type, .entries = 3, .segments = 1}),
          responder(on.pd, on.cq, {.type = type, .entries = 3, .segments = 1})
    {
        connect(requester, responder, jumbo);
    }

    void run(const Request& request)
    {
        requester.post(request);
        device.wire.finish(device.cq, requester, responder);
    }

    Device& device;
    Qp requester;
    Qp responder;
};

// Calls `use` on the next `count` items, going round and round.
template <typename Item, typename Use>
std::function<void()> in_turn(std::deque<Item>& items, u32 count, Use use)
{
    return [&items, count, use, next = u64{0}]() mutable {
        for (u32 i = 0; i < count; i++)
            use(items[next++ % items.size()]);
    };
}

template <typename Item, typename... Arguments>
void fill(std::deque<Item>& items, u32 count, Arguments&&... arguments)
{
    while (items.size() < count)
        items.emplace_back(arguments...);
}

void ten_thousand_qps_against_ten(benchmark::State& state)
{
    Device device;
    std::deque<Pair> few;
    std::deque<Pair> many;
    fill(few, 10, device);
    fill(many, 10'000, device);
    const Request request = wr::write(device.from.at(0, 64 * kib), device.to.all());
    const auto use = [&](Pair& pair) { pair.run(request); };
    compare(state, in_turn(many, 20, use), in_turn(few, 20, use), 0.8);
    while (!many.empty()) // the host's list of tasks is quick only from its end
        many.pop_back();
}

void ten_thousand_regions_against_a_thousand(benchmark::State& state)
{
    Device device;
    Pair pair(device);
    std::deque<Region> few;
    std::deque<Region> many;
    fill(few, 1'000, device.pd, device.to.memory, 0U, 4096U, access::all);
    fill(many, 10'000, device.pd, device.to.memory, 0U, 4096U, access::all);
    Request request = wr::write(device.from.at(0, 64), device.to.all());
    const auto use = [&](const Region& region) {
        request.work.rdma.key = region.key();
        pair.run(request);
    };
    compare(state, in_turn(many, 200, use), in_turn(few, 200, use), no_slower);
}

void thirty_thousand_handles_against_one(benchmark::State& state)
{
    Device device;
    Pair pair(device, RXE_QP_UD);
    device.wire.discarding = true;
    std::deque<AddressHandle> few;
    std::deque<AddressHandle> many;
    fill(few, 1, device.pd, ipv4(2));
    fill(many, 30'000, device.pd, ipv4(2));
    Request request = wr::send(device.from.at(0, 64));
    const auto use = [&](const AddressHandle& handle) { pair.run(request.to(handle.number, 0x999, default_qkey)); };
    compare(state, in_turn(many, 200, use), in_turn(few, 200, use), no_slower);
}

void a_long_message_against_ten_short_ones(benchmark::State& state)
{
    Device device;
    Pair pair(device);
    const Request whole = wr::write(device.from.all(), device.to.all());
    std::deque<Request> tenths;
    for (u32 offset = 0; offset < 640 * kib; offset += 64 * kib)
        tenths.push_back(wr::write(device.from.at(offset, 64 * kib), device.to.at(offset, 64 * kib)));
    compare(
        state, [&] { pair.run(whole); }, in_turn(tenths, 10, [&](const Request& tenth) { pair.run(tenth); }), no_slower);
}

// With the smallest queues, so that the figure includes a private copy of one WQE.
void memory_of_an_idle_qp(benchmark::State& state)
{
    Device device;
    const Qp first(device.pd, device.cq); // it pays for the table
    u64 bytes = 0;
    while (state.KeepRunning()) {
        const u64 before = device.world.allocated_bytes;
        const Qp qp(device.pd, device.cq, {.entries = 1, .segments = 1, .inline_bytes = 0});
        const auto reads = static_cast<u8>(state.range(0));
        qp.connect(ipv4(2), 0x999, {.max_reads = reads, .max_peer_reads = reads});
        bytes = device.world.allocated_bytes - before;
    }
    state.counters["bytes"] = static_cast<double>(bytes);
    report_target(state, bytes <= 4096, "4096");
}

BENCHMARK(ten_thousand_qps_against_ten)->UseManualTime()->Iterations(2000);
BENCHMARK(ten_thousand_regions_against_a_thousand)->UseManualTime()->Iterations(2000);
BENCHMARK(thirty_thousand_handles_against_one)->UseManualTime()->Iterations(2000);
BENCHMARK(a_long_message_against_ten_short_ones)->UseManualTime()->Iterations(2000);
BENCHMARK(memory_of_an_idle_qp)->ArgName("max_rd_atomic")->Arg(16)->Arg(RXE_MAX_READS)->Iterations(1);

} // namespace
} // namespace native::bench
