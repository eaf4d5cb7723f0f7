#include "token_product.h"

#include <array>

#include "cpu.h"
#include "gelu_table.h"
#include "tile.h"

namespace fused {
namespace {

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

// The vector registers, with the members that MatrixUnits has.
template <Number type>
struct VectorUnits {
  // Tiles of equal heights: a low one would leave the multipliers waiting.
  static Tiling tiling(Index rows) {
    const int count = divide_up(rows, strip);
    return {count, int(rows / count), int(rows % count),
            std::min<Index>(128, divide_up(4 * panel_bytes, count))};
  }

  static bool write_exactly(Index) { return true; }

  void compute(const Tile& tile, Index rows, Index columns) const {
    constexpr auto heights = std::make_index_sequence<strip>();
    static constexpr auto wide = by_height<type, panel>(heights);
    static constexpr auto narrow = by_height<type, type == Number::int8 ? panel : panel / 2>(heights);
    (columns == panel ? wide : narrow)[rows - 1](tile);
  }
};

// Each step is taken for a whole row of the tile, so that its vectors' chains overlap.
template <Number type, bool has_gelu>
FUSED_INLINE inline void finish_tile(const Tile& tile, Index rows, Index column,
                                     const Target& target) {
  const Finish finish = target.finish;  // copies stay in registers
  const GeluTable& gelu = GeluTable::of(finish.gelu);
  constexpr int vectors = panel / lanes;
  const float *sums = tile.out, *row_steps = tile.left.step, *row_lows = tile.left.low;
  Vec values[vectors], scales[vectors], totals[vectors], biases[vectors];
  const auto each = [&](const auto& work) FUSED_INLINE {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) work(values[v], v * lanes);
  };
  each([&](Vec, int c) FUSED_INLINE {
    scales[c / lanes] = load(tile.right + tile.left.words * panel + c);
    totals[c / lanes] = load(tile.right + (tile.left.words + 1) * panel + c);
    biases[c / lanes] = finish.bias ? load(finish.bias + column + c) : Vec{};
  });
  const Index step = target.step, end = tile.first_row + rows;
  Index at = target.start + tile.first_row * step + column;
  for (Index row = tile.first_row; row < end; ++row, sums += panel, at += step) {
    each([&](Vec& x, int c) FUSED_INLINE {
      const int v = c / lanes;
      if constexpr (type == Number::int8) {
        const Vec sum = __builtin_convertvector(Ints(load(sums + c)), Vec);
        const Vec offset = multiply_add(totals[v], splat(row_lows[row]), biases[v]);
        x = multiply_add(sum * scales[v], splat(row_steps[row]), offset);
      } else {
        x = load(sums + c) + biases[v];
      }
    });
    if (has_gelu && finish.slope) {
      each([&](Vec x, int c) FUSED_INLINE { finish.slope.store(at + c, gelu.slope(x)); });
    }
    if (has_gelu) each([&](Vec& x, int) FUSED_INLINE { x = gelu.value(x); });
    if (finish.addend) each([&](Vec& x, int c) FUSED_INLINE { x += finish.addend.load(at + c); });
    if (finish.array) {
      each([&](Vec x, int c) FUSED_INLINE { finish.array.store(at + c, x); });
    } else if constexpr (type != Number::int8) {
      float* out = target.factor->at(row, (target.start + column) / per_word(type));
#pragma GCC unroll 4
      for (int v = 0; v < panel / lanes; v += per_word(type), out += target.factor->chunk_step) {
        store(out, to_words<type>([&](int part) FUSED_INLINE { return values[v + part]; }));
      }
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

template <Number type, class Units>
void multiply_on(const Units& units, const Rows& left, const Matrix& right, Index first, Index last,
                 const Target target, const float* next) {
  const Finish& finish = target.finish;
  const bool has_gelu = finish.gelu != Gelu::none;
  const bool is_plain = type != Number::int8 && finish.array.type == Number::float32 &&
                        !finish.bias && !finish.addend && !has_gelu && !target.factor;
  const auto [tiles, height, taller, upcoming_step] = units.tiling(left.count);
  alignas(64) float sums[MatrixUnits::tile_rows * panel];
  for (Index column = first; column < last; column += panel) {
    const Index width = std::min<Index>(panel, last - column);
    const float* here = right.at(column);
    const float* after = column + panel < last ? here + right.panel_floats() : next ? next : here;
    Tile tile{left, 0, here, sums, panel, reinterpret_cast<const char*>(after), upcoming_step};
    for (int i = 0; i < tiles; ++i) {
      const Index rows = std::min<Index>(height + (i < taller), left.count - tile.first_row);
      const Index at = target.start + tile.first_row * target.step + column;
      float* const place = is_plain ? static_cast<float*>(finish.array.data) + at : nullptr;
      const bool is_direct = is_plain && units.write_exactly(rows);
      tile.out = is_direct ? place : sums;
      tile.out_step = is_direct ? target.step : panel;
      if (!is_plain) {
        prefetch(finish.array, at, target.step, rows);
        prefetch(finish.slope, at, target.step, rows);
        if (finish.addend.data != finish.array.data) prefetch(finish.addend, at, target.step, rows);
      }
      units.compute(tile, rows, width);
      if (has_gelu) {
        finish_tile<type, true>(tile, rows, column, target);
      } else if (!is_plain) {
        finish_tile<type, false>(tile, rows, column, target);
      } else if (!is_direct) {
        for (Index row = 0; row < rows; ++row) {
          std::copy_n(sums + row * panel, width, place + row * target.step);
        }
      }
      tile.first_row += rows;
      tile.upcoming += left.words / 4 * upcoming_step;
    }
  }
}

}  // namespace

void multiply(const Rows& left, const Matrix& right, Index first, Index last, const Target& target,
              const float* next) {
  with_type(left.type, [&](auto type) {
    if (MatrixUnits::take(type)) {
      multiply_on<type>(MatrixUnits(), left, right, first, last, target, next);
    } else {
      multiply_on<type>(VectorUnits<type>(), left, right, first, last, target, next);
    }
  });
}

// Whether the CPU, and the compiler, have the instruction that makes this Number's products fast.
extern "C" int fused_has_dot(Number type) {
#ifdef FUSED_BF16_DOT
  if (type == Number::bfloat16) return has_amx() ? MatrixUnits::take(type) : has_bf16();
#endif
#ifdef FUSED_INT8_DOT
  if (type == Number::int8) return true;
#endif
  return type == Number::float32;
}

}  // namespace fused
