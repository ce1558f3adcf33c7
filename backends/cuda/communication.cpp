#include <array>
#include <bit>

#include "cuda/calls.hpp"
#include "cuda/kernels.hpp"
#include "cuda/parts.hpp"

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
    // With this flag, the write follows the stream's earlier writes.
    parameters.writeValue.flags = CU_STREAM_WRITE_VALUE_DEFAULT;
  }
  // NOLINTEND(*-union-access)
  return parameters;
}

void queue_in_batches(std::span<const StreamMemOp> steps, cudaStream_t stream) {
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

class CudaCommunication final : public CommunicationApi {
 public:
  explicit CudaCommunication(MemoryApi& memory) : memory_(memory) {}

  void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) override {
    void* const memory = memory_.allocate(Space::Device, bytes, device);
    cudaIpcMemHandle_t exported = {};
    const OnDevice scope(device);
    if (memory == nullptr || !succeeds([&] { return cudaIpcGetMemHandle(&exported, memory); })) {
      deallocate_shared(memory, device);
      return nullptr;
    }
    handle = std::bit_cast<SharedHandle>(exported);
    return memory;
  }
  void deallocate_shared(void* memory, int device) noexcept override {
    clean_up_on(device, [&] { return cudaFree(memory); });
  }
  void* open_shared(const SharedHandle& handle, int device) override {
    const OnDevice scope(device);
    void* memory = nullptr;
    const auto open = [&] {
      return cudaIpcOpenMemHandle(&memory, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                  cudaIpcMemLazyEnablePeerAccess);
    };
    return succeeds(open) ? memory : nullptr;
  }
  void close_shared(void* memory, int device) noexcept override {
    clean_up_on(device, [&] { return cudaIpcCloseMemHandle(memory); });
  }

  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) override {
    if (table.completion && !kernel_writes_flag(table)) {
      BoxTable without_flag = table;
      without_flag.completion = {};
      launch_on(stream, [&] { return launch_boxes(without_flag, bases, stream); });
      return queue_stream_mem_ops({&table.completion.step, 1}, stream);
    }
    launch_on(stream, [&] { return launch_boxes(table, bases, stream); });
  }
  void reduce(const RowReduction& reduction, std::size_t values, std::span<void* const> bases,
              NativeStream stream) override {
    launch_on(stream, [&] { return launch_reduction(reduction, values, bases, stream); });
  }
  void run_pass(const FieldPass& pass, NativeStream stream) override {
    launch_on(stream, [&] { return launch_pass(pass, stream); });
  }
  void pack(Packing direction, std::span<const PackJob> jobs, NativeStream stream) override {
    launch_on(stream, [&] { return launch_packing(direction, jobs, stream); });
  }
  void run_partition(const Partition& partition, NativeStream stream) override {
    launch_on(stream, [&] { return launch_partition(partition, stream); });
  }
  void load_kernels(int device) override {
    const OnDevice scope(device);
    check("loading kernels", cuda::load_kernels);
  }

  bool supports_stream_mem_ops(int device) override {
    int supported = 0;
    const CUresult result = driver().device_attribute(
        &supported, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, handle_of(device));
    return result == CUDA_SUCCESS && supported != 0;
  }

  void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream) override {
    launch_on(stream, [&] { return queue_in_batches(steps, stream), cudaSuccess; });
  }
  void signal_round(const RoundSignal& signal, NativeStream stream) override {
    launch_on(stream, [&] { return launch_signal(signal, stream); });
  }
  std::unique_ptr<GraphExec> build_graph(NativeStream stream, const std::function<void()>& work) override {
    return cuda::build_graph(stream, work);
  }

 private:
  MemoryApi& memory_;
};

}  // namespace

std::shared_ptr<CommunicationApi> make_communication(MemoryApi& memory) {
  return std::make_shared<CudaCommunication>(memory);
}

}  // namespace twinmem::detail::cuda
