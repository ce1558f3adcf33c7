#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Names an allocation to other processes on the machine.
using SharedHandle = std::array<std::byte, 64>;

/// Owns zeroed host memory that other processes on the machine can map. It has no name in any file system,
/// and lasts until the last of them has unmapped it, however they end.
class TWINMEM_EXPORT SharedMemory {
 public:
  // Both return null on failure.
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
  void close_file() noexcept;

  int file_ = -1;
  std::span<std::byte> bytes_;
  SharedHandle handle_ = {};
};

}  // namespace twinmem::detail
