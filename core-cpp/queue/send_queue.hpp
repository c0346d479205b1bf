// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Posted sends. Each is copied out of the shared ring once, into room that was allocated with the queue,
// and every transmission is built from that copy.
//
// Each connection of an unconnected QP has a queue as well. That has no ring, and its sends are in a list.
#pragma once

#include "queue/ring.hpp"
#include "queue/send_list.hpp"

namespace rxe {

// WQEs are counted from the queue's creation; the counts wrap.
class SendQueue {
public:
    static Errno plan(rxe_queue_size& size);

    // `has_paths` is for a kernel client's datagrams, which are posted with their addresses.
    SendQueue(const rxe_queue_size& size, void* ring, bool has_paths);
    explicit SendQueue(SendList& list) : list_(&list) {}
    [[nodiscard]] bool allocate();

    bool exists() const { return ring_.exists(); }
    bool empty() const
    {
        if (list_) [[unlikely]]
            return list_->empty();
        return fetched_ == retired_ && ring_.producer() == ring_.wrap(retired_);
    }
    u32 capacity() const { return ring_.capacity(); }
    u32 retired() const { return retired_; }
    u32 fetched() const { return fetched_; }
    SendWqe& operator[](u32 index) const
    {
        if (list_) [[unlikely]]
            return (*list_)[index - retired_];
        return slot(index);
    }
    SendWqe& slot(u32 index) const
    {
        return reinterpret_cast<SendWqe&>(copies_[u64{ring_.wrap(index)} * stride_]);
    }

    // Copies in up to `limit` published WQEs, and returns how many.
    Result<u32> fetch(u32 limit);
    // Gives the oldest WQE's place back. Its copy lasts until the next fetch.
    void retire()
    {
        ++retired_;
        if (list_) [[unlikely]]
            list_->pop();
        else
            ring_.set_consumer(retired_);
    }
    void discard();

    // In place of fetch() and retire(), for a SendPool. How many WQEs are published.
    Result<u32> published() const { return ring_.waiting(retired_); }
    // Copies the oldest of them into any slot, and gives its place in the ring back.
    void take(SendWqe& into);

    // Its owner serialises the kernel's posts.
    Errno post(rxe_send_list* list);

private:
    void copy_in(const u8* element, SendWqe& wqe) const;
    Errno write_entry(u32 index, const rxe_kernel_send& send);

    Ring ring_;
    Array<u8> copies_;
    SendList* const list_ = nullptr;
    const u16 room_ = 0; // bytes, for segments or inline data
    const u8 max_segments_ = 0;
    const bool has_paths_ = false;
    const u32 stride_ = 0;
    u32 retired_ = 0;
    u32 fetched_ = 0;
};

} // namespace rxe
