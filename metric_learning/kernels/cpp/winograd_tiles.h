// Moves the 4 x 4 tiles of a batch of maps into Winograd's domain, and back.
#pragma once

#include "multiply.h"
#include "patches.h"
#include "winograd_transforms.h"

namespace fused {

// One matrix, a row a tile and a column a channel, for each of the 36 planes.
struct Planes {
  float* data;
  Index plane_step, row_step;
  Index band, band_step;  // columns lie side by side in bands of this many, a power of two

  // The left side of a product, or its result: each row is one run.
  static Planes in_rows(float* data, Index rows, Index columns) {
    return {data, padded(rows * row_length(columns)), row_length(columns), panel, panel};
  }
  // Each band is one run. The right side of a product has bands of one panel.
  static Planes in_bands(float* data, Index rows, Index columns, Index band = panel) {
    return {data, padded(rows * round_up(columns, band)), band, band, rows * band};
  }
  // Room for either, if the columns fill their bands.
  static Index floats(Index rows, Index columns) {
    return planes * padded(rows * row_length(columns));
  }
  static Index row_length(Index columns) { return columns > 64 ? padded(columns) : columns; }

  FUSED_INLINE float* at(int plane, Index row, Index column) const {
    return data + plane * plane_step + row * row_step +
           (column >> __builtin_ctzl(band)) * band_step + (column & (band - 1));
  }
  Planes from_row(Index row) const { return starting(at(0, row, 0)); }
  Planes from_column(Index left) const { return starting(at(0, 0, left)); }
  Planes starting(float* start) const { return {start, plane_step, row_step, band, band_step}; }
};

struct Tiles {
  Index batch, height, width;

  Index count() const { return batch * divide_up(height, 4) * divide_up(width, 4); }
  Place place(Index tile) const { return {tile, divide_up(height, 4), divide_up(width, 4)}; }

  // The first pixel of the row of tiles that `tile` is in, or with `below` of the row after it.
  Index row_start(Index tile, bool below) const {
    const Place at = place(tile);
    return (at.image * height + std::min(4 * (at.row + below), height)) * width;
  }

  // Each of these handles tiles [first, last), which are the rows of `planes` from 0.
  void read_inputs(Array map, Index channels, Index first, Index last, Planes planes) const;
  void read_gradients(Array map, Index channels, Index first, Index last, Planes planes) const;
  // The columns of `planes` are `span` channels from `left`.
  void write_outputs(Planes planes, Index first, Index last, Index left, Index span, Index channels,
                     const Result& result) const;
};

void winograd_weight_gradient(const Convolution& conv, Array x, Array dy, float* dw);

}  // namespace fused
