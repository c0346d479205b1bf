// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// costs: what an operation costs as the objects around it multiply. Prints one JSON object.
//
//   costs handles N NEAR FAR   nanoseconds for a UD send, with N address handles in use
//   costs handle N NEAR FAR    the same, with one of them in use
//   costs regions N NEAR FAR   nanoseconds for a small WRITE, with N regions in use
//   costs idle N NEAR FAR      kernel memory and CPU time of 3 N connections that have gone quiet
#include "support/connection.h"
#include "support/kernel_use.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <stdexcept>

namespace {

using namespace verbs;

constexpr size_t message_size = 64;

// Runs `operation` for a spread of objects in turn, and prints the mean time of one.
template <typename Operation>
void report_mean_time(size_t objects, Operation operation)
{
    constexpr size_t warm_up = 100;
    constexpr size_t repeats = 2000;
    constexpr size_t stride = 7919;
    for (size_t i = 0; i < warm_up; ++i)
        operation(i % objects);
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i)
        operation(i * stride % objects);
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("{\"nanoseconds\": %.1f}\n", elapsed.count() / repeats);
}

template <bool AllInUse>
void measure_handles(size_t count, const Device& near, const Device& far)
{
    const Connection ends(near, far, {.type = IBV_QPT_UD});
    ibv_ah_attr route = near.route_to(far.gid());
    std::vector<Owned<ibv_ah>> handles;
    while (handles.size() < count)
        handles.push_back(own(ibv_create_ah(near.pd(), &route), "ibv_create_ah"));

    report_mean_time(AllInUse ? count : 1, [&](size_t handle) {
        ends.server.qp.post_receive({ends.server.memory.sge(0, grh_size + message_size)});
        ends.client.qp.post({.local = {ends.client.memory.sge(0, message_size)},
                             .ah = handles[handle].get(),
                             .destination = ends.server.qp.number()});
        require_success(ends.client.cq.wait());
        require_success(ends.server.cq.wait());
    });
}

void measure_regions(size_t count, const Device& near, const Device& far)
{
    const Connection ends(near, far);
    const Remote target = ends.server.memory.remote();
    std::vector<Owned<ibv_mr>> regions;
    while (regions.size() < count)
        regions.push_back(
            own(ibv_reg_mr(far.pd(), ends.server.memory.bytes().data(), message_size, full_access),
                "ibv_reg_mr"));

    report_mean_time(count, [&](size_t region) {
        ends.client.qp.post({.opcode = IBV_WR_RDMA_WRITE,
                             .local = {ends.client.memory.sge(0, message_size)},
                             .remote = {target.address, regions[region]->rkey}});
        require_success(ends.client.cq.wait());
    });
}

Owned<ibv_srq> small_srq(const Device& device)
{
    ibv_srq_init_attr wanted{.attr = {.max_wr = 1, .max_sge = 1}};
    return own(ibv_create_srq(device.pd(), &wanted), "ibv_create_srq");
}

// A ring's upkeep and the private copy of the send queue are found by difference, from QPs with one ring
// fewer and with twice the send slots.
void measure_idle(size_t count, const Device& near, const Device& far)
{
    const Connection shared(near, far);
    const Owned<ibv_srq> near_srq = small_srq(near);
    const Owned<ibv_srq> far_srq = small_srq(far);
    std::vector<QueuePair> qps;
    qps.reserve(6 * count);
    const auto bytes_per_qp = [&](uint32_t send_depth, bool with_srq) {
        const auto options = [&](const Owned<ibv_srq>& srq) {
            return QpOptions{
                .send_depth = send_depth, .receive_depth = 1, .srq = with_srq ? srq.get() : nullptr};
        };
        const double before = kernel_bytes();
        for (size_t made = 0; made < count / 2; ++made) {
            const QueuePair& client = qps.emplace_back(near, shared.client.cq, options(near_srq));
            const QueuePair& server = qps.emplace_back(far, shared.server.cq, options(far_srq));
            client.connect(server.address());
            server.connect(client.address());
            client.post({.opcode = IBV_WR_RDMA_WRITE,
                         .local = {shared.client.memory.sge(0, message_size)},
                         .remote = shared.server.memory.remote()});
            require_success(shared.client.cq.wait());
        }
        sleep(3); // until the QPs have come to rest
        return (kernel_bytes() - before) / static_cast<double>(count);
    };

    const double busy_before = busy_share();
    // There and back, because the kernel's tables cost less per QP as they fill.
    enum Kind { plain, one_ring, twice_the_slots };
    std::array<double, 3> bytes{};
    for (const Kind kind : {plain, one_ring, twice_the_slots, twice_the_slots, one_ring, plain})
        bytes[kind] += bytes_per_qp(kind == twice_the_slots ? 3 : 1, kind == one_ring) / 2;
    sleep(5); // until the last retransmission timer has lapsed
    std::printf("{\"whole\": %.0f, \"ring\": %.0f, \"send_copy\": %.0f, \"busy_share\": %.5f}\n",
                bytes[plain], bytes[plain] - bytes[one_ring], bytes[twice_the_slots] - bytes[plain],
                busy_share() - busy_before);
}

} // namespace

int main(int argc, char** argv)
{
    try {
        const std::vector<std::string> arguments(argv + 1, argv + argc);
        const std::string what = arguments.size() == 4 ? arguments[0] : "";
        const auto measure = what == "handles"   ? measure_handles<true>
                             : what == "handle"  ? measure_handles<false>
                             : what == "regions" ? measure_regions
                             : what == "idle"    ? measure_idle
                                                 : nullptr;
        if (measure == nullptr || std::stol(arguments[1]) < 1)
            throw std::invalid_argument("usage: costs handles|handle|regions|idle COUNT NEAR FAR");
        measure(std::stoul(arguments[1]), Device(arguments[2]), Device(arguments[3]));
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "costs: %s\n", error.what());
        return 1;
    }
}
