#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "exchange/arguments.hpp"
#include "exchange/launch_table.hpp"

namespace twinmem::mpi::detail {

/// Records which bytes of each field an exchange writes. twinmem may keep a host copy and a device copy of a
/// field's allocation, and uses these ranges to mark only those bytes as newer in the copy that the exchange
/// has written.
class FieldWrites {
 public:
  /// Maps the address at which launches read each index list to the host's copy of that list.
  using IndexListCopies = std::map<const std::uint32_t*, std::span<const std::uint32_t>>;

  FieldWrites() = default;
  /// Finds the bytes from the boxes of the schedule's launches, whose row lists lie in `index_lists`.
  FieldWrites(std::span<const FieldLayout> layouts, std::span<const LaunchTable::Entry> packing,
              std::span<const LaunchTable::Entry> unpacking, const IndexListCopies& index_lists);
  /// Describes a migration, which may change any of the first `entries` entries of each field.
  FieldWrites(std::span<const FieldLayout> layouts, std::size_t entries);

  /// Sets `written` in the arrays of all fields, which follow each other as in `Arguments`. This object must
  /// outlive the use of those arrays.
  void attach_to_arrays(std::span<const FieldLayout> layouts, std::span<Operand> arrays) const;

 private:
  using Fields = std::vector<std::shared_ptr<WrittenBytes>>;

  WrittenBytes& add_field();

  std::shared_ptr<Fields> fields_;
};

}  // namespace twinmem::mpi::detail
