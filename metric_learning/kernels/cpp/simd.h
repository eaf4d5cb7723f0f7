// Vectors as wide as the CPU's, and arrays of float32 or bfloat16 that are read through them.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#ifndef FUSED_LANES
#if defined(__AVX512F__)
#define FUSED_LANES 16
#elif defined(__AVX__)
#define FUSED_LANES 8
#else
#define FUSED_LANES 4
#endif
#endif

#define FUSED_INLINE __attribute__((always_inline))

namespace fused {

using Index = int64_t;
constexpr int lanes = FUSED_LANES;

// None of these needs to be aligned.
typedef float Vec __attribute__((vector_size(4 * lanes), aligned(4)));
typedef int32_t Ints __attribute__((vector_size(4 * lanes), aligned(4)));
typedef uint32_t Bits __attribute__((vector_size(4 * lanes), aligned(4)));
typedef uint16_t Halves __attribute__((vector_size(2 * lanes), aligned(2)));

constexpr Index divide_up(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index round_up(Index count, Index step) { return divide_up(count, step) * step; }

FUSED_INLINE inline Vec splat(float value) { return value - Vec{}; }
FUSED_INLINE inline Vec load(const float* from) { return *reinterpret_cast<const Vec*>(from); }
FUSED_INLINE inline void store(float* to, Vec value) { *reinterpret_cast<Vec*>(to) = value; }

// Each gives b if either is NaN. GCC would compare and blend.
#if FUSED_LANES == 16 && defined(__AVX512F__)
FUSED_INLINE inline Vec larger(Vec a, Vec b) { return _mm512_max_ps(a, b); }
FUSED_INLINE inline Vec smaller(Vec a, Vec b) { return _mm512_min_ps(a, b); }
#else
FUSED_INLINE inline Vec larger(Vec a, Vec b) { return a > b ? a : b; }
FUSED_INLINE inline Vec smaller(Vec a, Vec b) { return a < b ? a : b; }
#endif

// Keeps a NaN, so that a run that diverges is seen to.
FUSED_INLINE inline Vec relu(Vec x) { return larger(Vec{}, x); }

// a * b + c. Left to itself, GCC unfuses a chain of these on some CPUs.
FUSED_INLINE inline Vec multiply_add(Vec a, Vec b, Vec c) {
#if FUSED_LANES == 16 && defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif FUSED_LANES == 8 && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

// To and from bfloat16, which is the upper half of a float32.
#if FUSED_LANES == 16 && defined(__AVX512BF16__)
FUSED_INLINE inline Vec widened(Halves x) { return Vec(Bits(_mm512_cvtepu16_epi32(__m256i(x))) << 16); }
FUSED_INLINE inline Halves narrowed(Vec x) { return Halves(_mm512_cvtneps_pbh(x)); }
#else
FUSED_INLINE inline Vec widened(Halves x) { return Vec(__builtin_convertvector(x, Bits) << 16); }
FUSED_INLINE inline Halves narrowed(Vec x) {
  const Bits bits = Bits(x), nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return __builtin_convertvector(nearest_even, Halves);
}
#endif

// How numbers are stored or multiplied. Python's `PRECISIONS` lists them in this order.
enum class Number { float32, bfloat16, int8 };

constexpr int bytes_of(Number type) {
  return type == Number::float32 ? 4 : type == Number::bfloat16 ? 2 : 1;
}

// A view of float32 or bfloat16 numbers. The branch on the type is always predicted.
struct Array {
  void* data = nullptr;
  Number type = Number::float32;

  explicit operator bool() const { return data != nullptr; }
  int item_bytes() const { return type == Number::float32 ? 4 : 2; }
  char* address(Index at) const { return static_cast<char*>(data) + at * item_bytes(); }

  FUSED_INLINE Vec load(Index at) const {
    if (type == Number::float32) return fused::load(static_cast<const float*>(data) + at);
    return widened(*reinterpret_cast<const Halves*>(static_cast<uint16_t*>(data) + at));
  }

  FUSED_INLINE void store(Index at, Vec value) const {
    if (type == Number::float32) return fused::store(static_cast<float*>(data) + at, value);
    *reinterpret_cast<Halves*>(static_cast<uint16_t*>(data) + at) = narrowed(value);
  }

  // These touch only `count` numbers; the lanes beyond read as zero.
  FUSED_INLINE Vec load(Index at, int count) const {
    if (count == lanes) return load(at);
    alignas(64) char whole[sizeof(Vec)] = {};
    std::memcpy(whole, address(at), count * item_bytes());
    return Array{whole, type}.load(0);
  }

  FUSED_INLINE void store(Index at, Vec value, int count) const {
    if (count == lanes) return store(at, value);
    alignas(64) char whole[sizeof(Vec)];
    Array{whole, type}.store(0, value);
    std::memcpy(address(at), whole, count * item_bytes());
  }
};

// Calls visit(at, count) for each vector of [0, size). Only the last can be short.
template <class Visit>
FUSED_INLINE inline void for_vectors(Index size, const Visit& visit) {
  Index at = 0;
  for (; at + lanes <= size; at += lanes) visit(at, lanes);
  if (at < size) visit(at, int(size - at));
}

}  // namespace fused
