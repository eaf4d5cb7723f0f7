#include "pooling.h"

namespace fused {
namespace {

typedef uint8_t Bytes __attribute__((vector_size(lanes), aligned(1)));
constexpr int nobody = 255;  // the winner of a window that the ReLU shut

FUSED_INLINE inline Ints load_winners(const uint8_t* from, int count) {
  Bytes bytes{};
  std::memcpy(&bytes, from, count);
#if FUSED_LANES == 8 && defined(__AVX2__)  // GCC would widen these one by one
  return Ints(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(bytes))));
#elif FUSED_LANES == 16 && defined(__AVX512F__)
  return Ints(_mm512_cvtepu8_epi32(__m128i(bytes)));
#else
  return __builtin_convertvector(bytes, Ints);
#endif
}

FUSED_INLINE inline void store_winners(uint8_t* to, Ints winners, int count) {
  const Bytes bytes = __builtin_convertvector(__builtin_convertvector(winners, Halves), Bytes);
  std::memcpy(to, &bytes, count);
}

// Calls a copy of `visit` for each of `lines` lines, which hold `width` numbers each.
template <class Visit>
void for_each_line(Index lines, Index width, const Visit& shared) {
  parallel_ranges(lines, rows_per_task(width), [&](Index first, Index last) {
    const Visit visit = shared;
    for (Index line = first; line < last; ++line) visit(line);
  });
}

}  // namespace

void Pooling::forward(const Normalization& norm, Array z, Array y, Winners winners) const {
  const float *factors = norm.factor.data(), *shifts = norm.shift.data();
  for_each_line(batch * rows, 2 * width * channels, [=, *this](Index line) {
    const Index image = line / rows, top = line % rows * 2 - padding;
    for (Index column = 0; column < columns; ++column) {
      const Index left = column * 2 - padding;
      Index starts[9];
      int taps[9], inside = 0;
      for (Index i = std::max<Index>(0, -top); i < size && top + i < height; ++i) {
        for (Index j = std::max<Index>(0, -left); j < size && left + j < width; ++j) {
          starts[inside] = ((image * height + top + i) * width + left + j) * channels;
          taps[inside++] = i * size + j;
        }
      }
      const Index out = (line * columns + column) * channels;
      for_vectors(channels, [&](Index c, int count) FUSED_INLINE {
        const Vec factor = load(factors + c), shift = load(shifts + c);
        Vec source = z.load(starts[0] + c, count), best = multiply_add(source, factor, shift);
        Ints winner = Ints{} + taps[0];
        for (int i = 1; i < inside; ++i) {
          const Vec value = z.load(starts[i] + c, count),
                    score = multiply_add(value, factor, shift);
          const Ints wins = score > best;
          best = wins ? score : best;
          source = wins ? value : source;
          winner = wins ? Ints{} + taps[i] : winner;
        }
        y.store(out + c, relu(best), count);
        if (!winners.taps) return;
        winners.z.store(out + c, source, count);
        store_winners(winners.taps + out + c, best > 0 ? winner : Ints{} + nobody, count);
      });
    }
  });
}

Sums Pooling::gradient_sums(const Normalization& norm, Winners winners, Array dy) const {
  const float* mean = norm.mean.data();
  const auto visit = [=](Index at, Index c, int count) FUSED_INLINE {
    const Vec g = load_winners(winners.taps + at, count) == nobody ? Vec{} : dy.load(at, count);
    return Terms{g, g * (winners.z.load(at, count) - load(mean + c))};
  };
  return sum_over_rows(batch * rows * columns, channels, visit);
}

// Each pixel collects from the windows that cover it, so no two tasks write to one place.
void Pooling::backward(const Normalization& norm, const NormalizationGradient& gradient,
                       Winners winners, Array z, Array dy, Array dz) const {
  const float *mean = norm.mean.data(), *factor = norm.factor.data();
  const float *slope = gradient.slope.data(), *offset = gradient.offset.data();
  for_each_line(batch * height, width * channels, [=, *this](Index line) {
    const Index image = line / height, down = line % height + padding;
    for (Index column = 0; column < width; ++column) {
      const Index across = column + padding;
      Index starts[4];
      int taps[4], covering = 0;
      for (Index i = down % 2; i < size && i <= down; i += 2) {
        for (Index j = across % 2; j < size && j <= across; j += 2) {
          const Index row = (down - i) / 2, place = (across - j) / 2;
          if (row >= rows || place >= columns) continue;
          starts[covering] = ((image * rows + row) * columns + place) * channels;
          taps[covering++] = i * size + j;
        }
      }
      const Index at = (line * width + column) * channels;
      for_vectors(channels, [&](Index c, int count) FUSED_INLINE {
        Vec g{};
        for (int i = 0; i < covering; ++i) {
          const Ints won = load_winners(winners.taps + starts[i] + c, count) == taps[i];
          g += Vec(won & Ints(dy.load(starts[i] + c, count)));
        }
        g *= load(factor + c);
        if (z) g += (z.load(at + c, count) - load(mean + c)) * load(slope + c) + load(offset + c);
        dz.store(at + c, g, count);
      });
    }
  });
}

}  // namespace fused
