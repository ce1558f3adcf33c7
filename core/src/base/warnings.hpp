#pragma once

#include <exception>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Passes "twinmem: " and the parts to the warning handler, as one line. Inside a `CriticalSection`, a
/// handler of the program's gets the line at its end. Do not call it under the allocator's lock.
TWINMEM_EXPORT void warn(std::string_view text, std::string_view more = {}) noexcept;

/// Runs `work`, and passes what it throws to `report` as text. Returns true if it succeeded.
template <class Work, class Report>
bool report_failure(std::string_view context, const Work& work, const Report& report) noexcept {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    report(context, error.what());
  } catch (...) {
    report(context, "unknown exception");
  }
  return false;
}

/// Runs `work`, and turns what it throws into a warning, as a destructor must. Returns true if it succeeded.
template <class Work>
bool or_warn(std::string_view context, const Work& work) noexcept {
  return report_failure(context, work, warn);
}

}  // namespace twinmem::detail
