// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The scheduler of the native host.
#include "world.h"

#include <algorithm>
#include <mutex>
#include <utility>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "cpu.h"
#include "node.h"

namespace native {
namespace {

// Work takes time, so a lane that keeps rescheduling itself cannot stop the clock.
constexpr u64 task_cost = 500;

World* the_world;

std::vector<rxe_simd> detect_simd()
{
    std::vector<rxe_simd> levels{RXE_SIMD_NONE};
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("pclmul") || !__builtin_cpu_supports("sse4.1"))
        return levels;
    levels.push_back(RXE_SIMD_CLMUL);
    if (!__builtin_cpu_supports("avx2"))
        return levels;
    levels.push_back(RXE_SIMD_AVX2);
    if (__builtin_cpu_supports("vpclmulqdq"))
        levels.push_back(RXE_SIMD_WIDE_CLMUL);
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_CRC32)
        levels.push_back(RXE_SIMD_ARM_CRC);
#endif
    return levels;
}

} // namespace

const std::vector<rxe_simd>& simd_levels()
{
    static const std::vector<rxe_simd> levels = detect_simd();
    return levels;
}

Cpu& this_cpu()
{
    static std::atomic<u32> threads;
    thread_local Cpu cpu(threads.fetch_add(1, std::memory_order_relaxed));
    return cpu;
}

World::World(u64 seed) : random(seed), simd(simd_levels().back()), entropy_(random.next())
{
    require(the_world == nullptr, "there is one world at a time");
    the_world = this;
}

World::~World()
{
    require(allocations == 0, "the engine frees all that it allocates");
    rxe_host_tracing = 0;
    the_world = nullptr;
}

World& World::current()
{
    return *the_world;
}

bool World::run_one_due_task()
{
    const u64 first = shuffled ? random.next() >> 1 : turn_;
    for (u64 i = first; i < first + tasks_.size(); i++) {
        Task& task = *tasks_[i % tasks_.size()];
        if (task.due() > now())
            continue;
        turn_ = i + 1;
        task.run();
        advance(task_cost);
        return true;
    }
    return false;
}

void World::step(u64 limit)
{
    if (run_one_due_task())
        return;
    for (const Task* task : tasks_)
        limit = std::min(limit, task->due());
    now_.store(std::max(limit, now()), std::memory_order_relaxed);
}

void World::run_for(u64 time)
{
    const u64 end = now() + time;
    while (now() < end)
        step(end);
}

bool World::run_until(const std::function<bool()>& done, u64 patience)
{
    const u64 end = now() + patience;
    while (!done()) {
        if (now() >= end)
            return false;
        step(end);
    }
    return true;
}

void World::run_due_tasks()
{
    const std::shared_lock guard(tasks_lock_);
    for (Task* task : tasks_)
        if (task->due() <= now())
            task->run();
}

void World::add(Task& task)
{
    const std::lock_guard guard(tasks_lock_);
    tasks_.push_back(&task);
}

void World::remove(Task& task)
{
    const std::lock_guard guard(tasks_lock_);
    tasks_.erase(std::find(tasks_.rbegin(), tasks_.rend(), &task).base() - 1);
}

u64 World::entropy()
{
    return Random::scramble(entropy_.fetch_add(1, std::memory_order_relaxed));
}

bool World::allocation_fails()
{
    const bool chosen = fail_allocation == 1;
    if (fail_allocation != 0)
        fail_allocation--;
    return chosen || random.chance(allocation_failures);
}

void World::let_another_cpu_run()
{
    if (!another_cpu || this_cpu().interrupting || !this_cpu().locks.empty())
        return;
    Cpu interrupted = std::exchange(this_cpu(), Cpu(this_cpu().number + 1));
    this_cpu().interrupting = true;
    another_cpu();
    this_cpu() = std::move(interrupted);
}

void World::trace_to(std::function<void(const std::string&)> sink)
{
    trace_ = std::move(sink);
    rxe_host_tracing = trace_ ? 1 : 0;
}

} // namespace native
