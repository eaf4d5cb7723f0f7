#include "onednn.h"

#include "cpu.h"

namespace fused::dnnl {
namespace {

// An instruction set's number has the bits of every set that it includes.
bool has(Isa isa) {
  return (unsigned(dnnl_get_effective_cpu_isa()) & unsigned(isa)) == unsigned(isa);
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

void check(Status status) {
  if (status == Status::success) return;
  const std::string message = std::string("oneDNN: ") + dnnl_status2str(status);
  if (status == Status::unimplemented) throw Unimplemented(message);
  throw std::runtime_error(message);
}

Engine* engine() {
  static Engine* const cpu = [] {
    Engine* made;
    check(dnnl_engine_create(&made, Device::cpu, 0));
    return made;
  }();
  return cpu;
}

std::shared_ptr<Layout> make_layout(const std::vector<Index>& shape, Number number, Tag tag) {
  const Type type = number == Number::bfloat16 ? Type::bfloat16 : Type::float32;
  return make(dnnl_memory_desc_create_with_tag, dnnl_memory_desc_destroy, int(shape.size()),
              shape.data(), type, tag);
}

std::string name_of(const Layout* layout) {
  constexpr int axes = 4;
  int blocks;
  check(dnnl_memory_desc_query(layout, Query::block_count, &blocks));
  std::string name;
  for (Query part : {Query::strides, Query::block_sizes, Query::block_axes}) {
    Sizes numbers;
    check(dnnl_memory_desc_query(layout, part, &numbers));
    for (int i = 0; i < (part == Query::strides ? axes : blocks); ++i) {
      name += " " + std::to_string(numbers[i]);
    }
  }
  return name;
}

std::shared_ptr<Attributes> make_attributes(std::optional<Algorithm> after) {
  const auto attributes = make(dnnl_primitive_attr_create, dnnl_primitive_attr_destroy);
  const auto steps = make(dnnl_post_ops_create, dnnl_post_ops_destroy);
  if (after) check(dnnl_post_ops_append_eltwise(steps.get(), *after, 0, 0));
  check(dnnl_primitive_attr_set_post_ops(attributes.get(), steps.get()));
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), Scratchpad::user));
  return attributes;
}

const Layout* Step::layout(Role role) const {
  return dnnl_primitive_desc_query_md(description.get(), Query::argument_layout, role);
}

bool Step::is_reference_code() const {
  const char* name;
  check(dnnl_primitive_desc_query(description.get(), Query::implementation, 0, &name));
  return std::string_view(name).substr(0, 3) == "ref";
}

void Step::run(std::vector<std::pair<Role, const void*>> arguments) const {
  const Buffer scratch(dnnl_memory_desc_get_size(layout(Role::scratch)));
  arguments.push_back({Role::scratch, scratch.data()});
  std::vector<std::shared_ptr<Memory>> memories;
  std::vector<Argument> given;
  for (const auto& [role, data] : arguments) {
    if (!data) continue;
    memories.push_back(make(dnnl_memory_create, dnnl_memory_destroy, layout(role), engine(),
                            const_cast<void*>(data)));
    given.push_back({role, memories.back().get()});
  }
  const auto primitive = make(dnnl_primitive_create, dnnl_primitive_destroy, description.get());
  const auto stream = make(dnnl_stream_create, dnnl_stream_destroy, engine(), Order::in_order);
  check(dnnl_primitive_execute(primitive.get(), stream.get(), given.size(), given.data()));
  check(dnnl_stream_wait(stream.get()));
}

void reorder(const Layout* from, const void* source, const Layout* to, void* target) {
  const Step step{make(dnnl_reorder_primitive_desc_create, dnnl_primitive_desc_destroy, from,
                       engine(), to, engine(), make_attributes().get())};
  step.run({{Role::x, source}, {Role::y, target}});
}

Operand::Operand(Array array, const Layout* layout, Number type)
    : given_(array), used_(array), size_(dnnl_memory_desc_get_size(layout) / bytes_of(type)) {
  if (array.type != type) used_ = {copy_.emplace(size_ * bytes_of(type)).data(), type};
}

const void* Operand::read() const {
  if (copy_) transfer(size_, given_, {}, false, used_);
  return data();
}

void Operand::write(Array addend, bool with_relu) const {
  if (copy_ || addend || with_relu) transfer(size_, used_, addend, with_relu, given_);
}

}  // namespace fused::dnnl

bool fused::has_bf16() { return dnnl::has(dnnl::Isa::avx512_bf16); }
bool fused::has_amx() { return dnnl::has(dnnl::Isa::amx); }

extern "C" int fused_has_bf16() { return fused::has_bf16(); }
