// What the CPU can do, as oneDNN sees it.
#pragma once

namespace fused {

bool has_bf16();  // products of bfloat16 vectors
bool has_amx();   // products of bfloat16 matrices

}  // namespace fused
