#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <twinmem/types.hpp>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// Names a kind of memory that a backend can allocate.
enum class Space : std::uint8_t { Device, Pinned, Unified, Pageable };

constexpr MemoryType type_of(Space space) {
  constexpr std::array types = {MemoryType::Device, MemoryType::Pinned, MemoryType::Unified,
                                MemoryType::Pageable};
  return types[static_cast<std::size_t>(space)];
}

enum class Pinning : std::uint8_t { Done, AlreadyPinned, Refused };

struct Location {
  MemoryType type;
  int device;
};

/// Allocates, pins and classifies memory, and passes on hints for managed and system memory.
class MemoryApi : public Interface {
 public:
  /// Returns null if there is no room. Pinned memory has the same address on every device.
  virtual void* allocate(Space space, std::size_t bytes, int device) = 0;
  /// Frees memory, and need not wait for work that uses it.
  virtual void deallocate(Space space, void* memory, std::size_t bytes, int device) noexcept = 0;
  virtual Pinning pin(void* memory, std::size_t bytes, int device) = 0;
  virtual void unpin(void* memory, int device) noexcept = 0;
  virtual Location locate(const void* address) = 0;
  /// Returns true if the bytes lie in one pinned allocation or registration, which kernels reach at the
  /// host's address.
  virtual bool is_mapped(const void* /*memory*/, std::size_t /*bytes*/) { return false; }
  /// On a simulated device, overwrites reused memory so that it cannot pass for synced data. With a null
  /// stream, it writes at once.
  virtual void poison(void* /*memory*/, std::size_t /*bytes*/, NativeStream /*stream*/) noexcept {}

  /// Returns true if the host may touch managed memory while the device is busy.
  virtual bool has_concurrent_managed_access(int /*device*/) { return true; }
  /// Must be called before kernels are given pageable host memory. Returns the reason if they cannot use it.
  virtual std::optional<std::string_view> enable_system_memory(int /*device*/) { return std::nullopt; }
  virtual void prefetch(const void* memory, std::size_t bytes, Side to, int device, NativeStream stream) = 0;
  /// `Advice::None` clears the advice of every device.
  virtual void advise(const void* memory, std::size_t bytes, Advice advice, int device) = 0;
};

}  // namespace twinmem::detail
