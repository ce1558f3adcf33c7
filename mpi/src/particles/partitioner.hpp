#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "exchange/arguments.hpp"
#include "services/launches.hpp"
#include "services/scratch.hpp"
#include "transport/milestone.hpp"

namespace twinmem::mpi::detail {

/// Runs a `Partition` where the particles are, on the host or on one device, and keeps its lists there.
class Partitioner {
 public:
  explicit Partitioner(int device) : device_(device) {}

  /// Blocks, and gives the buckets, by their first entries. `arrays` are what the partition reads, all on one
  /// side. No launch may still be reading the last table.
  std::vector<Bucket> find(const Partition& partition, const Arguments& arrays);
  /// After `find`, starts on the table.
  void place(std::size_t arriving);
  /// After `find`, wraps the positions, and blocks until that is done.
  void wrap(const Arguments& arrays);

  /// After `place`, its table, complete and where code on that side can read it.
  const std::uint32_t* table(Side reader);

 private:
  /// Memory that is kept from one partition to the next, on each side.
  class Room {
   public:
    enum class On : std::uint8_t { Host, Pinned, Device };

    /// Its contents are unknown.
    std::byte* of(std::size_t bytes, On where, int device);

   private:
    std::vector<std::byte> host_;
    ScratchMemory scratch_;
  };

  Side side() const { return stream_ ? Side::Device : Side::Host; }
  std::byte* take(Room& room, std::size_t bytes, Side side) const;
  void provide_lists(std::size_t capacity);
  std::size_t table_bytes() const {
    return (partition_.leaving + partition_.places()) * sizeof(std::uint32_t);
  }

  int device_;
  Partition partition_;  // the latest
  StreamRef stream_;     // that it runs on, unless it is on the host
  Room lists_;
  Room results_;
  Room table_;
  Milestone placed_;
  std::optional<const std::uint32_t*> table_across_;
};

}  // namespace twinmem::mpi::detail
