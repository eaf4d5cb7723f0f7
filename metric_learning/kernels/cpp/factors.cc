#include "factors.h"

#include <algorithm>
#include <cmath>

#include "lanes.h"

namespace fused {
namespace {

constexpr float tiny = 1e-30f;

struct Range {
  float low, high;

  // Of zero and read(0) to read(size). A NaN among them makes it NaN, and so the product too.
  template <class Read>
  FUSED_INLINE static Range of(Index size, const Read& read) {
    Vec high{}, low{}, sum{};
    for (Index at = 0; at < size; at += 4 * lanes) {
      const Vec a = read(at), b = read(at + lanes), c = read(at + 2 * lanes), d = read(at + 3 * lanes);
      high = larger(larger(larger(a, b), larger(c, d)), high);
      low = smaller(smaller(smaller(a, b), smaller(c, d)), low);
      sum += (a + b) + (c + d);
    }
    return {-lane_max(-low), lane_sum(sum - sum) + lane_max(high)};
  }
};

// One word for each of `lanes` places, from the lines that share it (not in int8).
template <Number type>
FUSED_INLINE inline Vec words_down(const Lines& lines, Index word, Index place) {
  if (type == Number::float32) return lines.load(word, place);
  const Bits even = Bits(lines.load(2 * word, place)), odd = Bits(lines.load(2 * word + 1, place));
  return Vec((even + 0x8000) >> 16 | (odd + 0x8000) & 0xffff0000);
}

// Zero is one of a row's levels: a late hidden layer is nearly all zeros, whose errors would add up.
// The ranges of a few rows come first, so that no row waits for its own.
template <Number stored>
void quantize(const Rows rows, const Lines lines, Index first_row) {
  const Array array{lines.array.data, stored};
  for (Index top = 0; top < lines.count; top += rows_at_once) {
    const Index end = std::min(top + rows_at_once, lines.count);
    for (Index i = top; i < end; ++i) {
      const Index start = lines.start + i * lines.step;
      const Range range =
          Range::of(4 * rows.words, [&](Index at) FUSED_INLINE { return array.load(start + at); });
      const float step = (range.high - range.low + tiny) * (1.0f / 254);
      rows.low[first_row + i] = std::floor(range.low / step) * step;
      rows.step[first_row + i] = step;
    }
    for (Index i = top, row = first_row + top; i < end; ++i, ++row) {
      const float low = rows.low[row], levels_per_unit = 1 / rows.step[row];
      const Index start = lines.start + i * lines.step;
      float* out = rows.at(row, 0);
      for (Index at = start; at < start + 4 * rows.words; at += 4 * lanes, out += rows.chunk_step) {
        store(out, to_words<Number::int8>([&](int part) FUSED_INLINE {
                return (array.load(at + part * lanes) - low) * levels_per_unit;
              }));
      }
    }
  }
}

}  // namespace

void Rows::set(const Lines& given, Index first_row) const {
  if (type == Number::int8) {
    const bool is_wide = given.array.type == Number::float32;
    return (is_wide ? quantize<Number::float32> : quantize<Number::bfloat16>)(*this, given, first_row);
  }
  with_float_type(type, [&](auto type) {
    const Rows self = *this;  // copies stay in registers
    const Lines lines = given;
    for (Index i = 0; i < lines.count; ++i) {
      float* out = self.at(first_row + i, 0);
      for (Index word = 0; word < self.words; word += lanes, out += self.chunk_step) {
        store(out, lines.words<type>(i, word));
      }
    }
  });
}

void Rows::set_from_columns(const Lines& given) const {
  with_float_type(type, [&](auto type) {
    const Lines lines = given;
    for (Index word = 0; word < words; word += lanes) {
      for (Index row = 0; row < count; row += lanes) {
        Vec square[lanes];
        for (int i = 0; i < lanes; ++i) square[i] = words_down<type>(lines, word + i, row);
        transpose(square);
        std::memcpy(at(row, word), square, std::min<Index>(lanes, count - row) * sizeof(Vec));
      }
    }
  });
}

void Matrix::set_from_columns(Index column, const Lines& given) const {
  with_type(type, [&](auto type) {
    const Lines lines = given;
    float* const out = at(column);
    Vec scale{}, levels_per_unit{};
    if constexpr (type == Number::int8) {
      for (int i = 0; i < lanes; ++i) {
        const Range range = Range::of(4 * words, [&](Index at) { return lines.load(column + i, at); });
        scale[i] = (std::max(range.high, -range.low) + tiny) / largest_weight;
      }
      levels_per_unit = 1 / scale;
    }
    Vec total{};
    for (Index word = 0; word < words; word += lanes) {
      Vec square[lanes];
      for (int i = 0; i < lanes; ++i) {
        const auto levels = [&](int part) FUSED_INLINE {
          return lines.load(column + i, 4 * word + part * lanes) * levels_per_unit[i];
        };
        square[i] = type == Number::int8 ? to_words<type>(levels) : lines.words<type>(column + i, word);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) {
        store(out + (word + i) * panel, square[i]);
        if (type == Number::int8) total = add_dot<type>(Vec(Ints{} + 0x01010101), square[i], total);
      }
    }
    store(out + words * panel, scale);
    store(out + (words + 1) * panel, scale * __builtin_convertvector(Ints(total), Vec));
  });
}

void Matrix::set_from_rows(Index column, const Lines& given) const {
  with_float_type(type, [&](auto type) {
    const Lines lines = given;
    float* const out = at(column);
    for (Index word = 0, end = words; word < end; ++word) {
#pragma GCC unroll 4
      for (int c = 0; c < panel; c += lanes) {
        store(out + word * panel + c, words_down<type>(lines, word, column + c));
      }
    }
  });
}

}  // namespace fused
