#pragma once

#include <utility>

namespace twinmem::detail {

/// Marks a scope in which this thread's calls of one library are twinmem's own, so that the interposer can
/// tell them from the program's. `Library` is a tag.
template <class Library>
class InternalCallScope {
 public:
  InternalCallScope() noexcept : before_(std::exchange(flag(), true)) {}
  InternalCallScope(const InternalCallScope&) = delete;
  InternalCallScope& operator=(const InternalCallScope&) = delete;
  ~InternalCallScope() { flag() = before_; }

  static bool is_active() noexcept { return flag(); }

 private:
  static bool& flag() noexcept {
    static constinit thread_local bool own = false;
    return own;
  }

  bool before_;
};

/// The interposer neither caches the memory of such CUDA calls nor counts it as the program's.
using InternalCudaScope = InternalCallScope<struct CudaLibrary>;

}  // namespace twinmem::detail
