// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// lifetime: users of the connection manager, for the tests of what is left behind.
//
//   lifetime serve ADDRESS ROUNDS     accepts connections one after another, and checks what each wrote
//   lifetime connect ADDRESS ROUNDS   connects, registers, writes and disconnects, again and again
//   lifetime hold ADDRESS DEVICE      holds a listener, a queue pair and a region until the device goes
#include "support/connection.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <cstring>
#include <iostream>
#include <stdexcept>

namespace {

using namespace verbs;

using Id = std::unique_ptr<rdma_cm_id, decltype(&rdma_destroy_ep)>;

constexpr size_t length = 5000;
constexpr uint32_t posted_receives = 1000;

Id make_endpoint(const std::string& address, int flags)
{
    const rdma_addrinfo hints{.ai_flags = flags | RAI_NUMERICHOST, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* found = nullptr;
    check(rdma_getaddrinfo(address.c_str(), "7471", &hints, &found), "rdma_getaddrinfo");
    const std::unique_ptr<rdma_addrinfo, decltype(&rdma_freeaddrinfo)> info(found, rdma_freeaddrinfo);

    ibv_qp_init_attr sizes{.cap = {.max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1}};
    rdma_cm_id* id = nullptr;
    check(rdma_create_ep(&id, info.get(), nullptr, &sizes), "rdma_create_ep");
    return {id, rdma_destroy_ep};
}

Id make_listener(const std::string& address)
{
    Id listener = make_endpoint(address, RAI_PASSIVE);
    check(rdma_listen(listener.get(), 4), "rdma_listen");
    return listener;
}

void await(int (*get_completion)(rdma_cm_id*, ibv_wc*), const Id& id)
{
    ibv_wc completion{};
    check(get_completion(id.get(), &completion) == 1 ? 0 : -1, "waiting for a completion");
    require_success(completion);
}

void serve(const std::string& address, uint64_t rounds)
{
    const Id listener = make_listener(address);
    for (uint64_t round = 0; round < rounds; ++round) {
        rdma_cm_id* requested = nullptr;
        check(rdma_get_request(listener.get(), &requested), "rdma_get_request");
        const Id id(requested, rdma_destroy_ep);
        const Region memory(id->pd, length);
        const Remote target = memory.remote();
        check(rdma_post_recvv(id.get(), nullptr, nullptr, 0), "rdma_post_recvv");
        rdma_conn_param reply{.private_data = &target, .private_data_len = sizeof target};
        check(rdma_accept(id.get(), &reply), "rdma_accept");

        await(rdma_get_recv_comp, id);
        if (!holds(memory.bytes(), round))
            throw std::runtime_error("the data of round " + std::to_string(round) + " arrived damaged");
        // The client disconnects first. That can overtake its RTU, and rdma_accept has then taken the event.
        if (id->event->event == RDMA_CM_EVENT_DISCONNECTED)
            continue;
        rdma_cm_event* farewell = nullptr;
        check(rdma_get_cm_event(id->channel, &farewell), "rdma_get_cm_event");
        rdma_ack_cm_event(farewell);
    }
}

void connect(const std::string& address, uint64_t rounds)
{
    for (uint64_t round = 0; round < rounds; ++round) {
        const Id id = make_endpoint(address, 0);
        check(rdma_connect(id.get(), nullptr), "rdma_connect");
        Remote target{};
        std::memcpy(&target, id->event->param.conn.private_data, sizeof target);

        const Region memory(id->pd, length);
        fill(memory.bytes(), round);
        ibv_sge source = memory.sge(0, length);
        check(rdma_post_writev(id.get(), nullptr, &source, 1, 0, target.address, target.key),
              "rdma_post_writev");
        check(rdma_post_sendv(id.get(), nullptr, nullptr, 0, IBV_SEND_SIGNALED), "rdma_post_sendv");
        await(rdma_get_send_comp, id);
        check(rdma_disconnect(id.get()), "rdma_disconnect");
    }
}

void hold(const std::string& address, const std::string& name)
{
    const Id listener = make_listener(address);
    const Device device(name, address);
    const Connection held(device, device);
    const Connection receiving(device, device, {.receive_depth = posted_receives});
    for (uint32_t n = 0; n < posted_receives; ++n)
        receiving.server.qp.post_receive({});
    std::cout << "holding" << std::endl;

    auto event = device.next_event();
    while (event && event->event_type != IBV_EVENT_DEVICE_FATAL)
        event = device.next_event();
    if (!event)
        throw std::runtime_error("no fatal event came");
    // The event comes a moment before the handles die. The mapped rings must stay safe to touch.
    const auto deadline = std::chrono::steady_clock::now() + patience;
    ibv_port_attr attributes{};
    while (ibv_query_port(device.context(), port, &attributes) == 0) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("the handles outlived their device");
    }
    if (held.client.qp.try_post({}) == 0)
        throw std::runtime_error("a send was accepted without a device");
    std::cout << "fatal event, then errors" << std::endl;
    uint32_t flushed = 0;
    while (flushed < posted_receives && std::chrono::steady_clock::now() < deadline) {
        const std::optional<ibv_wc> completion = receiving.server.cq.poll();
        flushed += completion && completion->status == IBV_WC_WR_FLUSH_ERR ? 1 : 0;
    }
    std::cout << flushed << " receives flushed" << std::endl;

    rdma_cm_event* removal = nullptr;
    check(rdma_get_cm_event(listener->channel, &removal), "rdma_get_cm_event");
    std::cout << rdma_event_str(removal->event) << std::endl;
    rdma_ack_cm_event(removal);
}

} // namespace

int main(int argc, char** argv)
{
    try {
        const std::vector<std::string> arguments(argv + 1, argv + argc);
        const std::string role = arguments.size() == 3 ? arguments[0] : "";
        if (role == "serve")
            serve(arguments[1], std::stoull(arguments[2]));
        else if (role == "connect")
            connect(arguments[1], std::stoull(arguments[2]));
        else if (role == "hold")
            hold(arguments[1], arguments[2]);
        else
            throw std::invalid_argument(
                "usage: lifetime serve|connect ADDRESS ROUNDS, or hold ADDRESS DEVICE");
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "lifetime: " << error.what() << '\n';
        return 1;
    }
}
