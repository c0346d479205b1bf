// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// abi/host.h for native tests. Each function first checks that the engine kept its side of the contract.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include <zlib.h>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else // clang-tidy's packages lack it
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

#include "cpu.h"
#include "qp.h"

using namespace native;

namespace {

// Sits just before an allocation, out of the engine's reach.
struct Allocation {
    u64 size;
    u32 offset;
    bool atomic;
};

constexpr u64 cache_line = 64;
constexpr u32 longest_without_data = 12 + 12 + 4 + 64 * 4 + 4; // a full SACK, with a CETH
constexpr u64 lock_taken = 0x100;
constexpr auto relaxed = std::memory_order_relaxed;

World& world()
{
    return World::current();
}

void require_context(Context context, const char* function)
{
    const Cpu& cpu = this_cpu();
    if (cpu.context != context || !cpu.locks.empty())
        fail(std::string(function) + " is called in its context, with no lock held");
}

void require_sleeps(const char* function)
{
    require_context(Context::sleeps, function);
    require(this_cpu().holds_nothing(), "nothing sleeps under a burst, a hold or a SIMD section");
}

void require_atomic(const char* function)
{
    require_context(Context::atomic, function);
}

Qp& qp_of(rxe_lane* lane)
{
    auto& qp = *static_cast<Qp*>(lane);
    qp.require_alive();
    return qp;
}

Node& node_of(rxe_dev* dev)
{
    return *static_cast<Node*>(dev);
}

Cpu& cpu_with_burst(const rxe_lane* lane)
{
    require(this_cpu().burst_owner == lane, "a burst is used by the lane that opened it");
    return this_cpu();
}

// The alignment is no better than the contract's, so UBSan sees code that counts on more.
void* allocate(u64 size, bool atomic)
{
    void* block = nullptr;
    const u32 offset = std::has_single_bit(size) ? cache_line : cache_line + sizeof(u64);
    if (world().allocation_fails() || posix_memalign(&block, cache_line, offset + size) != 0)
        return nullptr;
    u8* memory = static_cast<u8*>(block) + offset;
    const Allocation allocation{size, offset, atomic};
    std::memcpy(memory - sizeof allocation, &allocation, sizeof allocation);
    std::memset(memory, atomic ? 0xa5 : 0, size);
    ASAN_POISON_MEMORY_REGION(block, offset);
    world().allocations.fetch_add(1, relaxed);
    world().allocated_bytes.fetch_add(size, relaxed);
    if (world().on_allocate)
        world().on_allocate(memory, size);
    return memory;
}

template <typename T>
int take_first(std::span<const T>& list, T& first)
{
    if (list.empty())
        return 0;
    first = list.front();
    list = list.subspan(1);
    return 1;
}

void trace(rxe_dev* dev, const std::string& event, std::initializer_list<u64> values)
{
    require(rxe_host_tracing != 0, "the engine traces only when asked to");
    std::string line = "node " + std::to_string(node_of(dev).address.back()) + " " + event;
    for (const u64 value : values)
        line += " " + std::to_string(value);
    world().trace(line);
}

} // namespace

