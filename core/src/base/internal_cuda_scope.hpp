#pragma once

#include <utility>

namespace twinmem::detail {

/// Marks a scope in which this thread's CUDA calls are twinmem's own. Under `twinmem-run`, such calls reach
/// the interposer too, which must neither cache their memory nor count it as the program's.
class InternalCudaScope {
 public:
  InternalCudaScope() noexcept : was_open_(std::exchange(open(), true)) {}
  InternalCudaScope(const InternalCudaScope&) = delete;
  InternalCudaScope& operator=(const InternalCudaScope&) = delete;
  ~InternalCudaScope() { open() = was_open_; }

  static bool is_open() noexcept { return open(); }

 private:
  static bool& open() noexcept {
    static thread_local constinit bool is_open = false;
    return is_open;
  }

  bool was_open_;
};

}  // namespace twinmem::detail
