#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "pattern/pattern.hpp"
#include "services/flags.hpp"
#include "services/launches.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {

/// The boxes that one half of an exchange copies, packing or unpacking, gathered into as few launches as can
/// be. A launch for host fields is a loop on the host.
class LaunchTable {
 public:
  /// Entries that agree in all but their boxes share a launch.
  struct Entry {
    std::size_t chunk;  ///< of the messages: the one that packing completes, or the last that unpacking needs
    std::size_t pass;   ///< within a chunk, passes run in order, since their boxes may overlap
    Side side;
    BoxCopy box;
    // If an end of the box is in a message that has a copy for each turn, the bytes from one copy to the
    // next. A box writes the copy of the current turn, and reads that of the turn before.
    std::size_t to_stride = 0;
    std::size_t from_stride = 0;
  };

  LaunchTable() = default;
  /// With `reductions`, a launch folds its boxes by those lists instead of copying them. Throws
  /// `OutOfMemory`.
  LaunchTable(const std::vector<Entry>& entries, std::map<Side, Reduction> reductions, LaunchHints hints,
              int device);

  std::size_t bytes() const { return boxes_.size() * sizeof(BoxCopy); }

  bool has_work(std::size_t chunk, Side side) const;
  /// Runs one chunk's launches for the fields on one side. The stream is for the device's. They read the
  /// count of `turns`, if there is one, as they run. The `completion` flag is written after the last launch,
  /// even if the chunk has no work.
  void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
           const std::uint64_t* turns = nullptr, const CompletionFlag& completion = {}) const;

 private:
  struct Launch {
    std::size_t chunk;
    Side side;
    std::size_t first;
    std::size_t count;
    std::size_t largest_bytes;
    std::size_t bytes = 0;
  };

  void hand_to_device(int device);
  void run_on_host(const Launch& launch, const Turn& turn, std::span<void* const> bases) const;
  void run_on_device(const Launch& launch, const Turn& turn, std::span<void* const> bases,
                     const StreamRef& stream, const CompletionFlag& completion) const;

  std::vector<Launch> launches_;  // by chunk
  std::vector<BoxCopy> boxes_;    // one list for each turn, if the turns differ
  std::size_t boxes_in_a_turn_ = 0;
  ScratchMemory boxes_for_device_;
  std::map<Side, Reduction> reductions_;
  LaunchHints hints_;
};

}  // namespace twinmem::mpi::detail
