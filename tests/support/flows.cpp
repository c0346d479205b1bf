// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "flows.h"

#include <algorithm>
#include <numeric>

namespace native {
namespace {

constexpr u32 depth = 256;
constexpr u32 longest_message = mib;

Request request_of(const Endpoint& requesting, const Endpoint& responding, const FlowOptions& options)
{
    const rxe_segment local = requesting.at(0, options.message_bytes);
    const rxe_segment remote = responding.at(0, options.message_bytes);
    if (options.opcode == RXE_WR_SEND)
        return wr::send(local);
    return options.opcode == RXE_WR_READ ? wr::read(local, remote) : wr::write(local, remote);
}

} // namespace

double Flows::Outcome::total() const
{
    return std::accumulate(rates.begin(), rates.end(), 0.0);
}

double Flows::Outcome::least() const
{
    return *std::min_element(rates.begin(), rates.end());
}

Flows::Flow::Flow(const Endpoint& requesting, const Endpoint& responding, const FlowOptions& chosen)
    : options(chosen), request(request_of(requesting, responding, chosen)),
      remote(responding.at(0, chosen.message_bytes)), cq(requesting.node, depth),
      receive_cq(responding.node, depth), requester(requesting.pd, cq, {.entries = depth}),
      responder(responding.pd, receive_cq, {.entries = depth})
{
}

void Flows::Flow::top_up()
{
    for (const Completion& completion : cq.drain()) {
        if (completion.status != RXE_WC_SUCCESS)
            fail(std::string("no request of a flow fails: ") +
                 rxe_engine_reason_name(static_cast<rxe_reason>(completion.reason)));
        outstanding--;
    }
    receive_cq.drain();
    if (outstanding == depth)
        return;
    for (; outstanding < depth; outstanding++) {
        if (options.opcode == RXE_WR_SEND)
            responder.receive(remote);
        check(requester.publish(request));
    }
    check(requester.ring_doorbell());
}

Flows::Flows(Link& link, Node& source, Node& sink)
    : link_(link), source_(source, {}, longest_message), sink_(sink, {}, longest_message)
{
    link.recording = false;
}

void Flows::add(const FlowOptions& options)
{
    const bool reads = options.opcode == RXE_WR_READ;
    const Flow& flow = flows_.emplace_back(reads ? sink_ : source_, reads ? source_ : sink_, options);
    if (options.standard)
        link_.standard_qps.insert({flow.requester.number(), flow.responder.number()});
    connect(flow.requester, flow.responder, options.settings);
}

u64 Flows::repeated() const
{
    return source_.node.count(RXE_COUNT_retransmitted_pkts) + sink_.node.count(RXE_COUNT_retransmitted_pkts);
}

Flows::Outcome Flows::run_for(u64 time)
{
    World& world = World::current();
    std::vector<u32> positions;
    positions.reserve(flows_.size());
    for (const Flow& flow : flows_)
        positions.push_back(flow.position());
    const u64 repeated_before = repeated();
    const u64 lost_before = link_.losses;

    for (const u64 end = world.now() + time; world.now() < end; world.run_for(std::min(ms, time / 16)))
        for (Flow& flow : flows_)
            flow.top_up();

    Outcome outcome{
        .rates = {}, .repeated = repeated() - repeated_before, .lost = link_.losses - lost_before};
    for (u32 i = 0; i < flows_.size(); i++) {
        const u32 packets = (flows_[i].position() - positions[i]) & psn_mask;
        outcome.packets += packets;
        outcome.rates.push_back(packets * static_cast<double>(second) / static_cast<double>(time));
    }
    return outcome;
}

double Flows::line_rate() const
{
    constexpr u32 headers = 28 + 12 + 4; // IPv4 and UDP, the BTH, and the ICRC
    return static_cast<double>(link_.conditions.bits_per_second) / 8 / (Settings{}.mtu + headers);
}

} // namespace native
