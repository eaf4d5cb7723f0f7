// Moves the 4 x 4 tiles of a batch of maps into Winograd's domain, and back.
#pragma once

#include "multiply.h"
#include "patches.h"
#include "winograd_transforms.h"

namespace fused {

// One matrix, a row a tile and a column a channel, for each of the 36 planes.
struct Planes {
  float* data;
  Index plane_step, row_step, panel_step;

  // The left side of a product, or its result: each row is one run.
  static Planes in_rows(float* data, Index rows, Index columns) {
    return {data, padded(rows * row_length(columns)), row_length(columns), panel};
  }
  // The right side of a product: each panel is one run.
  static Planes in_panels(float* data, Index rows, Index columns) {
    return {data, padded(rows * columns), panel, rows * panel};
  }
  static Index floats(Index rows, Index columns) {
    return planes * padded(rows * row_length(columns));
  }
  static Index row_length(Index columns) { return columns > 64 ? padded(columns) : columns; }

  FUSED_INLINE float* at(int plane, Index row, Index column) const {
    return data + plane * plane_step + row * row_step + column / panel * panel_step +
           column % panel;
  }
  Planes from_row(Index row) const { return {at(0, row, 0), plane_step, row_step, panel_step}; }
  Planes from_column(Index left) const {
    return {at(0, 0, left), plane_step, row_step, panel_step};
  }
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
