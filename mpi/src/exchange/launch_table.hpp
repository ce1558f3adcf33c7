#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "exchange/launches.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Holds the boxes, which are strided copies in three dimensions, that an exchange packs or unpacks, and
/// gathers them into as few launches as possible. A launch for host fields is a loop on the host.
class LaunchTable final : public Launches {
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
    bool crosses_link = false;  ///< a kernel reads or writes the box in host memory
  };

  /// With `reductions`, a launch reduces its boxes by those lists instead of copying them. Throws
  /// `OutOfMemory`.
  LaunchTable(std::string_view name, const std::vector<Entry>& entries,
              std::map<Side, RowReduction> reductions, LaunchHints hints, int device);

  std::string_view name() const override { return name_; }
  bool is_small() const override;
  bool has_work(std::size_t chunk, Side side) const override;
  void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
           const std::uint64_t* rounds, const CompletionFlag& completion) const override;
  std::size_t bytes() const override { return boxes_.size() * sizeof(BoxCopy); }
  void release_idle() noexcept override { boxes_for_device_.release_idle(); }

 private:
  struct Launch {
    std::size_t chunk;
    Side side;
    std::size_t first;
    std::size_t count;
    std::size_t largest_bytes;
    std::size_t bytes = 0;
    BoxKernel kernel = BoxKernel::Faces;
    bool crosses_link = false;
  };

  void copy_to_device(int device);
  void run_on_host(const Launch& launch, const BufferRotation& rotation, std::span<void* const> bases) const;
  void run_on_device(const Launch& launch, const BufferRotation& rotation, std::span<void* const> bases,
                     const StreamRef& stream, const CompletionFlag& completion) const;

  std::string_view name_;
  std::vector<Launch> launches_;  // They are in the order of their chunks.
  std::vector<BoxCopy> boxes_;    // It has a list for each buffer of the messages.
  std::size_t boxes_in_a_list_ = 0;
  ScratchMemory boxes_for_device_;
  std::map<Side, RowReduction> reductions_;
  LaunchHints hints_;
};

}  // namespace twinmem::mpi::detail
