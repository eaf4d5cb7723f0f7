// The oneDNN plumbing. The library is Paddle's own copy; the headers are from an older release.
#pragma once

#include <oneapi/dnnl/dnnl_config.h>
#undef DNNL_EXPERIMENTAL_SPARSE  // on in these headers, off in Paddle's build

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "cpu.h"
#include "memory.h"

namespace fused {

using Layout = dnnl::memory::desc;

const dnnl::engine& engine();

inline dnnl::memory::data_type data_type(bool half) {
  return half ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

inline dnnl::memory wrap(const Layout& layout, const void* data) {
  return dnnl::memory(layout, engine(), const_cast<void*>(data));
}

// Attributes that every primitive starts from: its scratch space comes from our memory.
dnnl::primitive_attr own_scratch();

// Runs a primitive to its end. oneDNN caches the code that it generates for a description.
void execute(const dnnl::primitive_desc& description,
             std::unordered_map<int, dnnl::memory> arguments);

// Copies between layouts of the same shape.
void reorder(dnnl::memory from, dnnl::memory to);

// A map in the type that a primitive works in: the array itself, or room for a converted copy.
class Operand {
 public:
  Operand(Array array, const Layout& layout, bool half);

  dnnl::memory memory() const { return wrap(layout_, used_.data); }
  // For an input, before the primitive runs.
  dnnl::memory read() const;
  // For an output, after it has run: array = relu(result + addend), each part optional.
  void write(Array addend, bool with_relu) const;

 private:
  Array given_, used_;
  Layout layout_;
  Index size_;
  std::optional<Buffer> copy_;
};

}  // namespace fused
