#include "services/flags.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

bool has_flags(int device) { return runtime().backend->has_flags(device); }

void use_flags(std::span<const FlagStep> steps, const StreamRef& stream) {
  runtime().backend->use_flags(steps, stream.native);
}

void launch_signal(const Signal& signal, const StreamRef& stream) {
  runtime().backend->signal(signal, stream.native);
}

void run_unattended(const StreamRef& stream) { runtime().backend->run_unattended(stream.native); }

void load_kernels(int device) { runtime().backend->load_kernels(device); }

}  // namespace twinmem::detail::services
