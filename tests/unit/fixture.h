// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The stages on which the unit tests play, and the words in which they say what should happen.
#pragma once

#include <algorithm>
#include <cerrno>
#include <utility>

#include <endian.h>
#include <gtest/gtest.h>

#include "support/endpoint.h"

namespace native {

// The next completion, however long it takes. The test ends if none comes.
Completion next(Cq& cq);
testing::AssertionResult succeeds(Cq& cq, u32 count = 1);
testing::AssertionResult fails(Cq& cq, rxe_wc_status status);
testing::AssertionResult fails(Cq& cq, rxe_wc_status status, rxe_reason reason);
// Nothing completes in that time.
testing::AssertionResult quiet(Cq& cq, u64 time = ms);
// Says where they first differ, where EXPECT_EQ would print both.
testing::AssertionResult same(const Bytes& actual, const Bytes& expected);
testing::AssertionResult failed_because(const Qp& qp, rxe_reason reason);

std::vector<u8> opcodes(const std::vector<Sent>& packets);
Link::Match with_psn(u8 opcode, u32 psn);

constexpr u32 first_psn = Settings{}.psn;

class TwoHosts : public testing::Test {
protected:
    explicit TwoHosts(Gid (*address)(u8) = ipv4) : left(world, address(1)), right(world, address(2)) {}

    World world;
    Link link{world};
    Node left;
    Node right;
};

// `a` on the left makes the requests, and `b` on the right answers.
class Connected : public TwoHosts {
protected:
    explicit Connected(const QpOptions& options = {}, Gid (*address)(u8) = ipv4);

    // Starts afresh, with an empty log.
    void reconnect(const Settings& settings = {});
    testing::AssertionResult does(const Request& request);
    // The request fails with `status` at `a` and for `reason` at `b`, which raises one event and
    // changes nothing in `memory`. Then it reconnects.
    testing::AssertionResult refuses(const Request& request, rxe_reason reason, const Memory& memory,
                                     rxe_wc_status status = RXE_WC_REMOTE_ACCESS);
    testing::AssertionResult refuses(const Request& request, rxe_reason reason,
                                     rxe_wc_status status = RXE_WC_REMOTE_ACCESS)
    {
        return refuses(request, reason, *b.buffer.memory, status);
    }
    // The request fails at `a` and nothing is sent. Then it reconnects.
    testing::AssertionResult rejects(const Request& request, rxe_wc_status status, rxe_reason reason);

    Endpoint a;
    Endpoint b;
};

// `a` is connected to the test itself, which makes each of the peer's packets by hand.
class Scripted : public TwoHosts {
protected:
    static constexpr u32 peer_qpn = 0x999;

    explicit Scripted(const QpOptions& options = {});

    void reconnect(const Settings& settings = {});
    Frame frame_of(Packet packet) const;
    // These return what `a` sends next.
    std::vector<Sent> answers();
    std::vector<Sent> deliver(const Frame& frame);
    std::vector<Sent> deliver(const Packet& packet) { return deliver(frame_of(packet)); }
    std::vector<Sent> post(const Request& request);

    testing::AssertionResult answered(const Packet& packet, u8 syndrome, u32 psn);
    testing::AssertionResult acknowledged(const Packet& packet);
    // It draws no answer, and `counter` rises by one.
    testing::AssertionResult drops(const Frame& frame, rxe_counter counter);
    // It draws an invalid-request NAK, and `a` fails for `reason`. Then it reconnects.
    testing::AssertionResult finds_invalid(const Packet& packet, rxe_reason reason);

    // A request for `a`'s buffer that asks for an answer.
    Packet rdma(u8 opcode, u32 psn, u32 offset, u32 length, Bytes payload = {}) const;

    Envelope envelope{.source = ipv4(9), .destination = ipv4(1)};
    Endpoint a;
    const rxe_segment remote{0x10000, 8, 0x4200};
};

} // namespace native
