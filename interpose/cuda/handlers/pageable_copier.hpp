#pragma once

#include <atomic>
#include <functional>

#include "cuda/handlers/contexts.hpp"

namespace twinmem::interpose::cuda {

enum class Direction : std::uint8_t { ToDevice, ToHost, Either };

/// Describes one of the program's calls that copy.
struct CopyCall {
  Address to;
  Address from;
  std::size_t bytes;
  Direction direction;
  NativeStream stream;  ///< The default stream is CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, and never null.
  bool is_blocking;     ///< The call is one that takes no stream.
  /// Makes the program's call in the driver, for the first `bytes` of the copy.
  std::function<Result(std::size_t bytes)> original;
};

/// Makes the program's large copies between pageable and device memory with several threads. CUDA lets even
/// an asynchronous copy of pageable memory block until it is complete. The class is thread-safe.
class PageableCopier {
 public:
  /// Smaller copies would get only one thread.
  static constexpr std::size_t min_bytes = 8 * detail::mib;

  explicit PageableCopier(Contexts& contexts) : contexts_(contexts) {}

  /// The driver makes the copy if `may_serve` is false, or if it is not between pageable and device memory.
  Result copy(const CopyCall& call, bool may_serve);

 private:
  /// Returns false if the driver must make the copy.
  bool copy_with_threads(Side to, const CopyCall& call, int max_threads);

  Contexts& contexts_;
  std::atomic<std::size_t> bytes_seen_ = 0;
};

}  // namespace twinmem::interpose::cuda
