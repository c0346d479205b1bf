// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On x86 the message is folded with carry-less multiplication: a block that lies D bits before another is
// multiplied by x^D mod P and added to it, until 128 bits are left for a Barrett reduction. Everything is
// bit-reflected, as Ethernet's CRC is.
#include "wire/crc.hpp"

#include "base/bytes.hpp"
#include "base/simd.hpp"

namespace rxe {
namespace {

CrcHead join(CrcHead head, u16 field, ConstBytes body)
{
    store<u16>(&head[crc_field_at], load<u16>(&head[crc_field_at]) | field);
    for (u32 at = 0; at != crc_overlap; at += sizeof(u32)) {
        u8* word = &head[head.size() - crc_overlap + at];
        store<u32>(word, load<u32>(word) | load<u32>(&body[at]));
    }
    return head;
}

[[gnu::noinline]] u32 crc32_portable(const CrcHead& head, u16 field, ConstBytes body)
{
    const CrcHead joined = join(head, field, body);
    return rxe_host_crc32(rxe_host_crc32(0, joined.data(), joined.size()), body.data() + crc_overlap,
                          body.size() - crc_overlap);
}

#if defined(__x86_64__)

constexpr u32 polynomial = 0xedb88320;

// x^n mod P, shifted by the one bit that a reflected multiplication loses.
constexpr long long power_of_x(u32 n)
{
    u32 remainder = 1U << 31;
    while (n-- != 0)
        remainder = remainder >> 1 ^ ((remainder & 1) != 0 ? polynomial : 0);
    return static_cast<long long>(remainder) << 1;
}

template <u32 N>
constexpr long long x_to_the = power_of_x(N);

constexpr long long full_polynomial = static_cast<long long>(polynomial) << 1 | 1;

// x^95 / P
constexpr long long barrett_quotient = [] {
    u64 quotient = 0;
    for (u64 bit = 1, remainder = 1; bit != 0; bit <<= 1, remainder >>= 1)
        if ((remainder & 1) != 0) {
            quotient |= bit;
            remainder ^= full_polynomial;
        }
    return static_cast<long long>(quotient);
}();

using V128 [[gnu::vector_size(16)]] = long long;
using V256 [[gnu::vector_size(32)]] = long long;
using Unaligned128 [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = long long;
using Unaligned256 [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = long long;

#define RXE_CLMUL [[gnu::target("sse4.1,pclmul"), gnu::always_inline]] inline
#define RXE_WIDE_CLMUL [[gnu::target("avx2,pclmul,vpclmulqdq"), gnu::always_inline]] inline
#ifdef __clang__
#define RXE_MULTIPLY_256 __builtin_ia32_pclmulqdq256
#else
#define RXE_MULTIPLY_256 __builtin_ia32_vpclmulqdq_v4di
#endif

RXE_CLMUL V128 load128(const u8* at)
{
    return *reinterpret_cast<const Unaligned128*>(at);
}

// By the low half of `left`.
RXE_CLMUL V128 multiply(V128 left, long long right)
{
    return __builtin_ia32_pclmulqdq128(left, V128{right, 0}, 0);
}

// These two are what join() adds to the second and the fourth block.
RXE_CLMUL V128 field_block(u16 field)
{
    static_assert(crc_field_at == 16 + 12);
    return V128{0, static_cast<long long>(field) << 32};
}

RXE_CLMUL V128 overlap_block(ConstBytes body)
{
    static_assert(crc_overlap == 12);
    return V128{static_cast<long long>(u64{load<u32>(body.data())} << 32), load<long long>(body.data() + 4)};
}

template <u32 Distance>
RXE_CLMUL V128 fold(V128 earlier, V128 later)
{
    const V128 factors{x_to_the<Distance + 32>, x_to_the<Distance - 32>};
    return (__builtin_ia32_pclmulqdq128(earlier, factors, 0x00) ^ later) ^
           __builtin_ia32_pclmulqdq128(earlier, factors, 0x11);
}

RXE_CLMUL u32 reduce(V128 block)
{
    const V128 bits96 = multiply(block, x_to_the<96>) ^ V128 { block[1], 0 };
    return (bits96 ^ multiply(multiply(bits96, barrett_quotient), full_polynomial))[1];
}

struct Blocks {
    V128 a, b, c, d;
};

// Folds four running blocks into one, and the last bytes, fewer than 64, onto that.
RXE_CLMUL u32 finish(const Blocks& blocks, const u8* at, u64 left)
{
    V128 block = fold<256>(fold<128>(blocks.a, blocks.b), fold<128>(blocks.c, blocks.d));
    if (left == 0)
        return reduce(block);
    for (; left >= 16; left -= 16, at += 16)
        block = fold<128>(block, load128(at));
    if (left == 0)
        return reduce(block);
    if (left == 8)
        return reduce(fold<64>(block, V128{0, load<long long>(at)}));
    const auto word = static_cast<long long>(u64{load<u32>(at)} << 32);
    return reduce(left == 4 ? fold<32>(block, V128{0, word})
                            : fold<96>(block, V128{word, load<long long>(at + 4)}));
}

template <u32 Size>
RXE_CLMUL void fold_in(Blocks& blocks, const u8* start)
{
#pragma GCC unroll 16
    for (const u8* at = start; at != start + Size; at += sizeof(Blocks))
        blocks = {fold<512>(blocks.a, load128(at)), fold<512>(blocks.b, load128(at + 16)),
                  fold<512>(blocks.c, load128(at + 32)), fold<512>(blocks.d, load128(at + 48))};
}

RXE_CLMUL u32 crc32_by_128(const CrcHead& head, u16 field, ConstBytes body)
{
    Blocks blocks{load128(&head[0]), load128(&head[16]), load128(&head[32]),
                  load128(&head[48]) | overlap_block(body)};
    if (field != 0) [[unlikely]]
        blocks.b |= field_block(field);
    const u8* at = body.data() + crc_overlap;
    u64 left = body.size() - crc_overlap;
    if (left == usual_mtu) {
        fold_in<usual_mtu>(blocks, at);
        return finish(blocks, at, 0);
    }
    for (; left >= 256; left -= 256, at += 256)
        fold_in<256>(blocks, at);
    for (; left >= 64; left -= 64, at += 64)
        fold_in<64>(blocks, at);
    return finish(blocks, at, left);
}

[[gnu::target("sse4.1,pclmul"), gnu::noinline]] u32 crc32_sse(const CrcHead& head, u16 field, ConstBytes body)
{
    return crc32_by_128(head, field, body);
}

// The same, in an encoding that needs no register copies.
[[gnu::target("avx2,pclmul")]] u32 crc32_avx(const CrcHead& head, u16 field, ConstBytes body)
{
    return crc32_by_128(head, field, body);
}

RXE_WIDE_CLMUL V256 load256(const u8* at)
{
    return *reinterpret_cast<const Unaligned256*>(at);
}

RXE_WIDE_CLMUL V256 fold_pair(V256 earlier, V256 later)
{
    const V256 factors{x_to_the<544>, x_to_the<480>, x_to_the<544>, x_to_the<480>};
    return (RXE_MULTIPLY_256(earlier, factors, 0x00) ^ later) ^ RXE_MULTIPLY_256(earlier, factors, 0x11);
}

[[gnu::target("avx2,pclmul,vpclmulqdq")]] u32 crc32_wide(const CrcHead& head, u16 field, ConstBytes body)
{
    const V128 overlap = overlap_block(body);
    V256 ab = load256(&head[0]) | V256{0, 0, 0, field_block(field)[1]};
    V256 cd = load256(&head[32]) | V256{0, 0, overlap[0], overlap[1]};
    const ConstBytes rest = body.subspan(crc_overlap);
    const u8* at = rest.data();
#pragma GCC unroll 4
    for (const u8* end = at + (rest.size() & ~63UL); at != end; at += 64) {
        ab = fold_pair(ab, load256(at));
        cd = fold_pair(cd, load256(at + 32));
    }
    return finish({V128{ab[0], ab[1]}, V128{ab[2], ab[3]}, V128{cd[0], cd[1]}, V128{cd[2], cd[3]}}, at,
                  rest.size() % 64);
}

#elif defined(__aarch64__)

u32 crc32_arm(u32 crc, ConstBytes bytes)
{
    const u8* at = bytes.data();
#pragma GCC unroll 8
    for (const u8* end = at + (bytes.size() & ~7UL); at != end; at += 8)
        asm(".arch_extension crc\n\tcrc32x %w0, %w0, %x1" : "+r"(crc) : "r"(load<u64>(at)));
    if (bytes.size() % 8 != 0)
        asm(".arch_extension crc\n\tcrc32w %w0, %w0, %w1" : "+r"(crc) : "r"(load<u32>(at)));
    return crc;
}

#endif

} // namespace

u32 crc32(rxe_simd level, const CrcHead& head, u16 field, ConstBytes body)
{
    RXE_ASSERT(body.size() >= crc_overlap && body.size() % 4 == 0);
    switch (level) {
#if defined(__x86_64__)
    case RXE_SIMD_CLMUL:
        return crc32_sse(head, field, body);
    case RXE_SIMD_AVX2:
        return crc32_avx(head, field, body);
    case RXE_SIMD_WIDE_CLMUL:
        return crc32_wide(head, field, body);
#elif defined(__aarch64__)
    case RXE_SIMD_ARM_CRC:
        return crc32_arm(crc32_arm(0, join(head, field, body)), body.subspan(crc_overlap));
#endif
    default:
        return crc32_portable(head, field, body);
    }
}

} // namespace rxe
