// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registered memory, and the patterns that show whether data arrived intact.
#include "support/region.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace verbs {
namespace {

constexpr size_t word_size = sizeof(uint64_t);

uint64_t pattern_word(uint64_t seed, size_t offset)
{
    const uint64_t mixed = ((seed + 1) * 0xd1342543de82ef95 + offset) * 0x9e3779b97f4a7c15;
    // Bit 0 is set so that even a one-byte pattern differs from untouched memory.
    return (mixed ^ (mixed >> 32)) | 1;
}

uint8_t* map_pages(size_t size)
{
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(memory == MAP_FAILED ? -1 : 0, "mmap");
    return static_cast<uint8_t*>(memory);
}

} // namespace

void fill(Bytes bytes, uint64_t seed)
{
    const size_t whole = bytes.size() - bytes.size() % word_size;
    for (size_t offset = 0; offset < whole; offset += word_size) {
        const uint64_t word = pattern_word(seed, offset);
        std::memcpy(bytes.data() + offset, &word, word_size);
    }
    const uint64_t tail = pattern_word(seed, whole);
    std::memcpy(bytes.data() + whole, &tail, bytes.size() - whole);
}

bool holds(Bytes bytes, uint64_t seed)
{
    const size_t whole = bytes.size() - bytes.size() % word_size;
    for (size_t offset = 0; offset < whole; offset += word_size) {
        const uint64_t word = pattern_word(seed, offset);
        if (std::memcmp(bytes.data() + offset, &word, word_size) != 0)
            return false;
    }
    const uint64_t tail = pattern_word(seed, whole);
    return std::memcmp(bytes.data() + whole, &tail, bytes.size() - whole) == 0;
}

bool is_zero(Bytes bytes)
{
    return std::all_of(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte == 0; });
}

int export_dmabuf(int memfd, size_t size)
{
    check(ftruncate(memfd, static_cast<off_t>(size)), "ftruncate");
    check(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK), "F_ADD_SEALS");
    const int exporter = open("/dev/udmabuf", O_RDWR);
    udmabuf_create request{.memfd = static_cast<uint32_t>(memfd), .size = size};
    const int buffer = ioctl(exporter, UDMABUF_CREATE, &request);
    check(buffer < 0 ? -1 : 0, "UDMABUF_CREATE");
    close(exporter);
    return buffer;
}

Region::Region(ibv_pd* pd, size_t size, unsigned access)
    : memory_(map_pages(size), Unmap{size}),
      mr_(own(ibv_reg_mr(pd, memory_.get(), size, access), "ibv_reg_mr"))
{
}

uint64_t& Region::word(size_t offset) const
{
    return *reinterpret_cast<uint64_t*>(memory_.get() + offset);
}

ibv_sge Region::sge(size_t offset, size_t length) const
{
    return {.addr = remote(offset).address, .length = static_cast<uint32_t>(length), .lkey = mr_->lkey};
}

Remote Region::remote(size_t offset) const
{
    return {.address = reinterpret_cast<uintptr_t>(memory_.get()) + offset, .key = mr_->rkey};
}

void Region::Unmap::operator()(uint8_t* memory) const
{
    munmap(memory, size);
}

} // namespace verbs
