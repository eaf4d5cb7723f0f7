// A 32-bit word holds one float32, two bfloat16s or four int8s, and one instruction adds the dot
// product of two words to a sum. So one matrix product serves all three. Words travel as Vecs.
#pragma once

#include <type_traits>

#include "simd.h"

#if FUSED_LANES == 16 && defined(__AVX512BF16__)
#define FUSED_BF16_DOT "vdpbf16ps"
#endif
#if FUSED_LANES == 16 && defined(__AVX512VNNI__)
#define FUSED_INT8_DOT "vpdpbusd"
#elif FUSED_LANES == 8 && defined(__AVXVNNI__)
#define FUSED_INT8_DOT "%{vex%} vpdpbusd"
#endif

namespace fused {

constexpr int per_word(Number type) { return 4 / bytes_of(type); }

// Without VNNI, pairs of products are first summed in 16 bits, which leaves a weight seven.
#ifdef FUSED_INT8_DOT
constexpr int largest_weight = 127;
#else
constexpr int largest_weight = 63;
#endif

// The nearest integers, in the low bits.
FUSED_INLINE inline Bits rounded(Vec x) { return Bits(x + 0x1.8p23f); }

// Words of a line's vectors part(0), part(1) and so on. Neighbouring bfloat16s share a word, as
// they do in memory. Which int8s share one is free, since both factors are packed here.
template <Number type, class Part>
FUSED_INLINE inline Vec to_words(const Part& part) {
  if constexpr (type == Number::float32) {
    return part(0);
  } else if constexpr (type == Number::bfloat16) {
#ifdef FUSED_BF16_DOT
    return Vec(_mm512_cvtne2ps_pbh(part(1), part(0)));
#else
    const Halves halves[] = {narrowed(part(0)), narrowed(part(1))};
    Vec words;
    std::memcpy(&words, halves, sizeof words);
    return words;
#endif
  } else {
    Bits words = rounded(part(0));
#pragma GCC unroll 3
    for (int i = 1; i < 4; ++i) {
      const uint32_t below = (1 << 8 * i) - 1;
      words = words & below | rounded(part(i)) << 8 * i;
    }
    return Vec(words);
  }
}

// sum + a . b. In int8, a is unsigned, b is signed and the sum is an int32. Assembly, because GCC
// copies the sums about when it is given these intrinsics.
template <Number type>
FUSED_INLINE inline Vec add_dot(Vec a, Vec b, Vec sum) {
  if constexpr (type == Number::float32) {
    return multiply_add(a, b, sum);
  } else if constexpr (type == Number::bfloat16) {
#ifdef FUSED_BF16_DOT
    asm(FUSED_BF16_DOT " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    sum = multiply_add(Vec(Bits(a) & 0xffff0000), Vec(Bits(b) & 0xffff0000), sum);
    return multiply_add(Vec(Bits(a) << 16), Vec(Bits(b) << 16), sum);
#endif
  } else {
#ifdef FUSED_INT8_DOT
    asm(FUSED_INT8_DOT " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif FUSED_LANES == 16 && defined(__AVX512BW__) || FUSED_LANES == 8 && defined(__AVX2__)
    Vec pairs;
    asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(pairs)
        : "v"(a), "v"(b), "v"(Ints{} + 0x10001));
#else
    for (int shift = 0; shift < 32; shift += 8) {
      sum = Vec(Ints(sum) + Ints(Bits(a) >> shift & 255) * (Ints(Bits(b) << 24 - shift) >> 24));
    }
#endif
    return sum;
  }
}

// Calls work(constant), where `constant` is `type` and can be a template's argument.
template <class Work>
FUSED_INLINE inline void with_float_type(Number type, const Work& work) {
  if (type == Number::float32) work(std::integral_constant<Number, Number::float32>());
  if (type == Number::bfloat16) work(std::integral_constant<Number, Number::bfloat16>());
}

template <class Work>
FUSED_INLINE inline void with_type(Number type, const Work& work) {
  with_float_type(type, work);
  if (type == Number::int8) work(std::integral_constant<Number, Number::int8>());
}

}  // namespace fused
