// Registers the operators of operator.h with Paddle, and gives their outputs our memory.
#include <algorithm>
#include <array>
#include <deque>
#include <stdexcept>

#include "memory.h"
#include "operator.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/core/dense_tensor.h"

namespace fused {
namespace {

using Attributes = std::vector<paddle::any>;
using phi::DataType;

struct Entry {
  std::string name;
  size_t order;  // 0 for a forward pass, 1 for a backward pass
  Pass pass;
};

std::deque<Entry>& entries() {
  static std::deque<Entry> all;
  return all;
}

std::atomic<int> threads{1};

struct Holder : Buffer, phi::Allocation {
  explicit Holder(size_t bytes) : Buffer(bytes), Allocation(data(), bytes, phi::CPUPlace()) {}
};

size_t position(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("missing: " + std::string(name));
  return found - names.begin();
}

Call call_with(const Attributes& attributes) {
  return {{},
          paddle::any_cast<std::vector<std::string>>(attributes[0]),
          paddle::any_cast<std::vector<float>>(attributes[1])};
}

phi::DenseTensor& dense(const paddle::Tensor& tensor) {
  return static_cast<phi::DenseTensor&>(*tensor.impl());
}

Tensor view(phi::DenseTensor& tensor) {
  const phi::DDim& dims = tensor.dims();
  const Number type = tensor.dtype() == DataType::BFLOAT16 ? Number::bfloat16 : Number::float32;
  return {Shape(dims.Get(), dims.Get() + dims.size()), tensor.numel() ? tensor.data() : nullptr,
          type, tensor.Holder()};
}

std::vector<Shape> output_shapes(const Pass& pass, const std::vector<Shape>& inputs,
                                 const Attributes& attributes) {
  Call call = call_with(attributes);
  for (size_t i = 0; i < inputs.size(); ++i) call.tensors.push_back({pass.inputs[i], {inputs[i]}});
  return pass.shapes ? pass.shapes(call) : std::vector<Shape>{};
}

std::vector<DataType> output_types(const Pass& pass, const std::vector<DataType>& inputs,
                                   const Attributes& attributes) {
  std::vector<DataType> types;
  for (const Output& output : pass.outputs) {
    if (output.type == "float32") {
      types.push_back(DataType::FLOAT32);
    } else if (output.type == "uint8") {
      types.push_back(DataType::UINT8);
    } else if (output.type == "working") {
      const bool half = call_with(attributes).precision() == Number::bfloat16;
      types.push_back(half ? DataType::BFLOAT16 : DataType::FLOAT32);
    } else {
      types.push_back(inputs[position(pass.inputs, output.type)]);
    }
  }
  return types;
}

// The executor has already set the outputs' shapes and types.
void run(const Pass& pass, paddle::CustomOpKernelContext& context) {
  Call call = call_with(context.Attrs());
  for (size_t i = 0; i < pass.inputs.size(); ++i) {
    phi::DenseTensor& input = dense(context.InputAt(i));
    if (input.numel() && !input.meta().is_contiguous()) {
      throw std::invalid_argument(pass.inputs[i] + " is not contiguous");
    }
    call.tensors.push_back({pass.inputs[i], view(input)});
  }
  if (!call.tensors[0].second.data) throw std::invalid_argument(pass.inputs[0] + " is empty");
  for (size_t i = 0; i < pass.outputs.size(); ++i) {
    const Output& declared = pass.outputs[i];
    phi::DenseTensor& output = dense(*context.MutableOutputAt(i));
    output.clear();
    if (declared.shares_input && output.numel()) {
      output.ShareBufferWith(dense(context.InputAt(position(pass.inputs, declared.type))));
    } else {
      output.ResetHolder(std::make_shared<Holder>(output.numel() * phi::SizeOf(output.dtype())));
    }
    call.tensors.push_back({declared.name, view(output)});
  }
  omp_set_num_threads(threads);  // OpenMP keeps this by thread, and any may run the program
  pass.run(call);
}

// Paddle takes plain function pointers, so each entry needs functions of its own.
struct Slot {
  paddle::KernelFunc run;
  paddle::InferShapeFunc shapes;
  paddle::InferDtypeFunc types;
};

template <size_t... i>
constexpr std::array<Slot, sizeof...(i)> make_slots(std::index_sequence<i...>) {
  return {Slot{
      [](paddle::CustomOpKernelContext* context) { run(entries()[i].pass, *context); },
      [](const std::vector<Shape>& inputs, const std::vector<std::vector<Shape>>&,
         const Attributes& given) { return output_shapes(entries()[i].pass, inputs, given); },
      [](const std::vector<DataType>& inputs, const std::vector<std::vector<DataType>>&,
         const Attributes& given) { return output_types(entries()[i].pass, inputs, given); }}...};
}

void register_with_paddle(const Entry& entry, const Slot& slot) {
  std::vector<std::string> outputs;
  std::unordered_map<std::string, std::string> in_place;
  for (const Output& output : entry.pass.outputs) outputs.push_back(output.name);
  for (const std::string& input : entry.pass.updates) {
    outputs.push_back(in_place[input] = input + "_updated");
  }
  paddle::OpMetaInfoBuilder builder("metric_learning_" + entry.name, entry.order);
  builder.Inputs(std::vector<std::string>(entry.pass.inputs))
      .Outputs(std::move(outputs))
      .Attrs({"names: std::vector<std::string>", "values: std::vector<float>"})
      .SetKernelFn(slot.run)
      .SetInferShapeFn(slot.shapes)
      .SetInferDtypeFn(slot.types);
  if (!in_place.empty()) builder.SetInplaceMap(std::move(in_place));
}

}  // namespace

const Tensor& Call::operator[](std::string_view name) const {
  for (const auto& [known, tensor] : tensors) {
    if (known == name) return tensor;
  }
  throw std::invalid_argument("missing: " + std::string(name));
}

float Call::real(std::string_view name) const {
  return attribute_values[position(attribute_names, name)];
}

Operator::Operator(std::string name, Pass forward, Pass backward) {
  entries().push_back({name, 0, forward});
  if (backward.run) entries().push_back({name, 1, backward});
}

extern "C" void fused_register_operators() {
  static const auto slots = make_slots(std::make_index_sequence<48>());
  for (size_t i = 0; i < entries().size(); ++i) register_with_paddle(entries()[i], slots.at(i));
}

extern "C" void fused_set_threads(int count) { threads = count; }

}  // namespace fused
