#pragma once

namespace twinmem {

/// A line of the caller's source, for reports. Calls take one as their last argument and fill it in
/// themselves; a wrapper of your own can take one too, and pass it on.
struct CallSite {
  const char* file = nullptr;  ///< null if unknown
  int line = 0;                ///< from 1

  // std::source_location cannot be made from C, and some versions of nvcc refuse it.
  /// As a default argument, it names the caller's line.
  static constexpr CallSite here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

}  // namespace twinmem
