#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/backend_traits.hpp"

namespace twinmem::detail {

/// Zeroed host memory that other processes on the machine can map. It has no name in any file system, and
/// lasts until the last of them has let go of it, however they end.
class SharedMemory {
 public:
  // Both give null on failure.
  static std::unique_ptr<SharedMemory> create(std::size_t bytes);
  static std::unique_ptr<SharedMemory> open(const SharedHandle& handle);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::span<std::byte> bytes() const { return bytes_; }
  const SharedHandle& handle() const { return handle_; }

 private:
  SharedMemory() = default;
  bool map(std::size_t bytes);
  /// Nobody else will open it, so its file descriptor can go.
  void seal() noexcept;

  int file_ = -1;
  std::span<std::byte> bytes_;
  SharedHandle handle_ = {};
};

}  // namespace twinmem::detail
