#include "cuda/flags.hpp"

#include <array>

#include "cuda/driver.hpp"

namespace twinmem::detail::cuda {
namespace {

MemoryOperation operation_for(const FlagStep& step) {
  using enum MemoryOperation::Kind;
  if (step.kind == FlagStep::Kind::Lower) return {Write32, step.flag, 0};
  return {step.kind == FlagStep::Kind::Await ? Wait64 : Write64, step.flag, step.value};
}

}  // namespace

bool has_flags(int device) {
  constexpr int wide_operations = 122;  // CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS
  int supported = 0;
  return driver().device_attribute(&supported, wide_operations, handle_of(device)) == 0 && supported != 0;
}

void use_flags(std::span<const FlagStep> steps, cudaStream_t stream) {
  std::array<MemoryOperation, 16> batch = {};
  unsigned count = 0;
  for (const FlagStep& step : steps) {
    batch.at(count++) = operation_for(step);
    if (count != batch.size() && &step != &steps.back()) continue;
    check_driver("cuStreamBatchMemOp", driver().memory_operations(stream, count, batch.data(), 0));
    count = 0;
  }
}

}  // namespace twinmem::detail::cuda
