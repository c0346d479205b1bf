// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Failing a run, and making test data.
#include "basics.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "random.h"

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
