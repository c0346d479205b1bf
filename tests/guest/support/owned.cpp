// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Ownership of verbs objects, and failed calls as exceptions.
#include "support/owned.h"

#include <poll.h>

#include <cerrno>
#include <system_error>

namespace verbs {

void check(int result, const char* call)
{
    if (result != 0)
        throw std::system_error(result > 0 ? result : errno, std::generic_category(), call);
}

bool readable(int fd, Timeout timeout)
{
    pollfd wanted{.fd = fd, .events = POLLIN};
    const int ready = poll(&wanted, 1, static_cast<int>(timeout.count()));
    check(ready < 0 ? -1 : 0, "poll");
    return ready > 0;
}

} // namespace verbs
