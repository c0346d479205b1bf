// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the examples share. The set-up classes come from tests/guest/support.
#pragma once

#include "support/connection.h"

#include <cstdio>
#include <cstring>
#include <exception>
#include <stdexcept>

namespace verbs {

inline void expect(bool condition, const char* what)
{
    if (!condition)
        throw std::runtime_error(std::string("expected ") + what);
}

// Runs an example between the two devices that its arguments name: by default, rxe0 and rxe1.
inline int run_example(int argc, char** argv, void (*example)(const Device& near, const Device& far))
{
    try {
        expect(argc == 1 || argc == 3, "two device names, or none");
        example(Device{argc == 3 ? argv[1] : "rxe0"}, Device{argc == 3 ? argv[2] : "rxe1"});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        return 1;
    }
}

// A UD queue pair with one receive posted.
struct Listener : Endpoint {
    explicit Listener(const Device& device) : Endpoint(device, {.type = IBV_QPT_UD})
    {
        qp.connect({});
        qp.post_receive({memory.sge(0, 1024)});
    }

    [[nodiscard]] std::string message() const
    {
        const ibv_wc arrival = cq.wait();
        require_success(arrival);
        const Bytes text = memory.bytes(grh_size, arrival.byte_len - grh_size);
        return {text.begin(), text.end()};
    }
};

// Puts text at the start of an endpoint's memory, ready to be sent.
inline ibv_sge stage(const Endpoint& endpoint, const std::string& text)
{
    std::memcpy(endpoint.memory.bytes().data(), text.data(), text.size());
    return endpoint.memory.sge(0, text.size());
}

} // namespace verbs
