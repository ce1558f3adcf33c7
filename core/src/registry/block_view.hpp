#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/types.hpp>

#include "base/sizes.hpp"

namespace twinmem::detail {

struct Record;

/// Says what kernels and copy engines can do with a host array.
enum class HostMemory : std::uint8_t {
  Pinned,  ///< twinmem keeps it pinned for as long as the block lives.
  Pageable,
  Unknown  ///< Its owner, or MPI, may pin and unpin any part of it.
};

/// Returns true if a block of this kind has a host side and a separate device side.
constexpr bool is_mirrored(AllocKind kind) {
  return kind == AllocKind::HostPinned || kind == AllocKind::HostAligned;
}

/// Returns true if the driver moves such a block's pages, and so takes advice and prefetches for them.
constexpr bool pages_migrate(AllocKind kind) {
  return kind == AllocKind::Unified || kind == AllocKind::System;
}

/// Says where a block lives, which is fixed when the block is made. It is one word, which a lookup reads at
/// once.
struct alignas(4) Placement {
  AllocKind kind;
  Mirror mirror;
  HostMemory host_memory;
  std::uint8_t device_id;

  // These two use shifts, since reading four byte stores back as one word stalls the processor.
  std::uint32_t packed() const {
    return static_cast<std::uint32_t>(kind) | static_cast<std::uint32_t>(mirror) << 8U |
           static_cast<std::uint32_t>(host_memory) << 16U | std::uint32_t{device_id} << 24U;
  }
  static Placement unpacked(std::uint32_t word) {
    return {static_cast<AllocKind>(word & 0xFFU), static_cast<Mirror>(word >> 8U & 0xFFU),
            static_cast<HostMemory>(word >> 16U & 0xFFU), static_cast<std::uint8_t>(word >> 24U)};
  }
};

/// Holds a consistent copy of what lookups read from a block's record.
struct BlockView {
  Record* record = nullptr;  ///< It is null if there is no such block.
  std::uint32_t version = 0;
  Placement placement = {};
  std::byte* host = nullptr;
  std::byte* device = nullptr;
  std::size_t bytes = 0;

  explicit operator bool() const { return record != nullptr; }
  /// Returns the address by which the program knows the block, which is that of its host side if it has one.
  std::byte* first() const { return host != nullptr ? host : device; }
  bool on_host(const void* ptr) const {
    return host != nullptr && address_of(ptr) - address_of(host) < bytes;
  }
  bool on_device(const void* ptr) const {
    return device != nullptr && address_of(ptr) - address_of(device) < bytes;
  }
  /// `ptr` must be inside one of the block's sides.
  std::size_t offset_of(const void* ptr) const {
    return address_of(ptr) - address_of(on_host(ptr) ? host : device);
  }
  bool one_sided() const {
    return placement.kind == AllocKind::Device || placement.kind == AllocKind::HostOnly;
  }
  bool one_address() const { return host == device; }
};

}  // namespace twinmem::detail
