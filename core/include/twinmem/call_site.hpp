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
  // refuse.
  /// Returns the caller's line when it is used as a default argument. Pass neither `file` nor `line`.
#if !defined(__NVCC__) || __CUDACC_VER_MAJOR__ != 12 || __CUDACC_VER_MINOR__ != 4
  static constexpr CallSite here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
#else
  // With those built-ins, nvcc 12.4 refuses `emplace_back` of an `Array` and `make_shared` of a `Group`.
  static constexpr CallSite here() { return {}; }
#endif
};

}  // namespace twinmem
