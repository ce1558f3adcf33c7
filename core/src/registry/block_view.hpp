#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/types.hpp>

#include "base/sizes.hpp"

namespace twinmem::detail {

struct Record;

/// What kernels and copy engines can do with a host array.
enum class HostMemory : std::uint8_t {
  Pinned,  ///< by twinmem, for as long as the block lives
  Pageable,
  Unknown  ///< its owner, or MPI, may pin and unpin any part of it
};

/// Whether the driver moves such a block's pages, and so takes advice and prefetches for them.
constexpr bool pages_migrate(AllocKind kind) {
  return kind == AllocKind::Unified || kind == AllocKind::System;
}

/// Where a block lives, which is fixed when it is made. It is one word, so that a lookup reads it at once.
struct alignas(4) Placement {
  AllocKind kind;
  Mirror mirror;
  HostMemory host_memory;
  std::uint8_t device_id;

  // By shifts, since reading back four byte stores as one word stalls the processor.
  std::uint32_t packed() const {
    return static_cast<std::uint32_t>(kind) | static_cast<std::uint32_t>(mirror) << 8U |
           static_cast<std::uint32_t>(host_memory) << 16U | std::uint32_t{device_id} << 24U;
  }
  static Placement unpacked(std::uint32_t word) {
    return {static_cast<AllocKind>(word & 0xFFU), static_cast<Mirror>(word >> 8U & 0xFFU),
            static_cast<HostMemory>(word >> 16U & 0xFFU), static_cast<std::uint8_t>(word >> 24U)};
  }
};

/// Kokkos Tools reports a View's header address with its data's size, and raw memory alike, so such a block
/// may or may not be one header longer than it is said to be. That doubtful end is its "loose tail".
inline constexpr std::size_t loose_tail_bytes = 128;

/// A consistent copy of what lookups read from a record.
struct BlockView {
  Record* record = nullptr;  ///< null if there is no such block
  std::uint32_t version = 0;
  Placement placement = {};
  std::byte* host = nullptr;
  std::byte* device = nullptr;
  std::size_t bytes = 0;

  explicit operator bool() const { return record != nullptr; }
  bool on_host(const void* ptr) const {
    return host != nullptr && address_of(ptr) - address_of(host) < bytes;
  }
  bool on_device(const void* ptr) const {
    return device != nullptr && address_of(ptr) - address_of(device) < bytes;
  }
  /// `ptr` is inside the block.
  std::size_t offset_of(const void* ptr) const {
    return address_of(ptr) - address_of(on_host(ptr) ? host : device);
  }
  /// Whether `ptr` is where a loose tail would be.
  bool ends_soon_after(const void* ptr) const { return bytes - offset_of(ptr) <= loose_tail_bytes; }
  bool one_sided() const {
    return placement.kind == AllocKind::Device || placement.kind == AllocKind::HostOnly;
  }
  bool one_address() const { return host == device; }
};

}  // namespace twinmem::detail
