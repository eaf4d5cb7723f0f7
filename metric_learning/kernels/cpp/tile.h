// A few rows of a token product by one panel: what the vector units and AMX's matrix units compute.
#pragma once

#include "factors.h"

#if FUSED_LANES == 16 && defined(__AMX_BF16__) && defined(__AMX_INT8__)
#define FUSED_AMX
#endif

namespace fused {

struct Tile {
  const Rows& left;
  Index first_row;
  const float* right;
  float* out;
  Index out_step;
  const char* upcoming;  // fetched, `upcoming_step` bytes for every four words of depth
  Index upcoming_step;
};

// How a block's rows are cut into tiles: `count` of `height` rows, the first `taller` with one more.
struct Tiling {
  int count, height, taller;
  Index upcoming_step;
};

// A matrix register holds 16 rows of 16 words, so the packed factors load into it as they are.
// While this lives, the thread's registers have that shape.
class MatrixUnits {
 public:
  static constexpr int register_rows = 16, tile_rows = 2 * register_rows;

  static bool take(Number type);

  MatrixUnits();
  ~MatrixUnits();

  static Tiling tiling(Index rows) {
    const int count = divide_up(rows, tile_rows);
    return {count, tile_rows, 0, round_up(divide_up(4 * panel_bytes, count), 32)};
  }

  // They write whole registers: `rows` is rounded up to 16, and the extra rows are rubbish.
  static bool write_exactly(Index rows) { return rows % register_rows == 0; }

  void compute(const Tile&, Index rows, Index columns) const;
};

}  // namespace fused
