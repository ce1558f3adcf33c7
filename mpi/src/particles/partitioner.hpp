#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/runtime.hpp"
#include "exchange/arguments.hpp"

namespace twinmem::mpi::detail {

/// Finds the particles that leave this rank, groups them by destination, and computes the slots that incoming
/// particles take. The work and its lists are where the particles are, on the host or on one device.
class Partitioner {
 public:
  explicit Partitioner(int device) : device_(device) {}

  /// Finds the leavers, and returns their buckets in the order of their first entries. It blocks. `arrays`
  /// are what the partition reads, all on one side. No launch may still be reading the last list of slots.
  std::vector<Bucket> find_leavers(const Partition& partition, const Arguments& arrays);
  /// After `find_leavers`, queues the work that lists the leavers' indices and the slots of the arrivals.
  void assign_slots(std::size_t arriving);
  /// After `find_leavers`, moves positions beyond a periodic edge back into the space, and blocks until that
  /// is done.
  void wrap_periodic_positions(const Arguments& arrays);

  /// After `assign_slots`, waits for that list, and returns an address at which code on that side can read
  /// it.
  const std::uint32_t* slot_indices(Side reader);

 private:
  /// Keeps memory from one partition to the next, on each side.
  class Buffer {
   public:
    enum class On : std::uint8_t { Host, Pinned, Device };

    /// Returns at least that many bytes, whose contents are unknown.
    std::byte* reserve(std::size_t bytes, On where, int device);

   private:
    std::vector<std::byte> host_;
    ScratchMemory scratch_;
  };

  Side side() const { return stream_ ? Side::Device : Side::Host; }
  std::byte* reserve(Buffer& buffer, std::size_t bytes, Side side) const;
  void reserve_lists(std::size_t capacity);
  std::size_t table_bytes() const {
    return (partition_.leaving + partition_.places()) * sizeof(std::uint32_t);
  }

  int device_;
  Partition partition_;  // This is the latest partition.
  StreamRef stream_;     // The latest partition runs on this stream, which is empty on the host.
  Buffer lists_;
  Buffer results_;
  Buffer table_;
  SyncPoint placed_;
  std::optional<const std::uint32_t*> table_on_other_side_;
};

}  // namespace twinmem::mpi::detail
