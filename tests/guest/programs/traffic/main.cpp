// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// traffic: moves data over reliable connections, checks it, and says how fast it went.
#include "programs/traffic/plan.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace traffic {
namespace {

constexpr const char* usage = R"(Usage: traffic [OPTION...]
Moves data over reliable connections and checks it. Exits with 1 on any failed request or wrong byte.

Where (by default both ends run in this process):
  --device NAME        this end's device (rxe0)
  --source WHICH       its GID: ipv4, ipv6, an address or an index (ipv4)
  --peer-device NAME   the responder's device (the same)
  --peer-source WHICH  the responder's GID (as --source)
  --listen             be only the responder, and wait for --connect on TCP port 18600
  --connect ADDRESS    be only the requester

What (sizes take K, M and G):
  --op LIST            operations to take in turn, from send, send-imm, write, write-imm,
                       read, fetch-add and compare-swap; or "all" (send)
  --size BYTES         of a message, up to 2G (64K)
  --count N            messages in all (64)
  --seconds N          run this long instead
  --qps N              connections (1)
  --depth N            messages in flight over all connections (16)
  --round N            pause to check memory every N messages (the depth, which checks every byte)
  --on-demand          page the memory on demand
  --linger             stay after a failed request, so that the queue pairs can be inspected
  --json               print the result as JSON

Path:
  --timeout N (18)  --retries N (7)  --rnr-retries N (7)  --mtu BYTES (the smaller port's)
  --traffic-class N (0)  --flow-label N (0)
)";

constexpr uint16_t control_port = 18600;

// In the order of Operation.
constexpr std::array<std::string_view, 7> operation_names{"send", "send-imm",  "write",       "write-imm",
                                                          "read", "fetch-add", "compare-swap"};

struct Options {
    std::string device = "rxe0";
    std::string source = "ipv4";
    std::string peer_device;
    std::string peer_source;
    std::string server;
    bool listen = false;
    bool json = false;
    bool help = false;
    Plan plan;
    Extent extent;
};

uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most)
{
    uint64_t value = 0;
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, value);
    const size_t unit = rest + 1 == end ? std::string_view("KMG").find(*rest) : std::string_view::npos;
    const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
    if (error != std::errc() || (rest != end && shift == 0) || value > most >> shift ||
        value << shift < least)
        throw std::invalid_argument('"' + text + "\" is not a number from " + std::to_string(least) + " to " +
                                    std::to_string(most));
    return value << shift;
}

void parse_operations(const std::string& list, Plan& plan)
{
    std::istringstream names(list == "all" ? "write,read,send,fetch-add,write-imm,compare-swap,send-imm"
                                           : list);
    plan.operation_count = 0;
    for (std::string name; std::getline(names, name, ',');) {
        const auto* found = std::find(operation_names.begin(), operation_names.end(), name);
        if (found == operation_names.end())
            throw std::invalid_argument("there is no operation called " + name);
        if (plan.operation_count == plan.operations.size())
            throw std::invalid_argument("--op takes at most 16 operations");
        plan.operations.at(plan.operation_count++) = static_cast<Operation>(found - operation_names.begin());
    }
    if (plan.operation_count == 0)
        throw std::invalid_argument("--op needs an operation");
}

ibv_mtu parse_mtu(const std::string& text)
{
    for (int mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; ++mtu) {
        if (text == std::to_string(128 << mtu))
            return static_cast<ibv_mtu>(mtu);
    }
    throw std::invalid_argument("--mtu takes 256, 512, 1024, 2048 or 4096");
}

bool set_path_option(verbs::PathOptions& path, const std::string& name, const std::string& value)
{
    if (name == "--timeout")
        path.timeout = parse_number(value, 0, 31);
    else if (name == "--retries")
        path.retries = parse_number(value, 0, 7);
    else if (name == "--rnr-retries")
        path.rnr_retries = parse_number(value, 0, 7);
    else if (name == "--mtu")
        path.mtu = parse_mtu(value);
    else if (name == "--traffic-class")
        path.traffic_class = parse_number(value, 0, 255);
    else if (name == "--flow-label")
        path.flow_label = parse_number(value, 0, 0xfffff);
    else
        return false;
    return true;
}

