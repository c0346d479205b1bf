// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The GoogleTest fixture for verbs: two devices that can reach each other.
//
// RXE_NEAR and RXE_FAR name them (rxe0 and rxe1 by default, and they may be the same), and RXE_SOURCE chooses
// "ipv4" or "ipv6".
#pragma once

#include "support/connection.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <ostream>

inline void PrintTo(ibv_wc_status status, std::ostream* out)
{
    *out << ibv_wc_status_str(status);
}

inline void PrintTo(ibv_event_type event, std::ostream* out)
{
    *out << ibv_event_type_str(event);
}

namespace verbs {

// How long to watch for what must not happen.
inline constexpr Timeout moment{100};

inline std::string setting(const char* variable, const char* otherwise)
{
    const char* value = std::getenv(variable);
    return value != nullptr ? value : otherwise;
}

// The type of the device's next asynchronous event, if one comes in time.
inline std::optional<ibv_event_type> next_event_type(const Device& device, Timeout timeout = patience)
{
    const auto event = device.next_event(timeout);
    return event ? std::optional(event->event_type) : std::nullopt;
}

struct TwoDevices : testing::Test {
    Device near{setting("RXE_NEAR", "rxe0"), setting("RXE_SOURCE", "ipv4")};
    Device far{setting("RXE_FAR", "rxe1"), setting("RXE_SOURCE", "ipv4")};
};

// Adds a reliable connection from `client` on the near device to `server` on the far one.
struct Connected : TwoDevices {
    Connection connection{near, far};
    const Endpoint& client = connection.client;
    const Endpoint& server = connection.server;
};

} // namespace verbs
