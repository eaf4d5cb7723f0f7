// Passes over a matrix whose rows are pixels and whose columns are channels.
#pragma once

#include <vector>

#include "lanes.h"
#include "memory.h"

namespace fused {

// One number a channel, with room to be read in whole vectors.
struct PerChannel : std::vector<float> {
  explicit PerChannel(Index channels) : vector(round_up(channels, lanes)) {}
};

// Calls visit(at, channel, count) for each vector, `at` being its place in the matrix.
template <class Visit>
void for_each_vector(Index rows, Index channels, const Visit& shared) {
  parallel_ranges(rows, rows_per_task(channels), [&](Index first, Index last) {
    const Visit visit = shared;  // a copy of its own stays in registers
    for (Index row = first; row < last; ++row) {
      for_vectors(channels, [&](Index channel, int count)
                                FUSED_INLINE { visit(row * channels + channel, channel, count); });
    }
  });
}

struct Terms {
  Vec first, second;
};

struct Sums {
  std::vector<double> first, second;
};

// For each channel, the sums of the two Terms that visit(at, channel, count) returns. The order of
// the additions depends only on the shape.
template <class Visit>
Sums sum_over_rows(Index rows, Index channels, const Visit& shared) {
  const Index grain = std::max({rows_per_task(channels), divide_up(rows, 256), Index(64)});
  const Index parts = divide_up(rows, grain), width = round_up(channels, 16);
  const Floats partial(parts * 2 * width);
  parallel_ranges(rows, grain, [&](Index first, Index last) {
    const Visit visit = shared;
    float* sums = partial.floats() + first / grain * 2 * width;
    std::fill_n(sums, 2 * width, 0.0f);
    for (Index row = first; row < last; ++row) {
      for_vectors(channels, [&](Index channel, int count) FUSED_INLINE {
        const Terms terms = visit(row * channels + channel, channel, count);
        store(sums + channel, load(sums + channel) + terms.first);
        store(sums + width + channel, load(sums + width + channel) + terms.second);
      });
    }
  });
  Sums total{std::vector<double>(channels), std::vector<double>(channels)};
  for (Index part = 0; part < parts; ++part) {
    const float* sums = partial.floats() + part * 2 * width;
    for (Index channel = 0; channel < channels; ++channel) {
      total.first[channel] += sums[channel];
      total.second[channel] += sums[width + channel];
    }
  }
  return total;
}

}  // namespace fused
