// Declares `CallSite`, through which reports name the caller's source line.
#pragma once

namespace twinmem {

/// Identifies a line of the caller's source, for reports. A call that takes one as its last argument, `site`,
/// fills it in by default. A wrapper of your own can take one too and pass it on, so that reports name the
/// wrapper's caller.
struct CallSite {
  const char* file = nullptr;  ///< `file` is null if the line is unknown.
  int line = 0;                ///< Lines are numbered from 1.

  // This type is used in place of `std::source_location`, which C cannot make and some versions of nvcc
  // refuse. The function is a template because nvcc 12.4 corrupts a plain function's default arguments when
  // a container's `emplace_back` uses them.
  /// Returns the caller's line when it is used as a default argument. Pass neither `file` nor `line`.
  template <class = void>
  static constexpr CallSite here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

}  // namespace twinmem
