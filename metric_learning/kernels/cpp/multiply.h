// The float32 matrix product, on one thread, for blocks that lie in its cache.
#pragma once

#include "simd.h"

namespace fused {

// A block of `strip` x `panel` sums fills the vector registers.
constexpr int strip = 6;
constexpr int panel = lanes == 16 ? 4 * lanes : 2 * lanes;

// The depth at which a panel still fits in the first-level cache.
constexpr Index panel_depth = lanes == 16 ? 128 : 256;

constexpr Index float_bytes = sizeof(float), panel_bytes = panel * float_bytes;

// A row length that keeps the rows of a matrix out of each other's cache sets.
constexpr Index padded(Index width) { return round_up(width, 32) + 16; }

struct Left {
  const float* data;
  Index row_step, depth_step;
};

// Memory to be fetched into the cache, bit by bit, while a product is computed.
struct Upcoming {
  const void* data = nullptr;
  Index bytes = 0;
};

// Ranges of memory that a task will soon need, shared out among the products that come first.
class Backlog {
 public:
  explicit Backlog(Index products) : products_(products) {}

  // Numbers [from, to) of `array`, if there is one.
  void add(Array array, Index from, Index to) {
    if (!array || to <= from) return;
    ranges_[count_++] = {array.address(from), (to - from) * array.item_bytes()};
    total_ += (to - from) * array.item_bytes();
  }

  Upcoming take() {
    if (done_ == count_) return {};
    Upcoming& rest = ranges_[done_];
    const Index share = divide_up(total_, products_ > count_ ? products_ - count_ + 1 : 1);
    const Upcoming part{rest.data, share < rest.bytes ? share : rest.bytes};
    rest = {static_cast<const char*>(rest.data) + part.bytes, rest.bytes - part.bytes};
    done_ += rest.bytes == 0;
    return part;
  }

 private:
  Upcoming ranges_[3];
  Index products_, total_ = 0, count_ = 0, done_ = 0;
};

// out[rows][panel] = left[rows][depth] x right[depth][panel], plus `out` itself if `accumulate`.
void multiply(Left left, const float* right, Index rows, Index depth, float* out, Index out_step,
              bool accumulate, Upcoming first = {}, Upcoming second = {});

}  // namespace fused
