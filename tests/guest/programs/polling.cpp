// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// polling: what a program that polls gets from one device, beside what it would use instead. One thread
// drives both ends, so nothing spins idly. Prints one JSON object.
//
//   polling latency|write|read|send DEVICE
//   polling tcp|memcpy
#include "support/connection.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <stdexcept>
#include <system_error>

namespace {

using namespace verbs;

constexpr size_t small = 64;
constexpr size_t large = size_t{1} << 20;

// A tenth as many come first, and are not timed.
template <typename Operation>
void report_mean_time(size_t repeats, const Operation& operation)
{
    for (size_t i = 0; i < repeats / 10; ++i)
        operation();
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i)
        operation();
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("{\"nanoseconds\": %.1f}\n", elapsed.count() / static_cast<double>(repeats));
}

void poll_for_success(const CompletionQueue& cq)
{
    ibv_wc completion;
    while (ibv_poll_cq(cq.get(), 1, &completion) == 0)
        ;
    require_success(completion);
}

int checked(ssize_t result, const char* call)
{
    if (result < 0)
        throw std::system_error(errno, std::generic_category(), call);
    return static_cast<int>(result);
}

// The work requests are made once, so that only the driver is timed.
void measure_verbs(const Device& device, ibv_wr_opcode opcode, size_t size, size_t repeats)
{
    const Connection ends(device, device, {.inline_bytes = small});
    const Region near(device.pd(), size);
    const Region far(device.pd(), size);
    ibv_sge local = near.sge(0, size);
    ibv_sge remote = far.sge(0, size);
    ibv_recv_wr receive{.sg_list = &remote, .num_sge = 1};
    ibv_send_wr request{.sg_list = &local, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    request.send_flags |= size <= small ? IBV_SEND_INLINE : 0;
    request.wr.rdma = {far.remote().address, far.remote().key};
    std::ranges::fill((opcode == IBV_WR_RDMA_READ ? far : near).bytes(), 0x5a);

    report_mean_time(repeats, [&] {
        ibv_recv_wr* bad_receive = nullptr;
        ibv_send_wr* bad_request = nullptr;
        if ((opcode == IBV_WR_SEND && ibv_post_recv(ends.server.qp.get(), &receive, &bad_receive) != 0) ||
            ibv_post_send(ends.client.qp.get(), &request, &bad_request) != 0)
            throw std::runtime_error("a request was refused");
        if (opcode == IBV_WR_SEND)
            poll_for_success(ends.server.cq);
        poll_for_success(ends.client.cq);
    });
    if (!std::ranges::equal(near.bytes(), far.bytes()))
        throw std::runtime_error("the data differs");
}

void measure_tcp()
{
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* name = reinterpret_cast<sockaddr*>(&address);
    socklen_t length = sizeof address;
    const int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(bind(listener, name, length), "bind");
    checked(listen(listener, 1), "listen");
    checked(getsockname(listener, name, &length), "getsockname");
    int sender = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(connect(sender, name, length), "connect");
    int receiver = checked(accept(listener, nullptr, nullptr), "accept");
    const int on = 1;
    for (const int end : {sender, receiver})
        checked(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");

    // The ends take turns, so that each message carries the ACK for the last.
    std::array<char, small> message{};
    report_mean_time(2000, [&] {
        checked(send(sender, message.data(), small, MSG_DONTWAIT), "send");
        while (recv(receiver, message.data(), small, MSG_DONTWAIT) < 0)
            checked(errno == EAGAIN ? 0 : -1, "recv");
        std::swap(sender, receiver);
    });
}

void measure_memcpy()
{
    const std::vector<char> from(large, 1);
    std::vector<char> to(large);
    report_mean_time(50, [&] {
        std::memcpy(to.data(), from.data(), large);
        asm volatile("" : : "r"(to.data()) : "memory"); // or the copy would be optimised away
    });
}

} // namespace

int main(int argc, char** argv)
{
    const std::map<std::string, ibv_wr_opcode> opcodes{
        {"write", IBV_WR_RDMA_WRITE}, {"read", IBV_WR_RDMA_READ}, {"send", IBV_WR_SEND}};
    try {
        const std::string what = argc > 1 ? argv[1] : "";
        if (what == "tcp")
            measure_tcp();
        else if (what == "memcpy")
            measure_memcpy();
        else if (argc == 3 && what == "latency")
            measure_verbs(Device(argv[2]), IBV_WR_SEND, small, 2000);
        else if (argc == 3 && opcodes.contains(what))
            measure_verbs(Device(argv[2]), opcodes.at(what), large, 50);
        else
            throw std::invalid_argument(
                "usage: polling latency|write|read|send DEVICE, or polling tcp|memcpy");
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "polling: %s\n", error.what());
        return 1;
    }
}
