// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One feature between two hosts, which may run different drivers. Both ends verify what they get.
//
//   feature_interop uc|ud|window|flush DEVICE ipv4|ipv6 [RESPONDER]
//
// The responder is the end without the last argument.
#include "features/operations.h"
#include "support/control.h"

#include <iostream>
#include <map>

namespace verbs {
namespace {

constexpr uint16_t tcp_port = 18600;
constexpr size_t length = 7001;
constexpr uint64_t rounds = 10;

void require(bool condition, const char* what)
{
    if (!condition)
        throw std::runtime_error(std::string("expected ") + what);
}

struct Side {
    // Returns what the other end passed, once both have called it.
    template <typename T>
    [[nodiscard]] T exchange(const T& mine) const
    {
        control.send(mine);
        return control.receive<T>();
    }

    void meet() const { require(exchange(true), "the other end"); }

    void connect(const Endpoint& endpoint, unsigned access = remote_access) const
    {
        endpoint.qp.connect(exchange(endpoint.qp.address()), {.access = access, .timeout = 20});
        meet();
    }

    Device device;
    Control control;
    bool requester;
};

void unreliable_connection(const Side& side)
{
    const Endpoint end{side.device, {.type = IBV_QPT_UC}};
    side.connect(end);
    const Remote place = side.exchange(end.memory.remote());
    for (uint64_t round = 0; round < rounds; ++round) {
        if (!side.requester)
            end.qp.post_receive({end.memory.sge(0, length)});
        side.meet();
        if (side.requester) {
            fill(end.memory.bytes(0, length), round);
            const ibv_wr_opcode opcode = round % 2 == 0 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM;
            require(transfer(end, opcode, place, length) == IBV_WC_SUCCESS, "the message to leave");
        } else {
            require_success(end.cq.wait());
            require(holds(end.memory.bytes(0, length), round), "the message intact");
        }
    }
}

void datagrams(const Side& side)
{
    const DatagramPeer end{side.device};
    const QpAddress peer = side.exchange(end.qp.address());
    const auto handle = new_handle(side.device, peer.gid);
    for (uint64_t round = 0; round < rounds; ++round) {
        if (side.requester)
            require(end.send(handle.get(), peer.number, round) == IBV_WC_SUCCESS, "the datagram to leave");
        else
            require(end.receives(round), "the datagram intact");
        side.meet();
    }
}

void use_window(const Side& side, const Endpoint& end, ibv_mw_type type)
{
    const Remote place = side.exchange(Remote{});
    fill(end.memory.bytes(0, length), type);
    require(transfer(end, IBV_WR_RDMA_WRITE, place, length) == IBV_WC_SUCCESS, "a WRITE through the window");
    fill(end.memory.bytes(0, length), 0);
    require(transfer(end, IBV_WR_RDMA_READ, place, length) == IBV_WC_SUCCESS, "a READ through the window");
    require(holds(end.memory.bytes(0, length), type), "the READ to return what was written");
    if (type == IBV_MW_TYPE_2) {
        require(end.execute({.opcode = IBV_WR_SEND_WITH_INV, .immediate = place.key}) == IBV_WC_SUCCESS,
                "the SEND with invalidate to succeed");
        side.meet();
        fill(end.memory.bytes(0, length), 0);
        require(transfer(end, IBV_WR_RDMA_WRITE, place, length) == IBV_WC_REM_ACCESS_ERR, "a closed window");
    }
    side.meet();
}

void lend_window(const Side& side, const Endpoint& end, ibv_mw_type type)
{
    const Region region{side.device.pd(), page + length, bindable};
    const auto window = new_window(side.device.pd(), type);
    require(bind(end, window.get(), part_of(region, page, length)) == IBV_WC_SUCCESS, "the bind to succeed");
    if (type == IBV_MW_TYPE_2)
        end.qp.post_receive({});
    std::ignore = side.exchange(Remote{region.remote(page).address, window->rkey});
    if (type == IBV_MW_TYPE_2) {
        require(end.cq.wait().invalidated_rkey == window->rkey, "the invalidated key in the completion");
        side.meet();
    }
    side.meet();
    require(is_zero(region.bytes(0, page)) && holds(region.bytes(page, length), type),
            "only the first WRITE");
}

void windows(const Side& side)
{
    const Endpoint end{side.device};
    side.connect(end);
    for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2})
        (side.requester ? use_window : lend_window)(side, end, type);
}

void flush_and_commit(const Side& side)
{
    const Endpoint end{side.device, flushing};
    const Region log{side.device.pd(), page + length, full_access | IBV_ACCESS_FLUSH_GLOBAL};
    side.connect(end, remote_access | IBV_ACCESS_FLUSH_GLOBAL);
    const Remote head = side.exchange(log.remote());
    const Remote body{head.address + page, head.key};
    if (side.requester) { // before the peer has shown which driver it runs
        post_flush(end.qp, body, length, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
        require_success(end.cq.wait());
    }
    for (uint64_t record = 1; record <= rounds; ++record) {
        if (side.requester) {
            fill(end.memory.bytes(0, length), record);
            require(transfer(end, IBV_WR_RDMA_WRITE, body, length) == IBV_WC_SUCCESS, "the WRITE to succeed");
            post_flush(end.qp, body, length, IBV_FLUSH_GLOBAL,
                       record % 2 == 0 ? IBV_FLUSH_RANGE : IBV_FLUSH_MR);
            require_success(end.cq.wait());
            post_atomic_write(end.qp, head, record);
            require_success(end.cq.wait());
        }
        side.meet();
        if (!side.requester)
            require(log.word(0) == record && holds(log.bytes(page, length), record), "the committed record");
        side.meet();
    }
}

void run(const std::vector<std::string>& words)
{
    const std::map<std::string, void (*)(const Side&)> features{
        {"uc", unreliable_connection}, {"ud", datagrams}, {"window", windows}, {"flush", flush_and_commit}};
    if (words.size() < 3 || words.size() > 4 || !features.contains(words[0]))
        throw std::runtime_error("usage: feature_interop uc|ud|window|flush DEVICE ipv4|ipv6 [RESPONDER]");

    const bool requester = words.size() == 4;
    const Side side{Device{words[1], words[2]},
                    requester ? Control::connect(words[3], tcp_port) : Control::accept(tcp_port), requester};
    features.at(words[0])(side);
    side.meet();
}

} // namespace
} // namespace verbs

int main(int argc, char** argv)
{
    try {
        verbs::run({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
