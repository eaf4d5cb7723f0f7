// The two factors of a product of tokens, packed into words. Neither owns its memory.
#pragma once

#include <algorithm>

#include "multiply.h"
#include "words.h"

namespace fused {

// The words that hold `depth` numbers, in whole vectors.
constexpr Index words_for(Number type, Index depth) {
  return divide_up(depth, lanes * per_word(type)) * lanes;
}

// A row's sums and extremes take long to arrive, so this many rows go through each step together.
constexpr Index rows_at_once = 8;

// `count` lines of numbers, `step` apart. Lines beyond those read as zeros.
struct Lines {
  Array array;
  Index start, step, count;
  const float* scale = nullptr;  // a factor for each line

  FUSED_INLINE Vec load(Index line, Index at) const {
    if (line >= count) return Vec{};
    const Vec value = array.load(start + line * step + at);
    return scale ? value * scale[line] : value;
  }

  // A vector of a line's words, from word number `word` on (not in int8).
  template <Number type>
  FUSED_INLINE Vec words(Index line, Index word) const {
    if (type == array.type && !scale && line < count) {
      return fused::load(reinterpret_cast<float*>(array.address(start + line * step)) + word);
    }
    return to_words<type>(
        [&](int part) FUSED_INLINE { return load(line, word * per_word(type) + part * lanes); });
  }

  // Up to `most` of them, from `first`.
  Lines some(Index first, Index most) const {
    return {array, start + first * step, step, std::min(most, count - first)};
  }
};

// The left factor: [words / lanes][rows][lanes]. In int8 a row is low + step * (0 to 255).
struct Rows {
  // AMX reads rows sixteen at a time, and so past the last.
  static Index floats(Number type, Index count, Index depth) {
    return (count | 1) * words_for(type, depth) + round_up(2 * count, 16) + 16 * lanes;
  }

  Rows(Number type, Index count, Index depth, float* room)
      : type(type),
        count(count),
        words(words_for(type, depth)),
        chunk_step((count | 1) * lanes),  // odd, to spread a row over the cache's sets
        data(room),
        low(room + (count | 1) * words),
        step(low + count) {}

  // A row from each line, starting at `first_row`. Reads whole vectors of words.
  void set(const Lines&, Index first_row = 0) const;
  // Every row, each from its place in every line (not in int8). Reads whole vectors of places.
  void set_from_columns(const Lines&) const;

  float* at(Index row, Index word) const { return data + word / lanes * chunk_step + row * lanes; }

  Number type;
  Index count, words, chunk_step;
  float *data, *low, *step;
};

// The right factor, in panels. A panel is [words][panel], then two lines
// for int8: each column's scale, and the sum of its weights.
struct Matrix {
  Matrix(Number type, Index depth, Index columns, float* room = nullptr)
      : type(type),
        words(words_for(type, depth)),
        columns(round_up(columns, panel)),
        data(room) {}

  Index panel_floats() const { return (words + 2) * panel; }
  Index floats() const { return columns / panel * panel_floats(); }
  float* end() const { return data + floats(); }
  float* at(Index column) const {
    return data + column / panel * panel_floats() + column % panel;
  }

  // Fills `lanes` columns, from as many lines.
  void set_from_columns(Index column, const Lines&) const;
  // Fills a panel, from that part of every line (not in int8).
  void set_from_rows(Index column, const Lines&) const;

  Number type;
  Index words, columns;
  float* data;
};

}  // namespace fused
