// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The simulator's command line. Whatever ends a run early, the last line printed is its seed.
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>

#include <unistd.h>

#include "sim/simulation.h"

using namespace native;

namespace {

constexpr const char* usage = "usage: sim [--first SEED] [--count SEEDS]   run a range of seeds\n"
                              "       sim --replay SEED                    run one, and print every event\n";

// Made beforehand, as a signal handler cannot format.
std::array<char, 100> farewell;

void say_seed(int signal_number)
{
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, farewell.data(), std::strlen(farewell.data()));
    _exit(128 + signal_number);
}

bool parse_number(std::string_view text, u64& number)
{
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end();
}

sim::Totals run(u64 first, u64 count, bool verbose)
{
    sim::Totals totals;
    for (u64 seed = first; seed - first < count; seed++) {
        std::snprintf(farewell.data(), farewell.size(),
                      "seed %llu failed: scripts/native sim --replay %llu\n", seed, seed);
        sim::simulate(seed, totals, verbose);
    }
    return totals;
}

} // namespace

int main(int argc, char** argv)
{
    u64 first = 1;
    u64 count = 100'000;
    bool replay = false;
    for (int i = 1; i < argc; i += 2) {
        const std::string_view option = argv[i];
        replay |= option == "--replay";
        const bool known = option == "--first" || option == "--count" || option == "--replay";
        if (!known || i + 1 == argc || !parse_number(argv[i + 1], option == "--count" ? count : first)) {
            std::fputs(usage, stderr);
            return 2;
        }
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    if (replay) {
        count = 1;
    } else {
        for (const int signal_number : {SIGABRT, SIGILL, SIGSEGV, SIGTRAP, SIGINT, SIGTERM})
            std::signal(signal_number, say_seed);
        const u64 sample = std::min<u64>(count, 20);
        require(run(first, sample, false).digest == run(first, sample, false).digest,
                "a seed replays exactly");
    }
    const sim::Totals totals = run(first, count, replay);
    std::printf(
        "%llu seeds from %llu passed: %llu requests succeeded, %llu were refused and %llu interrupted;\n"
        "%llu packets, %llu of them retransmitted; %llu page faults; digest %016llx\n",
        count, first, totals.succeeded, totals.refused, totals.interrupted, totals.packets,
        totals.retransmitted, totals.page_faults, totals.digest);
    require(count < 100 || (totals.succeeded != 0 && totals.refused != 0 && totals.retransmitted != 0),
            "the seeds did some work");
    return 0;
}
