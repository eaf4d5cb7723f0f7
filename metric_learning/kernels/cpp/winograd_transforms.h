// The transforms of Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016), at the points 0, ±1, ±2 and
// infinity: y = At [(G w Gt) * (Bt x B)] A. Each lane of a vector is one channel.
#pragma once

#include "simd.h"

namespace fused {

constexpr int planes = 36;  // the numbers in a transformed tile

struct Line {
  Vec at[6];
  FUSED_INLINE Vec operator[](int i) const { return at[i]; }
};

struct InputTransform {  // Bt
  static constexpr int from = 6, to = 6;
  FUSED_INLINE static Line apply(const Line& x) {
    const Vec a = x[4] - 4 * x[2], b = x[3] - 4 * x[1], c = x[4] - x[2], d = x[3] - x[1];
    return {4 * (x[0] - x[2]) + c, a + b, a - b, c + 2 * d, c - 2 * d, (x[5] - x[3]) - 4 * d};
  }
};

struct OutputTransform {  // At
  static constexpr int from = 6, to = 4;
  FUSED_INLINE static Line apply(const Line& m) {
    const Vec a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], d = m[3] - m[4];
    return {m[0] + a + c, b + 2 * d, a + 4 * c, b + 8 * d + m[5]};
  }
};

struct OutputGradientTransform {  // A
  static constexpr int from = 4, to = 6;
  FUSED_INLINE static Line apply(const Line& y) {
    const Vec a = y[0] + y[2], b = y[1] + y[3], c = y[0] + 4 * y[2], d = y[1] + 4 * y[3];
    return {y[0], a + b, a - b, c + 2 * d, c - 2 * d, y[3]};
  }
};

struct WeightTransform {  // G
  static constexpr int from = 3, to = 6;
  FUSED_INLINE static Line apply(const Line& w) {
    const Vec a = (w[0] + w[2]) * (-1.0f / 6), b = w[1] * (1.0f / 6);
    const Vec c = w[0] * (1.0f / 24) + w[2] * (1.0f / 6), d = w[1] * (1.0f / 12);
    return {w[0] * 0.25f, a - b, a + b, c + d, c - d, w[2]};
  }
};

struct WeightGradientTransform {  // Gt
  static constexpr int from = 6, to = 3;
  FUSED_INLINE static Line apply(const Line& u) {
    const Vec a = (u[1] + u[2]) * (-1.0f / 6), b = u[3] + u[4];
    return {u[0] * 0.25f + a + b * (1.0f / 24),
            (u[2] - u[1]) * (1.0f / 6) + (u[3] - u[4]) * (1.0f / 12), a + b * (1.0f / 6) + u[5]};
  }
};

// Transforms a square along both directions: read(row, column) in, write(row, column, value) out.
template <class Transform, class Read, class Write>
FUSED_INLINE inline void transform(const Read& read, const Write& write) {
  Line halfway[Transform::to];
#pragma GCC unroll 6
  for (int column = 0; column < Transform::from; ++column) {
    Line line{};
#pragma GCC unroll 6
    for (int row = 0; row < Transform::from; ++row) line.at[row] = read(row, column);
    line = Transform::apply(line);
#pragma GCC unroll 6
    for (int row = 0; row < Transform::to; ++row) halfway[row].at[column] = line[row];
  }
#pragma GCC unroll 6
  for (int row = 0; row < Transform::to; ++row) {
    const Line line = Transform::apply(halfway[row]);
#pragma GCC unroll 6
    for (int column = 0; column < Transform::to; ++column) write(row, column, line[column]);
  }
}

}  // namespace fused
