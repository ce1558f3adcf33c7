#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "core/runtime.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Holds the boxes, which are strided copies in three dimensions, that an exchange packs or unpacks, and
/// gathers them into as few launches as possible. A launch for host fields is a loop on the host.
class LaunchTable {
 public:
  /// Entries that agree in all but their boxes share a launch.
  struct Entry {
    std::size_t chunk;  ///< is the chunk that the box helps to pack, or the last one that its unpacking needs
    /// This orders the launches within a chunk, since the boxes of different passes may overlap.
    std::size_t pass;
    Side side;
    BoxCopy box;
    // A bound `ipc` message has three buffers, which lie this many bytes apart. Packing writes buffer `rounds
    // % 3`. The signalling kernel then adds one to `rounds`, so unpacking reads buffer `(rounds - 1) % 3`.
    std::size_t to_stride = 0;
    std::size_t from_stride = 0;
  };

  LaunchTable() = default;
  /// With `reductions`, a launch reduces its boxes by those lists instead of copying them. Throws
  /// `OutOfMemory`.
  LaunchTable(const std::vector<Entry>& entries, std::map<Side, RowReduction> reductions, LaunchHints hints,
              int device);

  std::size_t bytes() const { return boxes_.size() * sizeof(BoxCopy); }

  /// Frees the device's copy of the boxes, which no stream uses any more.
  void release_idle() noexcept { boxes_for_device_.release_idle(); }

  /// Returns true if the table has only kernels, which are so small that their latency decides their time.
  bool is_small() const;
  bool has_work(std::size_t chunk, Side side) const;
  /// Runs one chunk's launches for the fields on one side. Only launches on the device use `stream`. If
  /// messages have three buffers, the launches read the count of `rounds` as they run. The stream writes the
  /// `completion` flag after the last launch, which must be a copy on the device.
  void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
           const std::uint64_t* rounds = nullptr, const CompletionFlag& completion = {}) const;

 private:
  struct Launch {
    std::size_t chunk;
    Side side;
    std::size_t first;
    std::size_t count;
    std::size_t largest_bytes;
    std::size_t bytes = 0;
  };

  void copy_to_device(int device);
  void run_on_host(const Launch& launch, const BufferRotation& rotation, std::span<void* const> bases) const;
  void run_on_device(const Launch& launch, const BufferRotation& rotation, std::span<void* const> bases,
                     const StreamRef& stream, const CompletionFlag& completion) const;

  std::vector<Launch> launches_;  // They are in the order of their chunks.
  std::vector<BoxCopy> boxes_;    // It has a list for each buffer of the messages.
  std::size_t boxes_in_a_list_ = 0;
  ScratchMemory boxes_for_device_;
  std::map<Side, RowReduction> reductions_;
  LaunchHints hints_;
};

}  // namespace twinmem::mpi::detail
