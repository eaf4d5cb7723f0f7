#include "onednn.h"

namespace fused {
namespace {

// An instruction set's number has the bits of every set that it includes.
bool has(dnnl::cpu_isa isa) {
  return (unsigned(dnnl::get_effective_cpu_isa()) & unsigned(isa)) == unsigned(isa);
}

void transfer(Index size, Array from, Array addend, bool with_relu, Array to) {
  parallel_ranges(size, rows_per_task(1), [=](Index first, Index last) {
    for_vectors(last - first, [=](Index at, int count) FUSED_INLINE {
      Vec value = from.load(first + at, count);
      if (addend) value += addend.load(first + at, count);
      to.store(first + at, with_relu ? relu(value) : value, count);
    });
  });
}

}  // namespace

bool has_bf16() { return has(dnnl::cpu_isa::avx512_core_bf16); }
bool has_amx() { return has(dnnl::cpu_isa::avx512_core_amx); }

extern "C" int fused_has_bf16() { return has_bf16(); }

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::primitive_attr own_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void execute(const dnnl::primitive_desc& description,
             std::unordered_map<int, dnnl::memory> arguments) {
  const Layout layout = description.scratchpad_desc();
  const Buffer scratch(layout.get_size());
  arguments[DNNL_ARG_SCRATCHPAD] = wrap(layout, scratch.data());
  dnnl::stream stream(engine());
  dnnl::primitive(description).execute(stream, arguments);
  stream.wait();
}

void reorder(dnnl::memory from, dnnl::memory to) {
  dnnl::stream stream(engine());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

Operand::Operand(Array array, const Layout& layout, bool half)
    : given_(array), used_(array), layout_(layout), size_(layout.get_size() / (half ? 2 : 4)) {
  if (array.half != half) used_ = {copy_.emplace(layout.get_size()).data(), half};
}

dnnl::memory Operand::read() const {
  if (copy_) transfer(size_, given_, {}, false, used_);
  return memory();
}

void Operand::write(Array addend, bool with_relu) const {
  if (copy_ || addend || with_relu) transfer(size_, used_, addend, with_relu, given_);
}

}  // namespace fused
