// A tile's sums on AMX. Registers 0 to 3 hold the sums, 4 and 5 the rows, 6 and 7 the columns.
#include "cpu.h"
#include "tile.h"

namespace fused {

#ifdef FUSED_AMX
namespace {

constexpr Index row_bytes = lanes * float_bytes, lower = MatrixUnits::register_rows;

// The intrinsics paste a register's number into their text, so this cannot be a function.
#define FUSED_ADD_PRODUCT(sums, a, b)                          \
  if constexpr (type == Number::int8) _tile_dpbusd(sums, a, b); \
  else _tile_dpbf16ps(sums, a, b)

template <Number type, bool has_lower>
void compute_half(const Tile& tile, Index column) {
  const float *chunk = tile.left.data + tile.first_row * lanes, *line = tile.right + column;
  const Index chunk_step = tile.left.chunk_step, upcoming_bytes = 2 * tile.upcoming_step;
  const char* upcoming = tile.upcoming + (column ? tile.left.words / lanes * upcoming_bytes : 0);
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  for (Index left = tile.left.words; left; left -= lanes, chunk += chunk_step, line += lanes * panel) {
    _tile_loadd(4, chunk, row_bytes);
    _tile_loadd(6, line, panel_bytes);
    FUSED_ADD_PRODUCT(0, 4, 6);
    _tile_loadd(7, line + lanes, panel_bytes);
    FUSED_ADD_PRODUCT(1, 4, 7);
    if (has_lower) {
      _tile_loadd(5, chunk + lower * lanes, row_bytes);
      FUSED_ADD_PRODUCT(2, 5, 6);
      FUSED_ADD_PRODUCT(3, 5, 7);
    }
    for (const char* end = upcoming + upcoming_bytes; upcoming < end; upcoming += 64) {
      __builtin_prefetch(upcoming, 0, 2);
    }
  }
  float* const out = tile.out + column;
  const Index step = tile.out_step;
  _tile_stored(0, out, step * float_bytes);
  _tile_stored(1, out + lanes, step * float_bytes);
  if (has_lower) {
    _tile_stored(2, out + lower * step, step * float_bytes);
    _tile_stored(3, out + lower * step + lanes, step * float_bytes);
  }
}

template <Number type>
void compute_halves(const Tile& tile, Index rows, Index columns) {
  const auto half = rows > lower ? compute_half<type, true> : compute_half<type, false>;
  for (Index column = 0; column < columns; column += 2 * lanes) half(tile, column);
}

}  // namespace

// oneDNN's answer comes with the system's permission to use the registers.
bool MatrixUnits::take(Number type) {
  static const bool exist = has_amx();
  return exist && type != Number::float32;
}

MatrixUnits::MatrixUnits() {
  struct alignas(64) Shapes {
    uint8_t palette = 1, reserved[15] = {};
    uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Shapes shapes;
  _tile_loadconfig(&shapes);
}

MatrixUnits::~MatrixUnits() { _tile_release(); }

void MatrixUnits::compute(const Tile& tile, Index rows, Index columns) const {
  asm volatile("" ::: "memory");  // GCC's intrinsics do not say that they read it
  if (tile.left.type == Number::int8) {
    compute_halves<Number::int8>(tile, rows, columns);
  } else {
    compute_halves<Number::bfloat16>(tile, rows, columns);
  }
}

#else
bool MatrixUnits::take(Number) { return false; }
MatrixUnits::MatrixUnits() {}
MatrixUnits::~MatrixUnits() {}
void MatrixUnits::compute(const Tile&, Index, Index) const {}
#endif

}  // namespace fused
