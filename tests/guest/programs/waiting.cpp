// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// waiting: what a crowd of waiting QPs costs everyone else. Prints one JSON object.
//
//   waiting rnr N NEAR FAR      the busy share of the CPUs, while N senders find no receive
//   waiting failed N NEAR FAR   the same, with N idle QPs in the error state
//   waiting faults N NEAR FAR   seconds for another process's page fault, while N QPs wait for theirs
//   waiting local N NEAR FAR    the most kernel memory that N long SENDs, started together, add
//   waiting local-uc N NEAR FAR the same for UC, whose packets are always queued
#include "support/connection.h"
#include "support/held_pages.h"
#include "support/kernel_use.h"

#include <sys/wait.h>

#include <cstdio>
#include <deque>
#include <map>
#include <stdexcept>

namespace {

using namespace verbs;
using Clock = std::chrono::steady_clock;

constexpr size_t page = 4096;

constexpr QpOptions smallest(ibv_qp_type type)
{
    return {.type = type, .send_depth = 1, .receive_depth = 1};
}

struct Crowd {
    Crowd(const std::string& near_name, const std::string& far_name, size_t size)
        : near(near_name), far(far_name), count(size)
    {
    }

    void connect(const PathOptions& path, ibv_qp_type type = IBV_QPT_RC)
    {
        while (senders.size() < count) {
            const QueuePair& sender = senders.emplace_back(near, near_cq, smallest(type));
            const QueuePair& receiver = receivers.emplace_back(far, far_cq, smallest(type));
            sender.connect(receiver.address(), path);
            receiver.connect(sender.address(), path);
        }
    }

    // Returns how many sends had completed. Throws if one failed.
    [[nodiscard]] size_t reap() const
    {
        size_t done = 0;
        for (; const std::optional<ibv_wc> completion = near_cq.poll(); ++done)
            require_success(*completion);
        return done;
    }

    Device near;
    Device far;
    size_t count;
    CompletionQueue near_cq{near, static_cast<int>(count)};
    CompletionQueue far_cq{far, static_cast<int>(count)};
    std::deque<QueuePair> senders;
    std::deque<QueuePair> receivers;
};

void measure_rnr(Crowd& crowd)
{
    crowd.connect({.timeout = 14});
    for (const QueuePair& sender : crowd.senders)
        sender.post({});
    const double at_first = busy_share(5);
    std::printf("{\"at_first\": %.4f, \"later\": %.4f}\n", at_first, busy_share(5));
    for (const QueuePair& receiver : crowd.receivers)
        receiver.post_receive({});
    for (size_t done = 0; done < crowd.count; ++done)
        require_success(crowd.near_cq.wait());
}

void measure_failed(Crowd& crowd)
{
    while (crowd.senders.size() < crowd.count) {
        const QueuePair& qp = crowd.senders.emplace_back(crowd.near, crowd.near_cq, smallest(IBV_QPT_RC));
        qp.to_init();
        qp.move_to(IBV_QPS_ERR);
    }
    sleep(120);
    std::printf("{\"later\": %.4f}\n", busy_share(60));
}

double time_a_page_fault(const char* near_name, const char* far_name)
{
    const Device near(near_name);
    const Device far(far_name);
    const Connection ends(near, far);
    const Region absent(far.pd(), page, full_access | IBV_ACCESS_ON_DEMAND);
    const auto start = Clock::now();
    ends.client.qp.post(
        {.opcode = IBV_WR_RDMA_WRITE, .local = {ends.client.memory.sge(0, 8)}, .remote = absent.remote()});
    require_success(ends.client.cq.wait());
    return std::chrono::duration<double>(Clock::now() - start).count();
}

void measure_faults(Crowd& crowd)
{
    crowd.connect({.timeout = 14});
    const Region source(crowd.near.pd(), page);
    const Region sink(crowd.far.pd(), crowd.count * page, full_access | IBV_ACCESS_ON_DEMAND);
    {
        const HeldPages held(sink.bytes());
        const uint64_t goal = crowd.far.counter("page_faults") + crowd.count;
        for (size_t n = 0; n < crowd.count; ++n)
            crowd.senders[n].post(
                {.opcode = IBV_WR_RDMA_WRITE, .local = {source.sge(0, 8)}, .remote = sink.remote(n * page)});
        while (crowd.far.counter("page_faults") < goal && crowd.reap() == 0)
            usleep(10'000);
        sleep(2);

        const pid_t other = fork();
        if (other == 0) {
            const double seconds = time_a_page_fault(ibv_get_device_name(crowd.near.context()->device),
                                                     ibv_get_device_name(crowd.far.context()->device));
            std::printf("{\"seconds\": %.6f}\n", seconds);
            std::fflush(stdout);
            _exit(0);
        }
        int status = 0;
        if (waitpid(other, &status, 0) != other || status != 0)
            throw std::runtime_error("the other process's page fault was not served");
    }
    for (size_t done = 0; done < crowd.count; ++done)
        require_success(crowd.near_cq.wait());
}

// It stops once the senders' windows have had time to grow.
template <ibv_qp_type type>
void measure_local(Crowd& crowd)
{
    constexpr size_t size = size_t{4} << 20;
    constexpr size_t share = size_t{2} << 20;
    crowd.connect({.timeout = 14, .rnr_timer = 28}, type);
    const Region source(crowd.near.pd(), size);
    const Region sink(crowd.far.pd(), size);
    const double before = kernel_and_ring_bytes();
    const auto post_receives = [&] {
        for (const QueuePair& receiver : crowd.receivers)
            receiver.post_receive({sink.sge(0, size)});
    };
    // Receives need no system call, so posting them last lets all RC sends start together. UC would not wait.
    if (type == IBV_QPT_UC)
        post_receives();
    for (const QueuePair& sender : crowd.senders)
        sender.post({.local = {source.sge(0, size)}});
    if (type == IBV_QPT_RC)
        post_receives();

    const uint64_t goal = crowd.far.counter("rcvd_bytes") + crowd.count * share;
    double most = before;
    size_t done = 0;
    do {
        most = std::max(most, kernel_and_ring_bytes());
        done += crowd.reap();
        usleep(10'000);
    } while (done < crowd.count && crowd.far.counter("rcvd_bytes") < goal);
    std::printf("{\"bytes\": %.0f}\n", most - before);
    for (const QueuePair& sender : crowd.senders)
        sender.move_to(IBV_QPS_RESET);
}

} // namespace

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)(Crowd&)> cases{{"rnr", measure_rnr},
                                                        {"failed", measure_failed},
                                                        {"faults", measure_faults},
                                                        {"local", measure_local<IBV_QPT_RC>},
                                                        {"local-uc", measure_local<IBV_QPT_UC>}};
    try {
        const std::vector<std::string> arguments(argv + 1, argv + argc);
        if (arguments.size() != 4 || !cases.contains(arguments[0]) || std::stol(arguments[1]) < 1)
            throw std::invalid_argument("usage: waiting rnr|failed|faults|local|local-uc COUNT NEAR FAR");
        Crowd crowd(arguments[2], arguments[3], std::stoul(arguments[1]));
        cases.at(arguments[0])(crowd);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "waiting: %s\n", error.what());
        return 1;
    }
}
