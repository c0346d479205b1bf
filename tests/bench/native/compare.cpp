// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The method of the native benchmarks, and their entry point.
#include "bench/native/compare.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace native::bench {
namespace {

bool missed_a_target;

double seconds_for(const std::function<void()>& work)
{
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double>& values)
{
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
}

} // namespace

void report_target(benchmark::State& state, bool met, const std::string& target)
{
    state.SetLabel((met ? "meets " : "MISSES ") + target);
    missed_a_target |= !met;
}

void compare(benchmark::State& state, const std::function<void()>& subject, const std::function<void()>& baseline,
             double target)
{
    std::vector<double> ratios;
    std::vector<double> times;
    while (state.KeepRunning()) {
        const double baseline_time = seconds_for(baseline);
        times.push_back(seconds_for(subject));
        state.SetIterationTime(times.back());
        ratios.push_back(baseline_time / times.back());
    }
    const double ratio = median(ratios);
    state.counters["ratio"] = ratio;
    state.counters["median_us"] = median(times) * 1e6;
    report_target(state, ratio >= target, std::to_string(target).substr(0, 4));
}

u32 Wire::carry(std::span<Frame> burst)
{
    packets += burst.size();
    if (!discarding) {
        waiting_.frames.resize(std::max<u64>(waiting_.frames.size(), waiting_.count + burst.size()));
        for (Frame& frame : burst)
            std::swap(frame, waiting_.frames[waiting_.count++]);
    }
    return static_cast<u32>(burst.size());
}

// Only local packets come here, and their headers are all alike.
bool Wire::pump(const Node& node)
{
    if (waiting_.count == 0)
        return false;
    std::swap(waiting_, delivering_);
    static const Bytes headers = delivering_.frames[0].network_headers();
    std::array<rxe_datagram, RXE_MAX_BURST> datagrams;
    u32 count = 0;
    for (u32 i = 0; i < delivering_.count; i++) {
        const Bytes& data = delivering_.frames[i].data;
        datagrams[count++] = {headers.data(), data.data(), static_cast<u16>(data.size()), 0, RXE_NO_VLAN, true};
        if (count == RXE_MAX_BURST || i + 1 == delivering_.count)
            node.receive({datagrams.data(), std::exchange(count, 0)});
    }
    delivering_.count = 0;
    return true;
}

void Wire::finish(Cq& cq, Qp& requester, Qp& responder)
{
    std::optional<Completion> done;
    while (!(done = cq.poll())) {
        if (pump(requester.node))
            continue;
        requester.node.world.advance(100 * us);
        requester.run();
        responder.run();
    }
    require(done->status == RXE_WC_SUCCESS, "a benchmark's requests succeed");
}

} // namespace native::bench

int main(int argc, char** argv)
{
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return 2;
    benchmark::RunSpecifiedBenchmarks();
    return native::bench::missed_a_target ? 1 : 0;
}
