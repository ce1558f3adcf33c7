// Declares the enumerations and plain structs that the rest of the interface shares.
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

/// Selects the memory that a block has on the host and on the device.
enum class AllocKind : std::uint8_t {
  HostAligned,  ///< The block has a pageable host array and a device mirror.
  HostPinned,   ///< The block has a pinned host array and a device mirror. This is the default.
  Device,       ///< The block has only device memory, and `allocate` returns the device address.
  Unified,      ///< The block is managed memory, which has one address and pages that migrate.
  Mapped,       ///< The block is pinned host memory that kernels use in place, at the same address.
  HostOnly,     ///< The block is pageable host memory with no mirror.
  System        ///< The block is plain host memory that a coherent device uses at the same address.
};

/// Names one of the two copies of a block.
enum class Side : std::uint8_t { Host, Device };

/// Says how a tracked access will use a range. `Write` promises to overwrite all of the range, so nothing is
/// copied first.
enum class Access : std::uint8_t { Read, Write, ReadWrite };

/// Names the type of memory that an address points into.
enum class MemoryType : std::uint8_t { Null, Pageable, Pinned, Device, Unified };

/// Selects when the mirror of a block occupies device memory.
enum class Mirror : std::uint8_t {
  Eager,     ///< The mirror exists from allocation to release.
  Lazy,      ///< The mirror is allocated at the block's first use on the device.
  Evictable  ///< The mirror exists while it is in use, and may be evicted when its memory is needed.
};

/// Names the hints for managed memory. A preferred location replaces the previous one, and the other hints
/// accumulate.
enum class Advice : std::uint8_t {
  None,             ///< All earlier advice is cleared.
  PreferHost,       ///< The pages should stay on the host.
  PreferDevice,     ///< The pages should stay on the device.
  ReadMostly,       ///< Each processor that reads a page gets its own copy.
  AccessedByHost,   ///< The pages stay mapped for the host, wherever they are.
  AccessedByDevice  ///< The pages stay mapped for the device, wherever they are.
};

class PoolAllocator;
class Directives;

/// Holds the options for allocating or adopting a block.
struct AllocOptions {
  /// `kind` defaults to `Config::kind`. If it is not given, adopted memory is left pinned or pageable, as it
  /// is.
  std::optional<AllocKind> kind = {};
  /// `label` names the block in errors and reports. The text is copied.
  std::string_view label = {};
  /// The new block is ready for work on `stream`. With no stream, it is ready for every stream.
  Stream stream = {};
  /// Both sides are aligned to `alignment` bytes, which is a power of two.
  std::size_t alignment = 256;
  /// The block belongs to `device`, which by default is the current device.
  std::optional<int> device = {};
  /// `mirror` says when the mirror occupies device memory. Only `HostPinned` and `HostAligned` blocks can be
  /// lazy or evictable.
  Mirror mirror = Mirror::Eager;
  /// `pool` supplies the memory. By default the shared pools do.
  PoolAllocator* pool = nullptr;
  /// If `present` is `openacc()` or `openmp()`, from `twinmem/directives.hpp`, the block is present for that
  /// runtime's regions.
  const Directives* present = nullptr;
};

/// Describes a block, as `MemoryManager::find` returns it.
struct Block {
  void* host;         ///< `host` is the first byte on the host, or null if there is no host side.
  void* device;       ///< `device` is the first byte on the device, or null if `device_ptr` gives null.
  std::size_t bytes;  ///< `bytes` is the size that was requested.
  AllocKind kind;     ///< `kind` is `HostAligned` if a default block fell back to pageable memory.
  int device_id;      ///< The block belongs to this device.
};

/// Holds the totals of the process.
struct Stats {
  /// These are the current and the highest total of the sizes that were requested for live blocks. A block
  /// with a mirror counts twice.
  std::size_t live_bytes, peak_bytes;
  /// twinmem holds this many bytes from the driver and the operating system.
  std::size_t reserved_bytes;
  /// twinmem has made this many calls to take memory from the driver and the operating system.
  std::size_t upstream_allocations;
  /// These count the bytes that have been copied between the sides of blocks, in each direction.
  std::size_t bytes_to_device, bytes_to_host;
  /// This many blocks of the default kind were made pageable, because pinned memory had run out.
  std::size_t pinned_fallbacks;
  /// This many mirrors have been evicted to make room.
  std::size_t evictions;
  /// This many blocks have been allocated or adopted, and not released.
  std::size_t live_blocks;
};

/// Describes one entry of a batch, which is a range of bytes inside a block.
struct Region {
  const void* data;   ///< `data` is the first byte, on either side.
  std::size_t bytes;  ///< `bytes` is the size, which may be zero.
};

/// Holds a number for each of three axes. An axis that is not given has the value `Unused`.
template <std::size_t Unused>
struct Axes : std::array<std::size_t, 3> {
  /// Takes all three numbers from `values`.
  constexpr Axes(const std::array<std::size_t, 3>& values) : array(values) {}

  /// Takes the numbers of the first axes from up to three `values`, of any integer types.
  template <std::integral... Values>
    requires(sizeof...(Values) <= 3)
  constexpr Axes(Values... values) : array{static_cast<std::size_t>(values)...} {
    for (std::size_t axis = sizeof...(Values); axis < 3; ++axis) (*this)[axis] = Unused;
  }
};

/// Describes a rectangular part of a dense array of up to three dimensions. All numbers count elements, and
/// axis 0 is the fastest.
struct Box {
  Axes<1> extents = {};  ///< `extents` is the size of the whole array, including any padding.
  Axes<0> first = {};    ///< `first` is the index of the part's lowest corner.
  Axes<1> count = {};    ///< `count` is the size of the part.
};

}  // namespace twinmem