extern "C" {

int rxe_host_tracing;

void* rxe_host_alloc(u64 size)
{
    require_sleeps(__func__);
    return allocate(size, false);
}

void* rxe_host_alloc_qp()
{
    return rxe_host_alloc(rxe_engine_qp_size());
}

void* rxe_host_alloc_atomic(u64 size)
{
    require_atomic(__func__);
    return allocate(size, true);
}

rxe_lane* rxe_host_charge_to(rxe_lane* lane)
{
    require_atomic(__func__);
    require(lane == nullptr || qp_of(lane).config.type == RXE_QP_UNCONNECTED, "only an unconnected QP pays");
    return std::exchange(this_cpu().payer, lane);
}

void rxe_host_free(void* memory)
{
    if (memory == nullptr)
        return;
    Allocation allocation{};
    const u8* header = static_cast<u8*>(memory) - sizeof allocation;
    ASAN_UNPOISON_MEMORY_REGION(header, sizeof allocation);
    std::memcpy(&allocation, header, sizeof allocation);
    if (!allocation.atomic)
        require_sleeps(__func__);
    world().allocations.fetch_sub(1, relaxed);
    world().allocated_bytes.fetch_sub(allocation.size, relaxed);
    std::free(static_cast<u8*>(memory) - allocation.offset);
}

u64 rxe_host_now()
{
    return world().now();
}

u64 rxe_host_random()
{
    return world().entropy();
}

u32 rxe_host_cpus()
{
    return Cpu::count;
}

u32 rxe_host_cpu()
{
    return this_cpu().number;
}

void rxe_host_atomic_begin()
{
    require_sleeps(__func__);
    this_cpu().context = Context::atomic;
}

void rxe_host_atomic_end()
{
    require_atomic(__func__);
    this_cpu().context = Context::sleeps;
    require_sleeps(__func__);
}

void rxe_host_pause()
{
    require_sleeps(__func__);
    require(world().threaded, "the engine waits only for another CPU");
    std::this_thread::yield();
}

bool rxe_host_spin(u32 spins)
{
    require_atomic(__func__);
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return world().threaded && spins < 1024;
}

void rxe_host_yield()
{
    require_sleeps(__func__);
}

void rxe_host_lock_init(rxe_lock* lock, rxe_lock_class lock_class)
{
    lock->opaque[0] = lock_class + 1;
}

unsigned long rxe_host_lock(rxe_lock* lock)
{
    const std::atomic_ref word(lock->opaque[0]);
    const u64 name = word.load(relaxed) & ~lock_taken;
    require(name >= 1 && name <= RXE_LOCK_CLASSES, "a lock is initialised before it is taken");
    const auto lock_class = static_cast<rxe_lock_class>(name - 1);
    auto& held = this_cpu().locks;
    require(held.empty() || (held.back() == RXE_LOCK_WINDOW && lock_class == RXE_LOCK_REGION),
            "only a region's lock is taken under another, a window's");
    while ((word.exchange(name | lock_taken, std::memory_order_acquire) & lock_taken) != 0)
        std::this_thread::yield();
    held.push_back(lock_class);
    return held.size();
}

void rxe_host_unlock(rxe_lock* lock, unsigned long saved)
{
    const std::atomic_ref word(lock->opaque[0]);
    auto& held = this_cpu().locks;
    require(saved == held.size() && saved > 0 && word.load(relaxed) == ((held.back() + 1) | lock_taken),
            "locks are released in reverse order, each with its own saved state");
    word.store(held.back() + 1, std::memory_order_release);
    held.pop_back();
    if (world().on_unlock)
        world().on_unlock(lock);
}

int rxe_host_next_send(rxe_send_list* list, rxe_kernel_send* send)
{
    return take_first(list->rest, *send);
}

int rxe_host_next_receive(rxe_receive_list* list, rxe_kernel_receive* receive)
{
    return take_first(list->rest, *receive);
}

void rxe_host_lane_schedule(rxe_lane* lane)
{
    qp_of(lane).schedule();
}

void rxe_host_lane_kick(rxe_lane* lane)
{
    qp_of(lane).schedule();
}

void rxe_host_lane_arm_timer(rxe_lane* lane, u64 deadline)
{
    require_atomic(__func__);
    qp_of(lane).arm_timer(deadline);
}

void rxe_host_cq_notify(rxe_cq* cq)
{
    static_cast<Cq*>(cq)->notifications.fetch_add(1, relaxed);
}

void rxe_host_cq_arm_timer(rxe_cq* cq, u64 deadline)
{
    static_cast<Cq*>(cq)->deadline = deadline;
}

void rxe_host_cq_event(rxe_cq* cq, rxe_event event)
{
    static_cast<Cq*>(cq)->events.raise(event);
}

void rxe_host_qp_event(rxe_lane* lane, rxe_event event)
{
    qp_of(lane).events.raise(event);
}

void rxe_host_srq_event(rxe_srq* srq, rxe_event event)
{
    static_cast<Srq*>(srq)->events.raise(event);
}

rxe_route rxe_host_burst_open(rxe_lane* lane, rxe_burst* burst)
{
    require_atomic(__func__);
    Cpu& cpu = this_cpu();
    require(cpu.burst_owner == nullptr, "a CPU has at most one burst open");
    const Gid destination = gid_of(burst->path.destination);
    const bool local = qp_of(lane).node.address == destination;
    burst->max_packet = local ? RXE_MAX_PACKET : world().network->route(destination);
    if (burst->max_packet == 0 || is_ipv4(destination) != is_ipv4(gid_of(burst->path.source)))
        return RXE_ROUTE_NONE;
    cpu.burst_owner = lane;
    cpu.route = local ? RXE_ROUTE_LOCAL : RXE_ROUTE_NETWORK;
    cpu.max_packet = burst->max_packet;
    cpu.room = burst->room = world().room;
    cpu.added = 0;
    if (local && world().direct) {
        cpu.scratch.assign(RXE_MAX_MTU, 0xa5);
        burst->peer = qp_of(lane).node.engine();
        burst->scratch = cpu.scratch.data();
    }
    return cpu.route;
}

rxe_places rxe_host_burst_add(rxe_lane* lane, u32 size, u32 count)
{
    require_atomic(__func__);
    world().let_another_cpu_run();
    Cpu& cpu = cpu_with_burst(lane);
    require(count != 0 && cpu.added + count <= RXE_MAX_BURST, "a burst has at most RXE_MAX_BURST packets");
    require(size <= std::min(cpu.max_packet, RXE_MAX_PACKET), "a packet fits its route");
    require(count * size <= cpu.room || (cpu.added < 2 && size <= longest_without_data),
            "a burst keeps to its room");
    // Few runs are of several packets, as those cost the benchmarks a copy.
    count = cpu.added == 2 ? std::min(count, 3U) : 1;
    cpu.room -= std::min(count * size, cpu.room);
    if (world().allocation_fails())
        return {};
    cpu.frames.resize(std::max<size_t>(cpu.frames.size(), cpu.added + count));
    Bytes& data = cpu.frames[cpu.added].data;
    data.resize(size_t{count} * size, 0xa5);
    if (count > 1)
        cpu.runs.push_back({cpu.added, count});
    cpu.added += count;
    return {data.data(), count};
}

rxe_burst_result rxe_host_burst_send(rxe_lane* lane, const rxe_burst* burst, u32 count)
{
    require_atomic(__func__);
    Cpu& cpu = cpu_with_burst(lane);
    require(!cpu.in_simd, "nothing is sent inside a SIMD section");
    require(cpu.page_holds == 0, "nothing is sent under a hold on pages");
    require(count <= cpu.added, "only packets that were added are sent");
    for (const auto& [first, packets] : std::exchange(cpu.runs, {})) {
        Bytes& run = cpu.frames[first].data;
        const size_t size = run.size() / packets;
        for (u32 i = 1; i < packets; i++)
            cpu.frames[first + i].data.assign(&run[i * size], &run[i * size] + size);
        run.resize(size);
    }
    const rxe_path& path = burst->path;
    for (u32 i = 0; i < count; i++) {
        Frame& frame = cpu.frames[i];
        frame.envelope = {.source = gid_of(path.source),
                          .destination = gid_of(path.destination),
                          .flow_label = path.flow_label,
                          .traffic_class = path.traffic_class,
                          .hop_limit = path.hop_limit,
                          .id = static_cast<u16>(burst->first_id + i),
                          .source_port = burst->source_port,
                          .udp_checksum = burst->form == RXE_FORM_OFFLOADED};
        require(frame.offloaded() == (burst->form == RXE_FORM_OFFLOADED), "a packet says which form it has");
        frame.local = cpu.route == RXE_ROUTE_LOCAL;
        frame.sender = frame.local ? qp_of(lane).queued_locally : nullptr;
        frame.segment = frame.burst_bytes = 0;
    }
    const rxe_burst_result result = world().network->carry({cpu.frames.data(), count});
    for (u32 i = 0; i < count; i++)
        cpu.frames[i].sender.reset();
    qp_of(lane).sending_until =
        std::max(qp_of(lane).sending_until.load(), world().network->queued_here_until());
    cpu.burst_owner = nullptr;
    world().let_another_cpu_run();
    return result;
}

bool rxe_host_lane_is_sending(rxe_lane* lane)
{
    require_atomic(__func__);
    return world().now() < qp_of(lane).sending_until;
}

bool rxe_host_lane_has_queued(rxe_lane* lane)
{
    require_atomic(__func__);
    return qp_of(lane).queued_locally.use_count() > 1;
}

bool rxe_host_lane_is_filtered(rxe_lane* lane)
{
    require_atomic(__func__);
    return qp_of(lane).filtered;
}

void rxe_host_lane_rest(rxe_lane* lane)
{
    require_atomic(__func__);
    qp_of(lane).rests++;
}

void rxe_host_lane_await_room(rxe_lane* lane)
{
    require_atomic(__func__);
    qp_of(lane).await_room();
}

int rxe_host_group_join(rxe_dev* dev, const u8* group)
{
    require_sleeps(__func__);
    Node& node = node_of(dev);
    require(!node.listens_to(gid_of(group)), "a group is joined once");
    if (node.join_error == 0)
        node.groups.push_back(gid_of(group));
    return node.join_error;
}

void rxe_host_group_leave(rxe_dev* dev, const u8* group)
{
    require_sleeps(__func__);
    require(std::erase(node_of(dev).groups, gid_of(group)) == 1, "only a joined group is left");
}

rxe_simd rxe_host_simd_begin()
{
    require_atomic(__func__);
    require(!this_cpu().in_simd, "SIMD sections do not nest");
    this_cpu().in_simd = world().simd != RXE_SIMD_NONE;
    return world().simd;
}

void rxe_host_simd_end()
{
    require(this_cpu().in_simd, "only a SIMD section that began is ended");
    this_cpu().in_simd = false;
}

u32 rxe_host_crc32(u32 crc, const void* data, u32 size)
{
    require(!this_cpu().in_simd, "the host's CRC is not called inside a SIMD section");
    require_atomic(__func__);
    return size == 0 ? crc : ~static_cast<u32>(crc32_z(~crc, static_cast<const u8*>(data), size));
}

void rxe_host_persist(void* data, u32 size)
{
    require_atomic(__func__);
    if (world().on_persist)
        world().on_persist(static_cast<const u8*>(data), size);
}

bool rxe_host_pages_hold(rxe_odp* odp)
{
    require_atomic(__func__);
    const bool held = static_cast<Memory*>(odp)->hold();
    this_cpu().page_holds += held ? 1 : 0;
    return held;
}

void rxe_host_pages_release(rxe_odp* odp)
{
    static_cast<Memory*>(odp)->release();
    this_cpu().page_holds--;
}

void* rxe_host_page(rxe_odp* odp, u64 address, bool write)
{
    require_atomic(__func__);
    world().let_another_cpu_run();
    return static_cast<Memory*>(odp)->resident_page(address, write);
}

void rxe_host_page_fault(rxe_lane* lane, rxe_odp* odp, u64 address, u64 length, bool write)
{
    require_atomic(__func__);
    qp_of(lane).fault(*static_cast<Memory*>(odp), address, length, write);
}

int rxe_host_prefetch(void* context, rxe_odp* odp, u64 address, u64 length)
{
    *static_cast<Prefetch*>(context) = {static_cast<Memory*>(odp), address, length};
    return 0;
}

void rxe_host_qp_owner(rxe_lane* lane, rxe_owner* owner)
{
    require_sleeps(__func__);
    *owner = qp_of(lane).owner;
}

void rxe_host_outage_schedule(rxe_dev* dev)
{
    node_of(dev).outage_is_due = true;
}

void rxe_host_qp_count(rxe_lane* lane, rxe_counter counter, u64 amount)
{
    require(this_cpu().context == Context::atomic, "a QP counts in the Atomic context");
    rxe_host_count(&qp_of(lane).node, counter, amount);
}

void rxe_host_qp_count_sent(rxe_lane* lane, u32 packets, u32 bytes)
{
    rxe_host_qp_count(lane, RXE_COUNT_sent_pkts, packets);
    rxe_host_qp_count(lane, RXE_COUNT_sent_bytes, bytes);
}

void rxe_host_qp_count_received(rxe_lane* lane, u32 packets, u32 bytes)
{
    rxe_host_qp_count(lane, RXE_COUNT_rcvd_pkts, packets);
    rxe_host_qp_count(lane, RXE_COUNT_rcvd_bytes, bytes);
}

void rxe_host_count(rxe_dev* dev, rxe_counter counter, u64 amount)
{
    node_of(dev).counters[this_cpu().number].at(counter).fetch_add(amount, relaxed);
}

void rxe_host_trace_packet(rxe_dev* dev, bool sent, u32 destination_qpn, u8 opcode, u32 psn, u32 payload)
{
    trace(dev, sent ? "sent" : "received", {destination_qpn, opcode, psn, payload});
}

void rxe_host_trace_completion(rxe_dev* dev, const rxe_completion* entry)
{
    trace(dev, "completed", {entry->qpn, entry->id, entry->status});
}

void rxe_host_trace_state(rxe_dev* dev, u32 qpn, u32 from, u32 to)
{
    trace(dev, "state", {qpn, from, to});
}

void rxe_host_trace_retransmit(rxe_dev* dev, u32 qpn, u32 psn, u32 window, bool timeout)
{
    trace(dev, timeout ? "timed out" : "went back", {qpn, psn, window});
}

void rxe_host_trace_refusal(rxe_dev* dev, u32 qpn, rxe_reason reason)
{
    trace(dev, std::string("refused ") + rxe_engine_reason_name(reason), {qpn});
}

void rxe_host_trace_fault(rxe_dev* dev, u32 qpn, u64 rule, u32 action, u32 value)
{
    trace(dev, "injected", {qpn, rule, action, value});
}

} // extern "C"
