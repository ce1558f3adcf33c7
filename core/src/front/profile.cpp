#include "front/profile.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail {

MessageStatistics* recorded_messages() noexcept {
  Runtime* const runtime = newest_runtime();
  return runtime != nullptr && runtime->diagnostics.on() ? &runtime->diagnostics.messages() : nullptr;
}

void write_page(Ending ending) noexcept {
  if (Runtime* const runtime = newest_runtime()) runtime->diagnostics.write_page(ending);
}

}  // namespace twinmem::detail
