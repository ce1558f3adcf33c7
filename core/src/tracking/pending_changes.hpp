#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "tracking/operand.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

/// Logs the syncs, and twinmem's own writes, that a block has before its first tracked access.
///
/// Ghosts and faces have many thousands of rows, and most such blocks are never asked which rows are stale.
/// The changes therefore wait here, in order, until `apply` writes them to the block's `Validity`. A repeated
/// change replaces its earlier entry, so a time loop adds none after its first step.
class PendingChanges {
 public:
  PendingChanges(Validity& validity, std::size_t block_bytes) : validity_(validity), whole_{0, block_bytes} {}

  void mark_synced(const Range& range) {
    synced_in_parts_ = range != whole_;
    if (!pending_.empty() || !validity_.all_current()) add(Kind::Synced, Side::Host, range);
  }
  void mark_synced(const Place& place, const Shape& shape);
  void mark_written(Side side, const Range& range);
  /// Records that an exchange or a message has written some bytes of a field. `origin` is the offset of the
  /// field's base in the block, and wraps around if the base lies before the block.
  void mark_written(Side side, const WrittenBytes& bytes, std::size_t origin);
  /// Records that the range holds a new object, which starts on the host.
  void mark_new(const Range& range);

  bool empty() const { return pending_.empty(); }
  /// Brings the `Validity` up to date.
  void apply() {
    if (!pending_.empty()) [[unlikely]] {
      apply_pending();
    }
  }

  /// Returns true if the latest explicit sync covered only a part of the block.
  bool synced_in_parts() const { return synced_in_parts_; }
  void set_synced_in_parts(bool in_parts) { synced_in_parts_ = in_parts; }

 private:
  enum class Kind : std::uint8_t { Synced, Written, New };

  /// Describes a change to a box of bytes. A plain range is a box of one row.
  struct Change {
    Kind kind;
    Side side;
    std::size_t offset;
    std::size_t row_bytes = 0;
    std::size_t rows = 1;
    std::size_t planes = 1;
    std::size_t row_stride = 0;
    std::size_t plane_stride = 0;
    const WrittenBytes* bytes = nullptr;  ///< It replaces the box, if it is set.

    std::strong_ordering operator<=>(const Change&) const = default;
  };
  struct Entry {
    std::uint64_t sequence = 0;
    std::shared_ptr<const WrittenBytes> bytes;
  };

  void add(Kind kind, Side side, const Range& range);
  void defer(const Change& change);
  void clear() noexcept;
  void apply_pending();
  void apply_change(const Change& change);
  void apply_field_write(Side side, const WrittenBytes& bytes, std::size_t origin);

  Validity& validity_;
  Range whole_;
  std::optional<Change> latest_;
  std::map<Change, Entry> pending_;
  std::uint64_t sequence_ = 0;
  bool synced_in_parts_ = false;
};

}  // namespace twinmem::detail
