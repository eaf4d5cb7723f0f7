// y = max_pool(relu(batch_norm(z))), halving each side and rounding up. The map before the pooling,
// the largest in a network, is never stored: only each window's winner is, and its value of z.
#include "normalization.h"

namespace fused {
namespace {

typedef uint8_t Bytes __attribute__((vector_size(lanes), aligned(1)));
constexpr int nobody = 255;  // the winner of a window that the ReLU shut

struct Pooling {
  explicit Pooling(const Call& call)
      : batch(call["z"].shape[0]),
        height(call["z"].shape[1]),
        width(call["z"].shape[2]),
        channels(call["z"].shape[3]),
        rows(divide_up(height, 2)),
        columns(divide_up(width, 2)),
        size(call.integer("size")),
        padding((size - 1) / 2) {}

  Index batch, height, width, channels, rows, columns;
  int size, padding;
};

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

std::vector<Shape> shapes(const Call& call) {
  const Pooling pool(call);
  const Shape y{pool.batch, pool.rows, pool.columns, pool.channels};
  const Shape kept = call.flag("for_backward") ? y : absent;
  return {y, {2, pool.channels}, kept, kept};
}

void forward(const Call& call) {
  const Pooling pool(call);
  const Normalization norm = Normalization::measure(call, call["z"]);
  const Array z = call["z"].array(), y = call["y"].array(), picked = call["picked"].array();
  uint8_t* winners = call["winners"].bytes();
  const float *factors = norm.factor.data(), *shifts = norm.shift.data();
  auto pool_line = [=](Index line) {
    const Index image = line / pool.rows, top = line % pool.rows * 2 - pool.padding;
    for (Index column = 0; column < pool.columns; ++column) {
      const Index left = column * 2 - pool.padding;
      Index starts[9];
      int taps[9], inside = 0;
      for (Index i = std::max<Index>(0, -top); i < pool.size && top + i < pool.height; ++i) {
        for (Index j = std::max<Index>(0, -left); j < pool.size && left + j < pool.width; ++j) {
          starts[inside] = ((image * pool.height + top + i) * pool.width + left + j) * pool.channels;
          taps[inside++] = i * pool.size + j;
        }
      }
      const Index out = (line * pool.columns + column) * pool.channels;
      for_vectors(pool.channels, [&](Index c, int count) FUSED_INLINE {
        const Vec factor = load(factors + c), shift = load(shifts + c);
        Vec source = z.load(starts[0] + c, count), best = multiply_add(source, factor, shift);
        Ints winner = Ints{} + taps[0];
        for (int i = 1; i < inside; ++i) {
          const Vec value = z.load(starts[i] + c, count), score = multiply_add(value, factor, shift);
          const Ints wins = score > best;
          best = wins ? score : best;
          source = wins ? value : source;
          winner = wins ? Ints{} + taps[i] : winner;
        }
        y.store(out + c, relu(best), count);
        if (!winners) return;
        picked.store(out + c, source, count);
        store_winners(winners + out + c, best > 0 ? winner : Ints{} + nobody, count);
      });
    }
  };
  const Index grain = rows_per_task(2 * pool.width * pool.channels);
  parallel_ranges(pool.batch * pool.rows, grain, [&](Index first, Index last) {
    const auto own = pool_line;
    for (Index line = first; line < last; ++line) own(line);
  });
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call["z"].shape, call["scale"].shape, call["scale"].shape};
}

void backward(const Call& call) {
  const Pooling pool(call);
  const Normalization norm = Normalization::saved(call);
  const Array z = call["z"].array(), picked = call["picked"].array();
  const Array dy = call["y@GRAD"].array(), dz = call["z@GRAD"].array();
  const uint8_t* winners = call["winners"].bytes();
  const float *mean = norm.mean.data(), *factor = norm.factor.data();
  const Index windows = pool.batch * pool.rows * pool.columns;
  const Sums sums = sum_over_rows(windows, pool.channels, [=](Index at, Index c, int count) FUSED_INLINE {
    const Vec g = load_winners(winners + at, count) == nobody ? Vec{} : dy.load(at, count);
    return Terms{g, g * (picked.load(at, count) - load(mean + c))};
  });
  const NormalizationGradient gradient(call, norm, sums, pool.batch * pool.height * pool.width);
  const float *slope = gradient.slope.data(), *offset = gradient.offset.data();
  const bool training = call.flag("training");

  // Each pixel collects from the windows that cover it, so no two tasks write to one place.
  auto spread_line = [=](Index line) {
    const Index image = line / pool.height, down = line % pool.height + pool.padding;
    for (Index column = 0; column < pool.width; ++column) {
      const Index across = column + pool.padding;
      Index starts[4];
      int taps[4], covering = 0;
      for (Index i = down % 2; i < pool.size && i <= down; i += 2) {
        for (Index j = across % 2; j < pool.size && j <= across; j += 2) {
          const Index row = (down - i) / 2, place = (across - j) / 2;
          if (row >= pool.rows || place >= pool.columns) continue;
          starts[covering] = ((image * pool.rows + row) * pool.columns + place) * pool.channels;
          taps[covering++] = i * pool.size + j;
        }
      }
      const Index at = (line * pool.width + column) * pool.channels;
      for_vectors(pool.channels, [&](Index c, int count) FUSED_INLINE {
        Vec g{};
        for (int i = 0; i < covering; ++i) {
          const Ints won = load_winners(winners + starts[i] + c, count) == taps[i];
          g += Vec(won & Ints(dy.load(starts[i] + c, count)));
        }
        g *= load(factor + c);
        if (training) g += (z.load(at + c, count) - load(mean + c)) * load(slope + c) + load(offset + c);
        dz.store(at + c, g, count);
      });
    }
  };
  const Index grain = rows_per_task(pool.width * pool.channels);
  parallel_ranges(pool.batch * pool.height, grain, [&](Index first, Index last) {
    const auto own = spread_line;
    for (Index line = first; line < last; ++line) own(line);
  });
}

const Operator batch_norm_pool(
    "batch_norm_pool",
    {{"z", "scale", "bias", "running_mean", "running_var"},
     {{"y", "z"}, {"statistics", "float32"}, {"winners", "uint8"}, {"picked", "z"}},
     shapes,
     forward},
    {{"z", "scale", "bias", "statistics", "winners", "picked", "y@GRAD"},
     {{"z@GRAD", "z"}, {"scale@GRAD", "float32"}, {"bias@GRAD", "float32"}},
     gradient_shapes,
     backward});

}  // namespace
}  // namespace fused
