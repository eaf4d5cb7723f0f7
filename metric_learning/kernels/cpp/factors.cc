#include "factors.h"

#include <algorithm>

#include "lanes.h"

namespace fused {
namespace {

constexpr float tiny = 1e-30f;

struct Range {
  float low, high;

  // Of read(0) to read(size). A NaN among them makes it NaN, and so the product too.
  template <class Read>
  FUSED_INLINE static Range of(Index size, const Read& read) {
    Vec high = read(0), low = high, nan{};
    for (Index at = 0; at < size; at += lanes) {
      const Vec value = read(at);
      high = larger(value, high);
      low = smaller(value, low);
      nan = Vec(Bits(nan) | Bits(value - value));
    }
    return {-lane_max(-low), lane_sum(nan) + lane_max(high)};
  }
};

// One word for each of `lanes` places, from the lines that share it.
template <Number type>
FUSED_INLINE inline Vec words_down(const Lines& lines, Index word, Index place) {
  const Index line = (word & -lanes) * per_word(type) + (word & lanes - 1);
  return to_words<type>([&](int part) FUSED_INLINE { return lines.load(line + part * lanes, place); });
}

}  // namespace

void Rows::set(const Lines& given, Index first_row) const {
  with_type(type, [&](auto type) {
    const Rows self = *this;  // copies stay in registers
    const Lines lines = given;
    for (Index i = 0, row = first_row; i < lines.count; ++i, ++row) {
      const Index start = lines.start + i * lines.step;
      const auto read = [&](Index at) FUSED_INLINE { return lines.array.load(start + at); };
      float lowest = 0, levels_per_unit = 1;
      if constexpr (type == Number::int8) {
        const Range range = Range::of(4 * words, read);
        low[row] = lowest = range.low;
        step[row] = (range.high - range.low + tiny) / 255;
        levels_per_unit = 1 / step[row];
      }
      float* out = self.at(row, 0);
      for (Index word = 0; word < self.words; word += lanes, out += self.chunk_step) {
        store(out, to_words<type>([&](int part) FUSED_INLINE {
                const Vec value = read(word * per_word(type) + part * lanes);
                return type == Number::int8 ? (value - lowest) * levels_per_unit : value;
              }));
      }
    }
  });
}

void Rows::set_from_columns(const Lines& given) const {
  with_type(type, [&](auto type) {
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
        square[i] = to_words<type>([&](int part) FUSED_INLINE {
          const Vec value = lines.load(column + i, word * per_word(type) + part * lanes);
          return type == Number::int8 ? value * levels_per_unit[i] : value;
        });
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
  with_type(type, [&](auto type) {
    const Lines lines = given;
    float* const out = at(column);
    for (Index word = 0, end = words; word < end; ++word) {
      store(out + word * panel, words_down<type>(lines, word, column));
    }
  });
}

}  // namespace fused
