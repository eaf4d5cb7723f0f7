#include "token_product.h"

#include <array>

#include "cpu.h"

namespace fused {
namespace {

struct Tile {
  const Rows& left;
  Index first_row;
  const float* right;
  float* out;
  Index out_step;
  const char* upcoming;  // fetched, `upcoming_step` bytes for every four words of depth
  Index upcoming_step;
};

template <Number type, int rows, int vectors>
void compute(const Tile& tile) {
  Vec sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = Vec{};
  const Index chunk_step = tile.left.chunk_step, upcoming_step = tile.upcoming_step;
  const float *chunk = tile.left.data + tile.first_row * lanes, *line = tile.right;
  const char* upcoming = tile.upcoming;
  for (const float* end = line + tile.left.words * panel; line != end; chunk += chunk_step) {
    const float* ahead = chunk + chunk_step;
#pragma GCC unroll 1
    for (const float* words = chunk; words != chunk + lanes; words += 4) {
      __builtin_prefetch(upcoming, 0, 2);
      __builtin_prefetch(upcoming + 64, 0, 2);
      upcoming += upcoming_step;
#pragma GCC unroll 4
      for (int word = 0; word < 4; ++word, line += panel) {
        if (word < 2) __builtin_prefetch(ahead + 16 * word);
        Vec factors[vectors];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          factors[v] = load(line + v * lanes);
          if (v * lanes % 16 == 0) __builtin_prefetch(line + v * lanes + 256);
        }
#pragma GCC unroll 16
        for (int row = 0; row < rows; ++row) {
          const Vec value = splat(words[row * lanes + word]);
#pragma GCC unroll 4
          for (int v = 0; v < vectors; ++v) {
            sums[row][v] = add_dot<type>(value, factors[v], sums[row][v]);
          }
        }
      }
      ahead += 32;
    }
  }
  float* const out = tile.out;
  const Index out_step = tile.out_step;
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    store(out + i / vectors * out_step + i % vectors * lanes, sums[i / vectors][i % vectors]);
  }
}

template <Number type, int columns, size_t... fewer>
constexpr auto by_height(std::index_sequence<fewer...>) {
  return std::array{compute<type, fewer + 1, columns / lanes>...};
}

template <Number type>
FUSED_INLINE inline void finish(const Tile& tile, Index rows, Index column, Index width,
                                const Target& target) {
  const float *scales = tile.right + tile.left.words * panel, *totals = scales + panel;
  for (Index row = tile.first_row, i = 0; i < rows; ++row, ++i) {
    for (Index c = 0; c < width; c += lanes) {
      Vec value = load(tile.out + i * panel + c);
      if constexpr (type == Number::int8) {
        value = __builtin_convertvector(Ints(value), Vec) * load(scales + c) * tile.left.step[row] +
                load(totals + c) * tile.left.low[row];
      }
      target.result.write(target.start + row * target.step + column + c, column + c, value);
    }
  }
}

FUSED_INLINE inline void prefetch(Array array, Index start, Index step, Index rows) {
  for (Index row = 0; array && row < rows; ++row) {
    for (Index byte = 0; byte < panel * array.item_bytes(); byte += 64) {
      __builtin_prefetch(array.address(start + row * step) + byte, 0, 2);
    }
  }
}

}  // namespace

void multiply(const Rows& left, const Matrix& right, Index first, Index last, const Target& given,
              const float* next) {
  with_type(left.type, [&, target = given](auto type) {
    constexpr auto heights = std::make_index_sequence<strip>();
    static constexpr auto wide = by_height<type, panel>(heights);
    static constexpr auto narrow = by_height<type, type == Number::int8 ? panel : panel / 2>(heights);
    const Result& result = target.result;
    const bool is_plain = type != Number::int8 && result.array.type == Number::float32 &&
                          !result.bias && !result.addend && result.gelu == Gelu::none;
    // Tiles of equal heights: a low one would leave the multipliers waiting.
    const int tiles = divide_up(left.count, strip), height = left.count / tiles;
    const int taller = left.count % tiles;
    const Index upcoming_step = std::min<Index>(128, divide_up(4 * panel_bytes, tiles));
    alignas(64) float sums[strip * panel];
    for (Index column = first; column < last; column += panel) {
      const Index width = std::min<Index>(panel, last - column);
      const float* here = right.at(column);
      const float* after = column + panel < last ? here + right.panel_floats() : next ? next : here;
      Tile tile{left, 0, here, sums, panel, reinterpret_cast<const char*>(after), upcoming_step};
      for (int i = 0; i < tiles; ++i) {
        const Index rows = height + (i < taller);
        const Index at = target.start + tile.first_row * target.step + column;
        if (is_plain) {
          tile.out = static_cast<float*>(result.array.data) + at;
          tile.out_step = target.step;
        } else {
          prefetch(result.array, at, target.step, rows);
          if (result.addend.data != result.array.data) prefetch(result.addend, at, target.step, rows);
        }
        (width == panel ? wide : narrow)[rows - 1](tile);
        if (!is_plain) finish<type>(tile, rows, column, width, target);
        tile.first_row += rows;
        tile.upcoming += left.words / 4 * upcoming_step;
      }
    }
  });
}

// Whether the CPU, and the compiler, have the instruction that makes this Number's products fast.
extern "C" int fused_has_dot(Number type) {
#ifdef FUSED_BF16_DOT
  if (type == Number::bfloat16) return has_bf16();
#endif
#ifdef FUSED_INT8_DOT
  if (type == Number::int8) return true;
#endif
  return type == Number::float32;
}

}  // namespace fused
