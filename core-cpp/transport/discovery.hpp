// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Finds out whether the peer is one of ours, and whether the path carries the offloaded form of packets.
//
// It does no I/O and reads no clock. It also has no timer: it tries again when the QP runs anyway, so an idle
// connection falls silent within seconds. docs/wire.md specifies the exchange.
#pragma once

#include "wire/hello.hpp"

namespace rxe {

class Discovery {
public:
    void reset() { *this = {}; }

    bool knows_peer() const { return knows_peer_; }
    bool peer_has(Feature feature) const { return (peer_features_ & static_cast<u16>(feature)) != 0; }
    bool offloads() const { return offload_ == Offload::confirmed; }

    bool has_work(Time now) const { return owed_ != 0 || now >= next_try_at_; }
    // The next HELLO to send. probe_last stands for both packets of a probe.
    std::optional<Hello::Kind> next_to_send(Time now);

    void on_hello(const Hello& hello, Time now);
    // The peer has stopped answering, perhaps because the path has begun to drop the offloaded form.
    void on_silence(Time now);

private:
    enum class Offload : u8 { off, probing, confirmed };

    void owe(Hello::Kind kind) { owed_ |= 1U << static_cast<u8>(kind); }
    void try_again(Time now);
    void stop_offloading(Time now);

    Time next_try_at_ = 0;
    u16 peer_features_ = 0;
    u8 tries_ = 0; // offers until the peer is known, and probes from then on
    u8 owed_ = 0;  // a bit for each kind
    Offload offload_ = Offload::off;
    bool knows_peer_ = false;
};

} // namespace rxe