void set_option(Options& options, const std::string& name, const std::string& value)
{
    constexpr uint64_t many = std::numeric_limits<uint32_t>::max();
    if (name == "--device")
        options.device = value;
    else if (name == "--source")
        options.source = value;
    else if (name == "--peer-device")
        options.peer_device = value;
    else if (name == "--peer-source")
        options.peer_source = value;
    else if (name == "--connect")
        options.server = value;
    else if (name == "--op")
        parse_operations(value, options.plan);
    else if (name == "--size")
        options.plan.size = parse_number(value, 0, uint64_t{1} << 31);
    else if (name == "--count")
        options.extent.messages = parse_number(value, 1, many);
    else if (name == "--seconds")
        options.extent.seconds = static_cast<double>(parse_number(value, 1, many));
    else if (name == "--round")
        options.extent.round_length = parse_number(value, 1, many);
    else if (name == "--qps")
        options.plan.qps = parse_number(value, 1, 1 << 20);
    else if (name == "--depth")
        options.plan.depth = parse_number(value, 1, 1 << 16);
    else if (!set_path_option(options.plan.path, name, value))
        throw std::invalid_argument("there is no option " + name);
}

Options parse(const std::vector<std::string>& arguments)
{
    Options options;
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string& name = arguments[i];
        if (name == "--help")
            options.help = true;
        else if (name == "--listen")
            options.listen = true;
        else if (name == "--json")
            options.json = true;
        else if (name == "--linger")
            options.plan.linger = true;
        else if (name == "--on-demand")
            options.plan.on_demand = true;
        else if (++i < arguments.size())
            set_option(options, name, arguments[i]);
        else
            throw std::invalid_argument(name + " needs a value, or is not an option");
    }
    if (options.peer_device.empty())
        options.peer_device = options.device;
    if (options.peer_source.empty())
        options.peer_source = options.source;
    return options;
}

// Ends the process on a failure, because the other thread may be waiting for this one.
template <typename Work>
auto or_exit(const char* who, Work work)
{
    try {
        return work();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "traffic: %s: %s\n", who, error.what());
        std::_Exit(1);
    }
}

Result run_requester(const Options& options, const verbs::Control& control)
{
    return or_exit("requester", [&] {
        return request(verbs::Device(options.device, options.source), control, options.plan, options.extent);
    });
}

Result run_both_ends(const Options& options)
{
    const auto ends = verbs::Control::pair();
    const std::jthread responder([&] {
        or_exit("responder",
                [&] { respond(verbs::Device(options.peer_device, options.peer_source), ends.second); });
    });
    return run_requester(options, ends.first);
}

void report(const Result& result, bool json)
{
    const double mebibytes = static_cast<double>(result.bytes) / (1 << 20);
    if (json)
        std::printf("{\"messages\": %ju, \"bytes\": %ju, \"seconds\": %.9f}\n", uintmax_t{result.messages},
                    uintmax_t{result.bytes}, result.seconds);
    else
        std::printf("%ju messages, %.1f MiB in %.3f s: %.1f MiB/s, data verified\n",
                    uintmax_t{result.messages}, mebibytes, result.seconds, mebibytes / result.seconds);
}

void run(const Options& options)
{
    if (options.help)
        std::fputs(usage, stdout);
    else if (options.listen)
        respond(verbs::Device(options.device, options.source), verbs::Control::accept(control_port));
    else if (!options.server.empty())
        report(run_requester(options, verbs::Control::connect(options.server, control_port)), options.json);
    else
        report(run_both_ends(options), options.json);
}

} // namespace
} // namespace traffic

int main(int argc, char** argv)
{
    try {
        traffic::run(traffic::parse({argv + 1, argv + argc}));
        return 0;
    } catch (const std::invalid_argument& error) {
        std::fprintf(stderr, "traffic: %s (see --help)\n", error.what());
        return 2;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "traffic: %s\n", error.what());
        return 1;
    }
}
