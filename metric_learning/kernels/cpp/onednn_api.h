// The part of oneDNN's C interface that we call in Paddle's copy of it, libdnnl.so.3, whose major
// version fixes these signatures and numbers. Paddle ships no headers for it, and Intel's packages
// of them also install a library of the same name, which Paddle may then load in place of its own.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fused::dnnl {

// Each is known only by its address.
struct Engine;
struct Stream;
struct Layout;
struct Memory;
struct Attributes;
struct PostOps;
struct Description;
struct Primitive;

enum class Status { success = 0, unimplemented = 3 };
enum class Device { cpu = 1 };
enum class Order { in_order = 1 };
enum class Type { bfloat16 = 2, float32 = 3 };
enum class Tag { any = 1, vector = 2, nchw = 5, nhwc = 22 };
enum class Scratchpad { user = 1 };
enum class Direction { forward_training = 64 };
enum class Algorithm { direct = 1, relu = 32, gelu_tanh = 43, gelu_erf = 49 };
enum class Isa : unsigned { avx512_bf16 = 0xe7, amx = 0xfef };
enum class Query {
  implementation = 8,
  strides = 14,
  argument_layout = 255,
  block_count = 263,
  block_sizes = 264,
  block_axes = 265
};
enum class Role {
  x = 1,
  y = 17,
  weights = 33,
  bias = 41,
  scratch = 80,
  dx = 129,
  dy = 145,
  weight_gradient = 161
};

struct Argument {
  Role role;
  Memory* memory;
};

using Sizes = const int64_t*;
using In = const Layout*;

extern "C" {
const char* dnnl_status2str(Status);
Isa dnnl_get_effective_cpu_isa();
Status dnnl_engine_create(Engine**, Device, size_t index);
Status dnnl_stream_create(Stream**, Engine*, Order);
Status dnnl_stream_wait(Stream*);
Status dnnl_stream_destroy(Stream*);

Status dnnl_memory_desc_create_with_tag(Layout**, int axes, Sizes, Type, Tag);
Status dnnl_memory_desc_query(In, Query, void* answer);
size_t dnnl_memory_desc_get_size(In);
Status dnnl_memory_desc_destroy(Layout*);
Status dnnl_memory_create(Memory**, In, Engine*, void* data);
Status dnnl_memory_destroy(Memory*);

Status dnnl_post_ops_create(PostOps**);
Status dnnl_post_ops_append_eltwise(PostOps*, Algorithm, float alpha, float beta);
Status dnnl_post_ops_destroy(PostOps*);
Status dnnl_primitive_attr_create(Attributes**);
Status dnnl_primitive_attr_set_scratchpad_mode(Attributes*, Scratchpad);
Status dnnl_primitive_attr_set_post_ops(Attributes*, const PostOps*);
Status dnnl_primitive_attr_destroy(Attributes*);

Status dnnl_convolution_forward_primitive_desc_create(Description**, Engine*, Direction, Algorithm,
                                                      In x, In weights, In bias, In y,
                                                      Sizes strides, Sizes dilation, Sizes before,
                                                      Sizes after, const Attributes*);
Status dnnl_convolution_backward_data_primitive_desc_create(
    Description**, Engine*, Algorithm, In dx, In weights, In dy, Sizes strides, Sizes dilation,
    Sizes before, Sizes after, const Description* forward, const Attributes*);
Status dnnl_convolution_backward_weights_primitive_desc_create(
    Description**, Engine*, Algorithm, In x, In weight_gradient, In bias_gradient, In dy,
    Sizes strides, Sizes dilation, Sizes before, Sizes after, const Description* forward,
    const Attributes*);
Status dnnl_reorder_primitive_desc_create(Description**, In from, Engine*, In to, Engine*,
                                          const Attributes*);
Status dnnl_primitive_desc_query(const Description*, Query, int index, void* answer);
In dnnl_primitive_desc_query_md(const Description*, Query, Role);
Status dnnl_primitive_desc_destroy(Description*);

Status dnnl_primitive_create(Primitive**, const Description*);
Status dnnl_primitive_execute(const Primitive*, Stream*, int count, const Argument*);
Status dnnl_primitive_destroy(Primitive*);
}

}  // namespace fused::dnnl
