// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a second CPU gains or costs, which a counted clock cannot see. These need two idle cores.
#include <atomic>
#include <chrono>
#include <thread>

#include <sched.h>

#include "bench/native/compare.h"
#include "bench/native/wire.h"

namespace native::bench {
namespace {

cpu_set_t allowed_cpus()
{
    cpu_set_t cpus;
    require(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) >= 2, "there are two CPUs");
    return cpus;
}

void move_to(const cpu_set_t& cpus)
{
    require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "a thread can choose its CPUs");
}

cpu_set_t nth_of(const cpu_set_t& cpus, u32 index)
{
    cpu_set_t one{};
    for (u32 cpu = 0, seen = 0; cpu != CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && seen++ == index)
            CPU_SET(cpu, &one);
    return one;
}

// It touches no memory and fills a core's arithmetic units, so two run side by side only on two cores.
void bare_loop()
{
    u64 a = 1;
    u64 b = 2;
    u64 c = 3;
    u64 d = 4;
#pragma GCC unroll 8
    for (u32 step = 0; step != 500'000; step++) {
        a += step;
        b += step;
        c += step;
        d += step;
        asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    }
}

std::chrono::nanoseconds time_of(const std::function<void()>& work)
{
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::steady_clock::now() - start;
}

std::chrono::nanoseconds best_time_of_bare_loop()
{
    static const std::chrono::nanoseconds best = [] {
        auto least = std::chrono::nanoseconds::max();
        for (u32 tries = 0; tries != 8000; tries++)
            least = std::min(least, time_of(bare_loop));
        return least;
    }();
    return best;
}

// While it lasts, it and its creator each keep to a CPU.
class SecondThread : Pinned {
public:
    SecondThread() { move_to(nth_of(allowed_, 0)); }
    ~SecondThread()
    {
        start({});
        thread_.join();
        move_to(allowed_);
    }

    // The caller spins until both are done, so its CPU time is the time that they took together.
    void run_beside(const std::function<void()>& theirs, const std::function<void()>& ours)
    {
        start(theirs);
        ours();
        while (busy_)
            ;
    }

    // A hypervisor may give a CPU only half of a core for a while. This waits until both run as fast as one
    // ever has, but only for a minute in all.
    void await_two_cores()
    {
        while (time_of([&] { run_beside(bare_loop, bare_loop); }) > best_time_of_bare_loop() * 11 / 10 &&
               std::chrono::steady_clock::now() < patient_until_)
            ;
    }

private:
    void start(const std::function<void()>& work)
    {
        work_ = work;
        busy_ = true;
    }

    void serve(u32 cpu)
    {
        move_to(nth_of(allowed_, 1));
        this_cpu().number = cpu;
        for (await_work(); work_; await_work()) {
            work_();
            busy_ = false;
        }
    }

    // A virtual CPU that slept is often woken on the other hardware thread of its waker's core.
    void await_work() const
    {
        while (!busy_) {
#ifdef __x86_64__
            __builtin_ia32_pause(); // if they do share a core, the baseline must not pay for this loop
#endif
        }
    }

    const cpu_set_t allowed_ = allowed_cpus();
    const std::chrono::steady_clock::time_point patient_until_ =
        std::chrono::steady_clock::now() + std::chrono::minutes(1);
    std::function<void()> work_;
    alignas(128) std::atomic<bool> busy_{false};
    alignas(128) std::thread thread_{[this, cpu = (this_cpu().number + 1) % Cpu::count] { serve(cpu); }};
};

// One end's WRITEs to the other.
class Writer : Pinned {
public:
    Writer(Domain& pd, u32 depth) : cq(pd.node), qp(pd, cq, {.entries = depth, .segments = 1}), depth_(depth)
    {
    }

    // Reaps and posts what it can, until `goal` WRITEs have been posted. Returns whether all have completed.
    bool advance(const Request& write, u64 goal)
    {
        for (; const std::optional<Completion> done = cq.poll(); completed_++)
            require(done->status == RXE_WC_SUCCESS, "a benchmark's requests succeed");
        if (posted_ != goal && posted_ - completed_ != depth_) {
            qp.post(write);
            posted_++;
        }
        return completed_ == goal;
    }

    u64 posted() const { return posted_; }
    void run_if_due()
    {
        if (qp.due() <= World::current().now())
            qp.run();
    }

    Cq cq;
    Qp qp;

private:
    const u32 depth_;
    u64 posted_ = 0;
    u64 completed_ = 0;
};

// Enough for a millisecond or two, in which the machine seldom changes.
u32 messages_of(u32 size)
{
    return std::min(2000U, 32 * 1024 * 1024 / size);
}

struct Host {
    Host(World& world, u8 host) : node(world, ipv4(host)) {}

    Node node;
    Domain pd{node};
    Region region{pd, 512 * kib};
};

