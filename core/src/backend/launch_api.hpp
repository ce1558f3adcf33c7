#pragma once

#include <cstddef>
#include <span>

#include "backend/arena_command.hpp"
#include "backend/stream_ref.hpp"
#include "base/box.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// Puts copies and the core's kernels on a stream.
class LaunchApi : public Interface {
 public:
  /// Returns false if the driver refuses a range, as it refuses one that is only partly pinned. The driver
  /// may read a pageable source at once, before the stream's earlier work has run.
  [[nodiscard]] virtual bool try_copy(const Copy& copy, NativeStream stream) = 0;

  // The other functions take only addresses that kernels on the stream's device can use.

  /// The copies may run in any order.
  virtual void copy_many(std::span<const Copy> copies, NativeStream stream) = 0;
  /// `to` and `from` are the box's base addresses 0 and 1.
  virtual void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) = 0;
  virtual void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) = 0;
  virtual void run(const ArenaCommand& command, NativeStream stream) = 0;
};

}  // namespace twinmem::detail
