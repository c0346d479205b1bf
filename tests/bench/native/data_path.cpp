// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The engine's transmit and receive paths at 4 KiB packets, against the least that they could cost: its own
// copy and CRC routines over the same bytes, and nothing else.
#include "base/simd.hpp"
#include "bench/native/compare.h"
#include "bench/native/wire.h"
#include "support/cpu.h"
#include "wire/crc.hpp"

namespace native::bench {
namespace {

constexpr u32 packet_bytes = 4096;
constexpr u32 message_bytes = RXE_MAX_BURST * packet_bytes;
constexpr double share_of_bare = 0.6;

// One burst's worth of SEND or WRITE, from one node to another, step by step.
class Transfer {
public:
    explicit Transfer(u32 opcode) : request_(wr::write(a_.buffer.all(), b_.buffer.all()))
    {
        request_.work.opcode = opcode;
        connect(a_.qp, b_.qp, {.mtu = packet_bytes});
        for (u32 round = 0; round < 8; round++) { // the congestion window opens
            transmit();
            finish();
        }
    }

    void transmit() { a_.qp.post(request_); }
    void collect()
    {
        post_receive();
        in_flight_ = wire_.collect();
        require(in_flight_.size() == RXE_MAX_BURST, "a message leaves as one burst");
    }
    void receive() const { right_.receive(in_flight_); }
    void finish()
    {
        post_receive();
        for (u32 trips = 0; a_.cq.ring.waiting() == 0; trips++) {
            require(trips < 8, "a message completes");
            if (in_flight_.empty())
                wire_.pump(right_);
            wire_.pump(left_);
        }
        in_flight_ = {};
        require(a_.cq.poll()->status == RXE_WC_SUCCESS, "a benchmark's requests succeed");
        b_.cq.poll();
    }

    void bare_transmit()
    {
        const InContext context(Context::atomic);
        rxe::Simd simd;
        void* const* pages = a_.buffer.memory->describe().pages;
        for (u32 i = 0; i < RXE_MAX_BURST; i++) {
            simd.copy(packets_[i].data(), static_cast<const u8*>(pages[i]), packet_bytes);
            checksum(packets_[i].data());
        }
    }

    void bare_receive() const
    {
        const InContext context(Context::atomic);
        rxe::Simd simd;
        void* const* pages = b_.buffer.memory->describe().pages;
        for (u32 i = 0; i < RXE_MAX_BURST; i++) {
            const u8* payload = in_flight_[i].data + in_flight_[i].size - sizeof(u32) - packet_bytes;
            checksum(payload);
            simd.copy(static_cast<u8*>(pages[i]), payload, packet_bytes);
        }
    }

private:
    void checksum(const u8* payload) const
    {
        benchmark::DoNotOptimize(rxe::crc32(world_.simd, {}, 0, {payload, packet_bytes}));
    }
    void post_receive()
    {
        if (b_.qp.receive_ring.waiting() == 0)
            b_.qp.receive(b_.buffer.all());
    }

    World world_;
    Wire wire_{world_};
    Node left_{world_, ipv4(1)};
    Node right_{world_, ipv4(2)};
    Endpoint a_{left_, {}, message_bytes};
    Endpoint b_{right_, {}, message_bytes};
    Request request_;
    std::span<const rxe_datagram> in_flight_;
    std::vector<Bytes> packets_{RXE_MAX_BURST, Bytes(packet_bytes)};
};

void transmit(benchmark::State& state, u32 opcode)
{
    Transfer transfer(opcode);
    transfer.transmit();
    compare(state, {.subject = [&] { transfer.transmit(); },
                    .baseline = [&] { transfer.bare_transmit(); },
                    .target = share_of_bare,
                    .before_each =
                        [&] {
                            transfer.collect();
                            transfer.receive();
                            transfer.finish();
                        }});
    state.SetBytesProcessed(state.iterations() * message_bytes);
}

void receive(benchmark::State& state, u32 opcode)
{
    Transfer transfer(opcode);
    transfer.transmit();
    compare(state, {.subject = [&] { transfer.receive(); },
                    .baseline = [&] { transfer.bare_receive(); },
                    .target = share_of_bare,
                    .before_each =
                        [&] {
                            transfer.finish();
                            transfer.transmit();
                            transfer.collect();
                        }});
    state.SetBytesProcessed(state.iterations() * message_bytes);
}

BENCHMARK_CAPTURE(transmit, send, RXE_WR_SEND)->UseManualTime()->Iterations(4000);
BENCHMARK_CAPTURE(transmit, write, RXE_WR_WRITE)->UseManualTime()->Iterations(4000);
BENCHMARK_CAPTURE(receive, send, RXE_WR_SEND)->UseManualTime()->Iterations(4000);
BENCHMARK_CAPTURE(receive, write, RXE_WR_WRITE)->UseManualTime()->Iterations(4000);

} // namespace
} // namespace native::bench
