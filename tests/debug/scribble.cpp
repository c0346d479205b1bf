// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// scribble NEAR FAR ROUNDS: a thread writes nonsense all over its own process's rings while they carry
// traffic. The driver may fail those queue pairs, but a connection beside them must carry on.
#include "support/connection.h"
#include "support/rings.h"

#include <array>
#include <atomic>
#include <iostream>
#include <random>
#include <stdexcept>
#include <thread>

namespace {

using namespace verbs;

constexpr unsigned depth = 32;
constexpr unsigned doorbells = 40;

// A ring as it was mapped: its own header will not say so for long.
struct Target {
    explicit Target(rxe_queue_buf* mapped)
        : ring(mapped),
          words((sizeof *ring + (size_t{ring->index_mask + 1} << ring->log2_elem_size)) / sizeof(uint32_t))
    {
    }

    rxe_queue_buf* ring;
    size_t words;
};

std::vector<Target> rings_other_than(const std::set<rxe_queue_buf*>& spared)
{
    std::vector<Target> targets;
    for (rxe_queue_buf* ring : mapped_rings()) {
        if (!spared.contains(ring))
            targets.emplace_back(ring);
    }
    return targets;
}

// Indices move by a little, so that the driver reads on, and other words get any small or large value.
void scribble_once(const Target& target, std::mt19937& random)
{
    auto* word = reinterpret_cast<uint32_t*>(target.ring) + random() % target.words;
    uint32_t value = static_cast<uint32_t>(random()) >> (random() % 32);
    if (random() % 4 == 0) {
        word = random() % 2 == 0 ? &target.ring->producer_index : &target.ring->consumer_index;
        value = random() % 8 == 0 ? value : *word + 1;
    }
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

// Fills every slot with a well-formed request, which is what the nonsense then lands in.
void load(const Endpoint& from, const Endpoint& to, ibv_qp_type type)
{
    constexpr std::array opcodes{IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
                                 IBV_WR_ATOMIC_FETCH_AND_ADD};
    constexpr size_t length = 9000;
    for (unsigned slot = 0; slot < depth; ++slot) {
        const ibv_wr_opcode opcode = opcodes[slot % (type == IBV_QPT_RC ? opcodes.size() : 2)];
        const size_t size = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? sizeof(uint64_t) : length;
        to.qp.post_receive({to.memory.sge(0, length)});
        from.qp.post({.opcode = opcode, .local = {from.memory.sge(0, size)}, .remote = to.memory.remote()});
    }
}

// Returns whether the nonsense broke a queue pair.
bool scribble_on_a_connection(const Device& near, const Device& far, unsigned seed)
{
    const auto spared = mapped_rings();
    const ibv_qp_type type = seed % 4 == 0 ? IBV_QPT_UC : IBV_QPT_RC;
    const Connection victim(near, far,
                            {.type = type, .send_depth = depth, .receive_depth = depth, .sges = 3});
    const std::vector<Target> targets = rings_other_than(spared);
    load(victim.client, victim.server, type);
    load(victim.server, victim.client, type);

    // From here on the provider must not read the rings: it trusts them.
    std::atomic<unsigned> rung = 0;
    std::jthread scribbler([&](const std::stop_token& stop) {
        std::mt19937 random(seed);
        // Little nonsense lets a queue pair live to meet more kinds of it.
        const unsigned words_per_doorbell = 1U << seed % 5;
        for (unsigned written = 0; !stop.stop_requested(); std::this_thread::yield()) {
            for (; written < rung * words_per_doorbell; ++written)
                scribble_once(targets[random() % targets.size()], random);
        }
    });
    while (++rung <= doorbells) {
        // A queue pair that has failed may refuse its doorbell.
        static_cast<void>(ring_doorbell(rung % 2 == 0 ? victim.client.qp : victim.server.qp));
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return victim.client.qp.state() != IBV_QPS_RTS || victim.server.qp.state() != IBV_QPS_RTS;
}

void scribble(const std::string& near_name, const std::string& far_name, unsigned rounds)
{
    const Device near(near_name), far(far_name);
    const Connection bystander(near, far);
    unsigned broken = 0;
    for (unsigned seed = 1; seed <= rounds; ++seed) {
        // Protection domains of their own, so that no key hit by chance reaches the bystander's memory.
        broken += scribble_on_a_connection(Device(near_name), Device(far_name), seed) ? 1 : 0;
        if (!bystander.carries_data())
            throw std::runtime_error("the bystander broke in round " + std::to_string(seed));
    }
    if (broken == 0)
        throw std::runtime_error("the driver never met the nonsense");
    std::cout << broken << " of " << rounds << " connections failed, and the bystander carried on\n";
}

} // namespace

int main(int argc, char** argv)
{
    try {
        if (argc != 4)
            throw std::invalid_argument("usage: scribble NEAR FAR ROUNDS");
        scribble(argv[1], argv[2], std::stoul(argv[3]));
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "scribble: " << error.what() << '\n';
        return 1;
    }
}
