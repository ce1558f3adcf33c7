#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "cuda/handlers/driver.hpp"
#include "front/interception.hpp"

namespace twinmem::interpose::cuda {

/// Keeps one context's streams and pinned buffers for the threads of large pageable copies. The class is
/// thread-safe.
class StagingBufferPool {
 public:
  using List = std::list<std::unique_ptr<detail::StagingBuffers>>;

  explicit StagingBufferPool(ContextHandle context) : context_(context) {}

  /// Returns buffers for `threads` threads, or for fewer if the driver has no room for more. The context must
  /// be current.
  List take(std::size_t threads);
  /// The buffers' streams must be idle.
  void give_back(List buffers);

 private:
  ContextHandle context_;
  std::mutex mutex_;
  List idle_;
};

/// Throws `Error` unless the result is success.
void throw_if_failed(Result result);

}  // namespace twinmem::interpose::cuda
