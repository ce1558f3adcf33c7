#include "services/flags.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

bool supports_stream_mem_ops(int device) {
  return runtime().backend->communication().supports_stream_mem_ops(device);
}

void queue_stream_mem_ops(std::span<const StreamMemOp> steps, const StreamRef& stream) {
  runtime().backend->communication().queue_stream_mem_ops(steps, stream.native);
}

void launch_signal(const RoundSignal& signal, const StreamRef& stream) {
  runtime().backend->communication().signal_round(signal, stream.native);
}

void let_simulated_stream_run(const StreamRef& stream) {
  runtime().backend->communication().let_simulated_stream_run(stream.native);
}

void load_kernels(int device) { runtime().backend->communication().load_kernels(device); }

}  // namespace twinmem::detail::services
