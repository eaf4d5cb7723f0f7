// How an operator is declared. Only paddle_bridge.cc sees Paddle's headers, which are slow to
// compile. A new operator is one .cc file with one `const Operator`; normalize_images.cc is the
// smallest. Python adds it to a program with `Library.call(name, *inputs, **attributes)`.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "simd.h"

namespace fused {

using Shape = std::vector<Index>;

// The shape of an input given as None, and of an output that is not wanted.
inline const Shape absent{0};

struct Tensor {
  Shape shape;
  void* data = nullptr;  // null when absent, and while shapes are worked out
  Number type = Number::float32;
  std::weak_ptr<void> owner;  // expires with the memory

  Index size() const {
    Index product = 1;
    for (Index side : shape) product *= side;
    return product;
  }
  bool present() const { return shape != absent; }
  float* floats() const { return static_cast<float*>(data); }
  uint8_t* bytes() const { return static_cast<uint8_t*>(data); }
  Array array() const { return {data, type}; }
};

// An operator's inputs, outputs and attributes, by name. An unknown name throws.
struct Call {
  std::vector<std::pair<std::string_view, Tensor>> tensors;
  std::vector<std::string> attribute_names;
  std::vector<float> attribute_values;

  const Tensor& operator[](std::string_view name) const;
  float real(std::string_view name) const;
  int integer(std::string_view name) const { return int(real(name)); }
  bool flag(std::string_view name) const { return real(name) != 0; }
  Number precision() const { return Number(integer("precision")); }
};

struct Output {
  std::string name;
  // "float32", "uint8", "working" (bfloat16 at that precision, else float32) or an input's name.
  std::string type;
  bool shares_input = false;  // it is that input's memory under another name
};

struct Pass {
  std::vector<std::string> inputs;
  std::vector<Output> outputs;  // allocated before `run`
  // One shape an output. While a test program is built, the batch size is -1.
  std::vector<Shape> (*shapes)(const Call&) = nullptr;
  void (*run)(const Call&) = nullptr;
  std::vector<std::string> updates = {};  // inputs that `run` writes to
};

// The backward pass has the same attributes. It reads any of the forward pass's inputs and outputs,
// and "y@GRAD" for an output y. It writes "x@GRAD" for inputs x, in the forward pass's order.
struct Operator {
  Operator(std::string name, Pass forward, Pass backward = {});
};

}  // namespace fused
