// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "sim/paths.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "support/flows.h"

namespace native::sim {
namespace {

constexpr u64 packet_bytes = 1068;
constexpr u64 packet_bits = 8 * packet_bytes;
// With less, a QP of the usual timeout would be near giving up even on a perfectly fair link.
constexpr u64 least_packets_per_second = 30;
// A least round trip from before the change may take this long to age.
constexpr u64 time_to_settle = 9 * second;
// This keeps a seed short.
constexpr u64 most_packets_under_way = 200;

// Each power of two in the range is as likely as any other.
u64 spread_between(Random& random, u64 low, u64 high)
{
    for (;;) {
        const u64 power = u64{1} << random.below(40);
        const u64 value = power + random.next() % power;
        if (value >= low && value <= high)
            return value;
    }
}

Conditions draw_path(Random& random, u32 flows)
{
    Conditions path;
    const u64 slowest = std::max<u64>(1'000'000, flows * least_packets_per_second * packet_bits);
    do {
        path.delay = spread_between(random, 10 * us, 150 * ms);
        path.bits_per_second = spread_between(random, slowest, flows == 1 ? 2'000'000'000 : 100'000'000);
    } while (2 * path.delay / us * path.bits_per_second / 1'000'000 > most_packets_under_way * packet_bits);
    // From 16 packets to a tenth of a second.
    const u64 longest_queue = std::clamp<u64>(path.bits_per_second / packet_bits / 10, 32, 200);
    path.queue_bytes = spread_between(random, 16, longest_queue) * packet_bytes;
    path.shaper_is_local = random.one_in(3);
    path.loss = random.pick({0.0, 0.0, 0.0, 0.001, 0.01, 0.05});
    path.spread = random.one_in(4) ? spread_between(random, 2 * us, std::min(path.delay, 5 * ms)) : 0;
    return path;
}

u64 packet_time_of(const Conditions& path)
{
    return packet_bits * second / path.bits_per_second;
}

// With the queue full.
u64 longest_round_trip(const Conditions& path)
{
    return 2 * path.delay + path.spread + (1 + path.queue_bytes / packet_bytes) * packet_time_of(path);
}

// A QP of the usual timeout gives up after a second. That is only a few tries on a long path that loses
// packets.
u8 timeout_for(const Conditions& path, u32 flows)
{
    const bool loses = path.loss != 0 || flows > 1;
    return loses && longest_round_trip(path) > 60 * ms ? 17 : 14;
}

class PathRun {
public:
    explicit PathRun(Stage& stage) : stage_(stage)
    {
        Random& random = stage.random;
        stage.world.advance(random.below(4000) * (5 * ms)); // to any point of the engine's epochs
        const u32 count = random.one_in(3) ? 1 : spread_between(random, 2, 64);
        stage.link.conditions = draw_path(random, count);
        second_path_ = draw_path(random, count);
        Settings settings = FlowOptions{}.settings;
        settings.timeout =
            std::max(timeout_for(stage.link.conditions, count), timeout_for(second_path_, count));
        const u32 standard_in_four = random.pick({0, 0, 2, 4});
        opcode_ = random.pick({RXE_WR_WRITE, RXE_WR_SEND, RXE_WR_READ});
        for (u32 i = 0; i < count; i++) {
            standard_.push_back(random.below(4) < standard_in_four);
            flows_.add({.opcode = opcode_, .standard = standard_.back(), .settings = settings});
        }
    }

    void change_path() { stage_.link.conditions = second_path_; }

    // The flows are watched for one period after another, until they have settled.
    void run_and_check()
    {
        const Conditions& path = stage_.link.conditions;
        const u64 packet_time = packet_time_of(path);
        const u64 for_fairness =
            standard_.size() == 1 ? 0 : std::max(500 * ms, 150 * standard_.size() * packet_time);
        const u64 period = std::max({40 * longest_round_trip(path), 3000 * packet_time, for_fairness});
        flows_.run_for(period);
        for (const u64 deadline = stage_.world.now() + time_to_settle;;) {
            const bool is_last_chance = stage_.world.now() >= deadline;
            const Flows::Outcome outcome = flows_.run_for(period);
            if (stage_.verbose)
                describe(path, outcome);
            stage_.totals.packets += outcome.packets;
            stage_.totals.retransmitted += outcome.repeated;
            stage_.totals.digest = Random::scramble(stage_.totals.digest + outcome.packets);
            const char* promise = broken_promise(path, outcome);
            if (promise == nullptr)
                return;
            require(!is_last_chance, promise);
        }
    }

private:
    bool has_standard_flows() const { return std::count(standard_.begin(), standard_.end(), true) != 0; }

    void describe(const Conditions& path, const Flows::Outcome& outcome) const
    {
        std::printf("%zu flows%s; %.3f ms each way, spread %.3f ms, %.1f Mbit/s, %s queue of %llu, loss %g: "
                    "use %.2f, fairness %.2f, %llu packets, %llu repeated, %llu lost\n",
                    standard_.size(), has_standard_flows() ? ", some standard" : "", path.delay / 1e6,
                    path.spread / 1e6, path.bits_per_second / 1e6, path.shaper_is_local ? "local" : "distant",
                    path.queue_bytes / packet_bytes, path.loss, outcome.total() / flows_.line_rate(),
                    fairness(outcome), outcome.packets, outcome.repeated, outcome.lost);
    }

    // Jain's index, which is 1 for equal shares and 1/n if one of n flows has it all. Go-back-N gets less on
    // a lossy path, so each kind of flow is judged on its own.
    double fairness(const Flows::Outcome& outcome) const
    {
        double least = 1;
        for (const bool kind : {false, true}) {
            double count = 0;
            double sum = 0;
            double squares = 0;
            for (u32 i = 0; i < standard_.size(); i++) {
                const double rate = standard_[i] == kind ? outcome.rates[i] : 0;
                count += standard_[i] == kind ? 1 : 0;
                sum += rate;
                squares += rate * rate;
            }
            least = count != 0 ? std::min(least, sum * sum / (count * squares)) : least;
        }
        return least;
    }

    const char* broken_promise(const Conditions& path, const Flows::Outcome& outcome) const
    {
        const bool is_clean = path.loss == 0 && path.spread == 0;
        if (outcome.least() == 0)
            return "every flow makes progress";
        if (outcome.total() < flows_.line_rate() * (is_clean ? 0.2 : 0.01))
            return "the flows use the link";
        // Flows converge by the queue's delay. Where that is too short to tell, only their losses keep them
        // in bounds.
        const bool shows_queue = longest_round_trip(path) > 5 * path.delay / 2 + ms;
        if (fairness(outcome) < (is_clean && shows_queue ? 0.5 : 0.2))
            return "the flows share the link";

        // A reader cannot see that its responses wait in the peer's own queue, and sends probes.
        const bool is_read = opcode_ == RXE_WR_READ;
        const u64 needless = outcome.packets / (is_clean && !(is_read && path.shaper_is_local) ? 50 : 10);
        // A lost READ request counts as all the packets that it asked for, and a loss costs go-back-N a
        // window.
        const bool is_bounded = outcome.lost == 0 || (!is_read && !has_standard_flows());
        if (is_bounded && outcome.repeated > needless + 2 * outcome.lost)
            return "few packets are repeated without need";
        return nullptr;
    }

    Stage& stage_;
    Node source_{stage_.world, ipv4(1)};
    Node sink_{stage_.world, ipv4(2)};
    Flows flows_{stage_.link, source_, sink_};
    u32 opcode_;
    Conditions second_path_;
    std::vector<bool> standard_; // for each flow
};

} // namespace

void simulate_path(Stage& stage)
{
    PathRun run(stage);
    run.run_and_check();
    run.change_path();
    run.run_and_check();
}

} // namespace native::sim
