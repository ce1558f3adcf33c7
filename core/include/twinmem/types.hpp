#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <twinmem/call_site.hpp>
#include <twinmem/stream.hpp>

namespace twinmem {

/// What memory a block has on each side.
enum class AllocKind : std::uint8_t {
  HostAligned,  ///< pageable host array + device mirror
  HostPinned,   ///< pinned host array + device mirror (the default)
  Device,       ///< device only: allocate returns the device address
  Unified,      ///< managed memory: one address, pages migrate
  Mapped,       ///< pinned host memory that kernels read in place: one address
  HostOnly,     ///< pageable host memory, no mirror
  System        ///< plain host memory that a coherent device uses in place: one address
};

/// One of a block's two copies.
enum class Side : std::uint8_t { Host, Device };

/// What tracked access is about to do. `Write` promises that the old contents are not needed.
enum class Access : std::uint8_t { Read, Write, ReadWrite };

/// What an address points into.
enum class MemoryType : std::uint8_t { Null, Pageable, Pinned, Device, Unified };

/// When a block with a mirror holds device memory.
enum class Mirror : std::uint8_t {
  Eager,     ///< from allocation to release
  Lazy,      ///< from the first use on the device
  Evictable  ///< while it is in use, and after that until the room is needed
};

/// Hints for managed memory. A preference replaces the one before; the others add up.
enum class Advice : std::uint8_t {
  None,  ///< clears all advice
  PreferHost,
  PreferDevice,
  ReadMostly,      ///< each processor that reads a page gets a copy
  AccessedByHost,  ///< keeps the pages mapped there, wherever they are
  AccessedByDevice
};

class PoolAllocator;
class Directives;

/// For allocating or adopting a block.
struct AllocOptions {
  std::optional<AllocKind> kind = {};   ///< by default the setting's; adopted memory stays as it is
  std::string_view label = {};          ///< copied
  Stream stream = {};                   ///< the block is ready for this one; with none, for any
  std::size_t alignment = 256;          ///< a power of two, in bytes, on both sides
  std::optional<int> device = {};       ///< by default the current one
  Mirror mirror = Mirror::Eager;        ///< when it holds device memory
  PoolAllocator* pool = nullptr;        ///< by default the shared pools
  const Directives* present = nullptr;  ///< `openacc()` or `openmp()`; see <twinmem/directives.hpp>
};

/// What the registry knows of a block.
struct Block {
  void* host;         ///< its first byte there; null if it has no such side
  void* device;       ///< its first byte there; null if it has no such side now
  std::size_t bytes;  ///< as requested
  AllocKind kind;     ///< after any fallback
  int device_id;      ///< of the device that it belongs to
};

/// The process's totals.
struct Stats {
  std::size_t live_bytes, peak_bytes;          ///< as requested, counting each distinct copy
  std::size_t reserved_bytes;                  ///< held from the driver and the OS
  std::size_t upstream_allocations;            ///< calls that took memory from them
  std::size_t bytes_to_device, bytes_to_host;  ///< copied between mirrors
  std::size_t pinned_fallbacks;  ///< default-kind blocks made pageable for lack of pinned memory
  std::size_t evictions;         ///< mirrors dropped to make room
  std::size_t live_blocks;       ///< allocated or adopted, and not released
};

/// One entry of a batch: bytes inside a block, named by either side's address.
struct Region {
  const void* data;   ///< the first byte
  std::size_t bytes;  ///< may be zero
};

/// A number for each of three axes, from integers of any type. Axes that are left out get `Unused`.
template <std::size_t Unused>
struct Axes : std::array<std::size_t, 3> {
  /// All three.
  constexpr Axes(const std::array<std::size_t, 3>& values) : array(values) {}

  /// The first few.
  template <std::integral... Values>
    requires(sizeof...(Values) <= 3)
  constexpr Axes(Values... values) : array{static_cast<std::size_t>(values)...} {
    for (std::size_t axis = sizeof...(Values); axis < 3; ++axis) (*this)[axis] = Unused;
  }
};

/// Part of a dense array of up to three dimensions, in elements, with axis 0 fastest.
struct Box {
  Axes<1> extents = {};  ///< of the whole array, padding included
  Axes<0> first = {};    ///< the part's lowest corner
  Axes<1> count = {};    ///< the part's size
};

}  // namespace twinmem
