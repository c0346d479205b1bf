// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Failing a run, and making test data.
#include "basics.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "random.h"

// A failed assertion of the engine is an illegal instruction, which then gets a stack trace too. Every report
// ends in abort(), where the simulator prints its seed.
extern "C" const char* __asan_default_options()
{
    return "abort_on_error=1:handle_sigill=1:handle_sigtrap=1";
}

extern "C" const char* __tsan_default_options()
{
    return "halt_on_error=1:handle_sigill=1:handle_sigtrap=1";
}

extern "C" const char* __ubsan_default_options()
{
    return "abort_on_error=1:print_stacktrace=1";
}

namespace native {

void fail(const std::string& promise)
{
    std::fflush(stdout);
    std::fprintf(stderr, "broken promise: %s\n", promise.c_str());
    std::abort();
}

Bytes pattern(u64 size, u64 seed)
{
    Random random(seed);
    Bytes bytes(size + sizeof(u64));
    for (u64 done = 0; done < size; done += sizeof(u64)) {
        const u64 word = random.next();
        std::memcpy(&bytes[done], &word, sizeof word);
    }
    bytes.resize(size);
    return bytes;
}

Bytes part(const Bytes& bytes, u64 offset, u64 size)
{
    require(offset + size <= bytes.size(), "a part lies inside its whole");
    return {bytes.data() + offset, bytes.data() + offset + size};
}

Bytes bytes_of(u64 word)
{
    Bytes bytes(sizeof word);
    std::memcpy(bytes.data(), &word, sizeof word);
    return bytes;
}

} // namespace native
