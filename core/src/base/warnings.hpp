#pragma once

#include <exception>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Passes "twinmem: " and the parts to the warning handler, as one line. Inside a `CriticalSection`, the line
/// waits for its end. Do not call it under the allocator's lock.
TWINMEM_EXPORT void warn(std::string_view text, std::string_view more = {}) noexcept;

/// For the end of the calling thread's outermost `CriticalSection`.
void deliver_held_warnings() noexcept;

/// For destructors: runs `work`, turning a failure into a warning. Returns whether it succeeded.
template <class Work>
bool or_warn(std::string_view context, const Work& work) noexcept {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    warn(context, error.what());
  } catch (...) {
    warn(context, "unknown exception");
  }
  return false;
}

}  // namespace twinmem::detail
