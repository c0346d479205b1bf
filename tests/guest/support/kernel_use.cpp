// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "support/kernel_use.h"

#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <string>

namespace verbs {
namespace {

// The first number on the line of `file` that starts with `label`.
double read_field(const char* file, const std::string& label)
{
    std::ifstream lines(file);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(label))
            return std::stod(line.substr(label.size()));
    }
    throw std::runtime_error(std::string(file) + " has no " + label);
}

} // namespace

double kernel_and_ring_bytes()
{
    // Free pages that wait on a CPU's own list are not in MemFree.
    double cached_pages = 0;
    std::ifstream zones("/proc/zoneinfo");
    for (std::string word; zones >> word;) {
        if (word == "count:" && zones >> word)
            cached_pages += std::stod(word);
    }
    const auto kibibytes = [](const char* label) { return read_field("/proc/meminfo", label); };
    return 1024 * (kibibytes("MemTotal:") - kibibytes("MemFree:") - kibibytes("AnonPages:") -
                   kibibytes("Cached:") - kibibytes("Buffers:")) -
           cached_pages * getpagesize();
}

double kernel_bytes()
{
    double ring_bytes = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find("/dev/infiniband/") != std::string::npos)
            ring_bytes += static_cast<double>(std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
                                              std::stoull(line, nullptr, 16));
    }
    return kernel_and_ring_bytes() - ring_bytes;
}

double busy_share(unsigned seconds)
{
    const auto sample = [] {
        std::pair<double, double> up_and_idle;
        std::ifstream("/proc/uptime") >> up_and_idle.first >> up_and_idle.second;
        return up_and_idle;
    };
    const auto before = sample();
    sleep(seconds);
    const auto after = sample();
    const auto cpus = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
    return 1 - (after.second - before.second) / (after.first - before.first) / cpus;
}

} // namespace verbs