// WRITEs between two QPs of a device, within one half of its region.
class alignas(4096) Flow : Pinned {
public:
    Flow(Host& device, u32 half, u32 size)
        : from_(device.pd, 1), to_(device.pd, 1), size_(size),
          write_(wr::write(device.region.at(half * 256 * kib, size),
                           device.region.at(half * 256 * kib + 128 * kib, size)))
    {
        connect(from_.qp, to_.qp, {.mtu = 4096, .timeout = 0});
    }

    void operator()()
    {
        for (const u64 goal = from_.posted() + messages_of(size_); !from_.advance(write_, goal);) {
            from_.run_if_due();
            to_.run_if_due();
        }
    }

private:
    Writer from_;
    Writer to_;
    const u32 size_;
    const Request write_;
};

// The argument is the size of a message, here and below. The flows share a device, a PD and a region.
void two_qps_on_two_threads(benchmark::State& state)
{
    World world;
    world.threaded = true;
    Wire wire(world);
    Host host(world, 1);
    Flow one(host, 0, state.range(0));
    Flow other(host, 1, state.range(0));
    SecondThread second;
    const auto together = [&] { second.run_beside(std::ref(other), std::ref(one)); };
    const auto in_turn = [&] {
        one();
        other();
    };
    const auto prepare = [&] {
        world.advance(ms);
        second.await_two_cores();
    };
    compare(state, {together, in_turn, 1.8, prepare});
}

// A network between 10.0.0.1 and 10.0.0.2 that is used both ways at once.
class Duplex : public Network, Pinned {
public:
    explicit Duplex(World& world) { world.network = this; }

    Packets& to(const Gid& address) { return directions_[address.back() % 2]; }

private:
    rxe_burst_result carry(std::span<Frame> burst) override
    {
        return burst.empty() ? rxe_burst_result{} : to(burst[0].envelope.destination).add(burst);
    }

    std::array<Packets, 2> directions_;
};

// Both ends of a connection WRITE to each other.
class BothWays : Pinned {
public:
    explicit BothWays(u32 size) : size_(size)
    {
        world_.threaded = true;
        connect(ends_[0].writer.qp, ends_[1].writer.qp, {.mtu = 4096, .timeout = 0});
    }

    void begin() { goal_ += messages_of(size_) / 2; }
    bool is_done() const { return completed_ == goal_; }

    // What programs do.
    void post()
    {
        const bool first = ends_[0].writer.advance(writes_[0], goal_);
        if (ends_[1].writer.advance(writes_[1], goal_) && first)
            completed_ = goal_;
    }

    // What interrupts and workers do.
    void receive()
    {
        // The clock follows real time, in steps so that the other thread can keep it in its cache.
        const auto now = std::chrono::steady_clock::now();
        if (now - clock_set_at_ > std::chrono::microseconds(20)) {
            world_.advance(20 * us);
            clock_set_at_ = now;
        }
        for (End& end : ends_) {
            network_.to(end.node.address).pump(end.node);
            end.writer.run_if_due();
        }
    }

private:
    struct End : Host {
        using Host::Host;

        Writer writer{pd, 128}; // as perftest has it
    };

    Request write_from(u32 end) const
    {
        return wr::write(ends_[end].region.at(0, size_), ends_[1 - end].region.at(64 * kib, size_));
    }

    const u32 size_;
    World world_;
    Duplex network_{world_};
    std::array<End, 2> ends_{End(world_, 1), End(world_, 2)};
    const std::array<Request, 2> writes_{write_from(0), write_from(1)};
    u64 goal_ = 0;
    std::atomic<u64> completed_{0};
    alignas(128) std::chrono::steady_clock::time_point clock_set_at_;
};

// The argument is the size of a message.
void one_qp_posted_and_received_on_two_threads(benchmark::State& state)
{
    BothWays traffic(state.range(0));
    SecondThread second;
    const auto until_done = [&](auto step) {
        return [&traffic, step] {
            while (!traffic.is_done())
                step();
        };
    };
    const auto on_two = [&] {
        traffic.begin();
        second.run_beside(until_done([&] { traffic.receive(); }), until_done([&] { traffic.post(); }));
    };
    const auto on_one = [&] {
        for (traffic.begin(); !traffic.is_done(); traffic.receive())
            traffic.post();
    };
    // Large packets take longer to cross from one core's cache to the other's than the engine takes over
    // them, so their figure is only reported.
    compare(state, {on_two, on_one, state.range(0) <= 4096 ? 1.0 : 0.0, [&] { second.await_two_cores(); }});
}

void message_sizes(benchmark::internal::Benchmark* cases)
{
    cases->ArgName("bytes")->Arg(64)->Arg(4 * kib)->Arg(64 * kib)->UseManualTime()->Iterations(100);
}

BENCHMARK(two_qps_on_two_threads)->Apply(message_sizes);
BENCHMARK(one_qp_posted_and_received_on_two_threads)->Apply(message_sizes);

} // namespace
} // namespace native::bench
