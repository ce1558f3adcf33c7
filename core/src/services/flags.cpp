#include "services/flags.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

bool supports_stream_mem_ops(int device) { return runtime().backend->supports_stream_mem_ops(device); }

void queue_stream_mem_ops(std::span<const StreamMemOp> steps, const StreamRef& stream) {
  runtime().backend->queue_stream_mem_ops(steps, stream.native);
}

void launch_signal(const Signal& signal, const StreamRef& stream) {
  runtime().backend->signal(signal, stream.native);
}

void let_simulated_stream_run(const StreamRef& stream) {
  runtime().backend->let_simulated_stream_run(stream.native);
}

void load_kernels(int device) { runtime().backend->load_kernels(device); }

}  // namespace twinmem::detail::services
