#include "cuda/flags.hpp"

#include <array>

#include "cuda/graph_builder.hpp"

namespace twinmem::detail::cuda {
namespace {

CUstreamBatchMemOpParams operation_for(const StreamMemOp& step) {
  const auto address = reinterpret_cast<CUdeviceptr>(step.flag);
  CUstreamBatchMemOpParams parameters = {};
  // NOLINTBEGIN(*-union-access): the driver's type is a union
  if (step.kind == StreamMemOp::Kind::Await) {
    parameters.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_64;
    parameters.waitValue.address = address;
    parameters.waitValue.value64 = step.value;
    parameters.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
  } else {
    const bool lowers = step.kind == StreamMemOp::Kind::Lower;
    parameters.writeValue.operation =
        lowers ? CU_STREAM_MEM_OP_WRITE_VALUE_32 : CU_STREAM_MEM_OP_WRITE_VALUE_64;
    parameters.writeValue.address = address;
    parameters.writeValue.value64 = lowers ? 0 : step.value;
    // The write follows the stream's earlier ones.
    parameters.writeValue.flags = CU_STREAM_WRITE_VALUE_DEFAULT;
  }
  // NOLINTEND(*-union-access)
  return parameters;
}

}  // namespace

bool supports_stream_mem_ops(int device) {
  int supported = 0;
  const CUresult result = driver().device_attribute(
      &supported, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, handle_of(device));
  return result == CUDA_SUCCESS && supported != 0;
}

void queue_stream_mem_ops(std::span<const StreamMemOp> steps, cudaStream_t stream) {
  std::array<CUstreamBatchMemOpParams, 16> batch = {};
  unsigned count = 0;
  for (const StreamMemOp& step : steps) {
    batch.at(count++) = operation_for(step);
    if (count != batch.size() && &step != &steps.back()) continue;
    GraphBuilder* const builder = GraphBuilder::current();
    check_driver("cuStreamBatchMemOp", builder != nullptr
                                           ? builder->add_memory_operations({batch.data(), count})
                                           : driver().memory_operations(stream, count, batch.data(), 0));
    count = 0;
  }
}

}  // namespace twinmem::detail::cuda
