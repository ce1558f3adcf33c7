#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "exchange/arguments.hpp"
#include "exchange/launch_table.hpp"

namespace twinmem::mpi::detail {

/// Records the bytes that one schedule changes in each of its fields. Tracking needs them for a block that
/// has had no tracked access yet, where the rest of a field may be newer on the other side.
class FieldWrites {
 public:
  /// Maps the address at which launches read each index list to the host's copy of that list.
  using Tables = std::map<const std::uint32_t*, std::span<const std::uint32_t>>;

  FieldWrites() = default;
  /// Finds the bytes from the boxes of the schedule's launches, whose row lists lie in `tables`.
  FieldWrites(std::span<const FieldLayout> layouts, std::span<const LaunchTable::Entry> packing,
              std::span<const LaunchTable::Entry> unpacking, const Tables& tables);
  /// Describes a migration, which may change any of the first `entries` entries of each field.
  FieldWrites(std::span<const FieldLayout> layouts, std::size_t entries);

  /// Sets `written` in the arrays of all fields, which follow each other as in `Arguments`. This object must
  /// outlive the use of those arrays.
  void describe(std::span<const FieldLayout> layouts, std::span<Operand> arrays) const;

 private:
  using Fields = std::vector<std::shared_ptr<WrittenBytes>>;

  WrittenBytes& add_field();

  std::shared_ptr<Fields> fields_;
};

}  // namespace twinmem::mpi::detail
