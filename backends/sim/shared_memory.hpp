#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <span>

#include "base/backend.hpp"
#include "base/locks.hpp"

namespace twinmem::detail {

/// Memory that simulated devices in several processes can all map. Failures give an empty span. Thread-safe.
class SharedMemory {
 public:
  std::span<std::byte> create(std::size_t bytes, SharedHandle& handle);
  std::span<std::byte> open(const SharedHandle& handle);
  void close(void* memory) noexcept;

 private:
  struct Mapping {
    int file;
    std::size_t bytes;
  };

  std::span<std::byte> map(const Mapping& mapping);

  Mutex<LockRank::Leaf> mutex_;
  std::map<void*, Mapping> mappings_;
};

}  // namespace twinmem::detail
