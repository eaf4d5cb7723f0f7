// The oneDNN plumbing: ownership of its objects, and running its primitives.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "memory.h"
#include "onednn_api.h"

namespace fused::dnnl {

struct Unimplemented : std::runtime_error {
  using runtime_error::runtime_error;
};

void check(Status);

// What create(&object, arguments...) makes, until its last owner has gone.
template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> make(Create create, Status (*destroy)(Object*), Arguments... arguments) {
  Object* object;
  check(create(&object, arguments...));
  return {object, destroy};
}

Engine* engine();

std::shared_ptr<Layout> make_layout(const std::vector<Index>& shape, Number, Tag);

// A text that tells apart the layouts of one shape and type.
std::string name_of(const Layout*);

// A primitive's scratch space comes from our memory; `after` is applied to its result.
std::shared_ptr<Attributes> make_attributes(std::optional<Algorithm> after = {});

// A primitive. oneDNN caches the code that it generates for a description.
struct Step {
  const Layout* layout(Role) const;
  bool is_reference_code() const;
  // Runs it to its end, on data in the layouts that it names. Null data is left out.
  void run(std::vector<std::pair<Role, const void*>> arguments) const;

  std::shared_ptr<Description> description;
};

// Copies between layouts of the same shape.
void reorder(const Layout* from, const void* source, const Layout* to, void* target);

// A map in the type that a primitive works in: the array itself, or room for a converted copy.
class Operand {
 public:
  Operand(Array array, const Layout* layout, Number type);

  void* data() const { return used_.data; }
  // For an input, before the primitive runs.
  const void* read() const;
  // For an output, after it has run: array = relu(result + addend), each part optional.
  void write(Array addend, bool with_relu) const;

 private:
  Array given_, used_;
  Index size_;
  std::optional<Buffer> copy_;
};

}  // namespace fused::dnnl
