// GELU and its slope from cubic pieces, whose coefficients a shuffle looks up. With AVX-512 that
// leaves the multipliers a third of the formulas' work. Narrower vectors take the formulas.
#pragma once

#include <cmath>

#include "exponential.h"

namespace fused {

// A function of |x| that has died away by 5.5, to within 1e-6.
class Pieces {
 public:
  template <class Function>
  explicit Pieces(const Function& f) {
    constexpr float a = 0.461939766f, b = 0.191341716f;  // Chebyshev's nodes, with -a and -b
    for (int half = 0; half < 2; ++half) {
      Vec centre;
      for (int i = 0; i < lanes; ++i) centre[i] = half * lanes + i;
      const auto at = [&](float r) { return centre < last ? f((centre + r) / per_unit) : Vec{}; };
      const auto even = [&](float r) { return (at(r) + at(-r)) / 2; };
      const auto odd = [&](float r) { return (at(r) - at(-r)) / (2 * r); };
      terms_[3][half] = (odd(a) - odd(b)) / (a * a - b * b);
      terms_[2][half] = (even(a) - even(b)) / (a * a - b * b);
      terms_[1][half] = odd(b) - terms_[3][half] * (b * b);
      terms_[0][half] = even(b) - terms_[2][half] * (b * b);
    }
  }

  FUSED_INLINE Vec operator()(Vec x) const {
    const Vec place = smaller(Vec(Bits(x) & 0x7fffffff) * per_unit, splat(last));
    const Vec shifted = place + 0x1.8p23f, rest = place - (shifted - 0x1.8p23f);
    const auto term = [&](int i) FUSED_INLINE {
      return __builtin_shuffle(terms_[i][0], terms_[i][1], Ints(shifted));
    };
    return ((term(3) * rest + term(2)) * rest + term(1)) * rest + term(0);
  }

 private:
  static constexpr float last = 2 * lanes - 1, per_unit = 5.5f;
  alignas(64) Vec terms_[4][2];
};

// Both forms have gelu(x) = x + gelu(-x), so the negative half is enough.
class GeluTable {
 public:
  static const GeluTable& of(Gelu form) {
    static const GeluTable exact(Gelu::exact), tanh(Gelu::tanh);
    return form == Gelu::tanh ? tanh : exact;
  }

  FUSED_INLINE Vec value(Vec x) const {
    return lanes < 16 ? gelu(x, form_) : relu(x) + values_(x);
  }

  FUSED_INLINE Vec slope(Vec x) const {
    if (lanes < 16) return gelu_slope(x, form_);
    const Vec below = slopes_(x);
    return x < 0 ? below : 1 - below;
  }

 private:
  explicit GeluTable(Gelu form)
      : form_(form),
        values_([=](Vec size) { return gelu(-size, form); }),
        slopes_([=](Vec size) { return gelu_slope(-size, form); }) {}

  Gelu form_;
  Pieces values_, slopes_;
};

}  // namespace fused
