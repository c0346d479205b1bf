// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Windows, FLUSH, ATOMIC WRITE and datagram peers, as the feature tests use them.
#pragma once

#include "support/connection.h"

#include <sys/mman.h>

#include <stdexcept>
#include <thread>

namespace verbs {

inline constexpr size_t page = 4096;
inline constexpr unsigned flush_access = IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT;
inline constexpr unsigned bindable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
inline constexpr QpOptions flushing{.send_ops = IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE};

// The errno of a create verb that must fail, or 0 if it did not.
template <typename T>
int refusal(T* object)
{
    return object == nullptr ? errno : 0;
}

template <typename Condition>
void wait_until(Condition condition)
{
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("gave up waiting");
        std::this_thread::sleep_for(Timeout{1});
    }
}

// Mapped memory that is not registered: anonymous, or shared with a file.
class Mapping {
public:
    explicit Mapping(size_t size, int fd = -1, int flags = 0) : size_(size)
    {
        flags |= fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
        start_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
        check(start_ == MAP_FAILED ? -1 : 0, "mmap");
    }
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;
    ~Mapping() { munmap(start_, size_); }

    [[nodiscard]] void* get() const { return start_; }
    [[nodiscard]] uint64_t address(size_t offset = 0) const
    {
        return reinterpret_cast<uintptr_t>(start_) + offset;
    }
    [[nodiscard]] Bytes bytes(size_t offset, size_t length) const
    {
        return {static_cast<uint8_t*>(start_) + offset, length};
    }

private:
    size_t size_;
    void* start_;
};

// Posts one signalled request, which `build` describes with ibv_wr_* calls. Returns an error number.
template <typename Build>
int post_built(ibv_qp_ex* qp, Build build)
{
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    build(qp);
    return ibv_wr_complete(qp);
}

inline void post_flush(const QueuePair& qp, Remote place, size_t length, uint8_t placement = IBV_FLUSH_GLOBAL,
                       uint8_t selectivity = IBV_FLUSH_RANGE)
{
    const auto build = [&](ibv_qp_ex* to) {
        ibv_wr_flush(to, place.key, place.address, length, placement, selectivity);
    };
    check(post_built(qp.extended(), build), "ibv_wr_flush");
}

inline void post_atomic_write(const QueuePair& qp, Remote place, uint64_t value)
{
    const auto build = [&](ibv_qp_ex* to) { ibv_wr_atomic_write(to, place.key, place.address, &value); };
    check(post_built(qp.extended(), build), "ibv_wr_atomic_write");
}

// Moves the first `length` bytes of an endpoint's memory to or from `place`.
inline ibv_wc_status transfer(const Endpoint& from, ibv_wr_opcode opcode, Remote place, size_t length)
{
    return from.execute(
        {.opcode = opcode, .local = {from.memory.sge(0, length)}, .remote = place, .compare_or_add = 1});
}

inline Owned<ibv_mw> new_window(ibv_pd* pd, ibv_mw_type type)
{
    return own(ibv_alloc_mw(pd, type), "ibv_alloc_mw");
}

inline ibv_mw_bind_info part_of(const Region& region, size_t offset, size_t length,
                                unsigned access = remote_access)
{
    return {region.get(), region.remote(offset).address, length, access};
}

// Binds a window of either type to its next key, which is then its rkey.
inline ibv_wc_status bind(const Endpoint& owner, ibv_mw* window, const ibv_mw_bind_info& range)
{
    if (window->type == IBV_MW_TYPE_1) {
        ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED, .bind_info = range};
        check(ibv_bind_mw(owner.qp.get(), window, &request), "ibv_bind_mw");
    } else {
        ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
        request.bind_mw = {window, ibv_inc_rkey(window->rkey), range};
        ibv_send_wr* refused = nullptr;
        check(ibv_post_send(owner.qp.get(), &request, &refused), "ibv_post_send");
        window->rkey = request.bind_mw.rkey;
    }
    return owner.cq.wait().status;
}

inline ibv_wc_status invalidate(const Endpoint& owner, uint32_t key)
{
    return owner.execute({.opcode = IBV_WR_LOCAL_INV, .immediate = key});
}

inline Owned<ibv_ah> new_handle(const Device& device, const ibv_gid& destination, ibv_pd* pd = nullptr)
{
    ibv_ah_attr route = device.route_to(destination);
    return own(ibv_create_ah(pd != nullptr ? pd : device.pd(), &route), "ibv_create_ah");
}

// A UD queue pair that is ready to send, and has a receive posted.
struct DatagramPeer : Endpoint {
    static constexpr size_t length = 333;

    explicit DatagramPeer(const Device& device, ibv_srq* srq = nullptr)
        : Endpoint(device, {.type = IBV_QPT_UD, .srq = srq})
    {
        qp.connect({});
        if (srq == nullptr)
            listen();
    }

    void listen() const { qp.post_receive({memory.sge(page, grh_size + length)}); }

    [[nodiscard]] ibv_wc_status send(ibv_ah* handle, uint32_t destination, uint64_t seed) const
    {
        fill(memory.bytes(0, length), seed);
        return execute({.local = {memory.sge(0, length)}, .ah = handle, .destination = destination});
    }

    // Waits for a message, and listens for the next.
    [[nodiscard]] bool receives(uint64_t seed) const
    {
        const ibv_wc arrival = cq.wait();
        const bool intact = arrival.status == IBV_WC_SUCCESS && arrival.byte_len == grh_size + length &&
                            holds(memory.bytes(page + grh_size, length), seed);
        listen();
        return intact;
    }
};

} // namespace verbs
