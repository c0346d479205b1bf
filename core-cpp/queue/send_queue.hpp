// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Posted sends. Each is copied out of the shared ring once, into room that was allocated with the queue,
// and every transmission is built from that copy.
#pragma once

#include "base/bytes.hpp"
#include "base/numbers.hpp"
#include "base/owned.hpp"
#include "queue/ring.hpp"

namespace rxe {

// The private copy of a send, followed in memory by its segments or its inline bytes.
struct SendWqe {
    rxe_work_request request;
    u32 length;
    u8 segment_count;
    bool is_inline;
    Reason defect; // why it cannot be carried out

    // Set when it starts.
    PacketNumber first_packet;
    u32 packets;

    bool has(rxe_wr_flag flag) const { return (request.flags & flag) != 0; }
    PacketNumber end_packet() const { return first_packet + packets; }
    Segments segments() const { return {reinterpret_cast<const rxe_segment*>(this + 1), segment_count}; }
    const u8* inline_bytes() const { return reinterpret_cast<const u8*>(this + 1); }

    // Where a datagram goes, and what a kernel client's registration maps. Each lies in the request's spare
    // bytes, and is valid only once the driver has written it there.
    rxe_path path() const { return load<rxe_path>(request.datagram.spare); }
    void set_path(const rxe_path& path) { store(request.datagram.spare, path); }
    rxe_memory memory() const { return load<rxe_memory>(request.datagram.spare); }
};

static_assert(std::max(sizeof(rxe_path), sizeof(rxe_memory)) <= sizeof(rxe_work_request{}.datagram.spare));

// WQEs are counted from the queue's creation; the counts wrap.
class SendQueue {
public:
    static Errno plan(rxe_queue_size& size);

    SendQueue(const rxe_queue_size& size, void* ring);
    [[nodiscard]] bool allocate();

    bool exists() const { return ring_.exists(); }
    bool empty() const { return fetched_ == retired_ && ring_.producer() == ring_.wrap(retired_); }
    u32 capacity() const { return ring_.capacity(); }
    u32 retired() const { return retired_; }
    u32 fetched() const { return fetched_; }
    SendWqe& operator[](u32 index) const
    {
        return reinterpret_cast<SendWqe&>(copies_[u64{ring_.wrap(index)} * stride_]);
    }

    // Copies in up to `limit` published WQEs, and returns how many.
    Result<u32> fetch(u32 limit);
    // Gives the oldest WQE's place back. Its copy lasts until the next fetch.
    void retire() { ring_.set_consumer(++retired_); }
    void discard();

    // Its owner serialises the kernel's posts.
    Errno post(rxe_send_list* list);

private:
    void copy_in(const u8* element, SendWqe& wqe) const;
    Errno write_entry(u32 index, const rxe_kernel_send& send);

    Ring ring_;
    Array<u8> copies_;
    const u32 room_; // bytes, for segments or inline data
    const u32 max_segments_;
    const u32 stride_;
    u32 retired_ = 0;
    u32 fetched_ = 0;
};

} // namespace rxe
