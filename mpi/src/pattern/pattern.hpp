#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pattern/field_layout.hpp"

namespace twinmem::mpi::detail {

template <class T>
using ByRank = std::map<int, std::vector<T>>;

/// One peer's message in one direction. In each box, the field's end has the field's position as its base,
/// and the other end an offset into the message.
struct MessageContents {
  std::size_t bytes = 0;
  std::vector<BoxCopy> boxes;

  /// Room for one more part, aligned for the widest word.
  std::size_t append(std::size_t part_bytes) {
    const std::size_t offset = round_up(bytes, 16);
    bytes = offset + part_bytes;
    return offset;
  }
};

/// What a list's launches can expect.
struct LaunchHints {
  /// There are so many boxes that it pays to cut them all small, and give each only a few threads.
  bool small_boxes = false;
  /// The list will probably run only once.
  bool short_lived = false;
};

/// What to pack and unpack for one call, for each peer.
struct PackingList {
  /// After those of the peers there may be one more message, which does not leave this rank. It saves values
  /// that the unpacking overwrites before it has read them.
  std::vector<MessageContents> out;
  std::vector<MessageContents> in;
  /// No value is both sent and received into.
  bool independent = false;
  /// From field to field. They run with the packing if the list is independent, and else after it.
  std::vector<BoxCopy> own;
  /// From field to field, after all unpacking.
  std::vector<BoxCopy> last;
  LaunchHints hints;
  /// If there are any, the boxes of `in` overlap: for each peer and box, a group whose members do not. Groups
  /// are unpacked in the order of their numbers.
  std::vector<std::vector<std::size_t>> groups;
  /// If there are any, each peer's `in` has one box for each field, and the lists for the field's side fold
  /// them.
  std::map<Side, Reduction> reductions;
  /// How many entries a migration leaves. Other lists get all their row lists from `LocateTable`.
  std::optional<std::size_t> entries_after;
};

/// Gives an address at which code on that side can read a table of the pattern's, for as long as the pattern
/// lives.
using LocateTable = std::function<const std::uint32_t*(Side side, std::span<const std::uint32_t> table)>;

/// A mesh's geometry: who the peers are, and which values go to each.
class Pattern {
 public:
  Pattern() = default;
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  virtual ~Pattern() = default;

  /// In increasing order. A peer has this rank as a peer too, even if values go only one way.
  virtual const std::vector<int>& peers() const = 0;
  /// The exchanges, one after another, that binding with these options stands for.
  virtual std::vector<ExchangeOptions> stages(const ExchangeOptions& options) const { return {options}; }
  virtual Call call(const ExchangeOptions& options) const = 0;
  virtual FieldLayout layout(const FieldSpec& field, std::size_t position) const = 0;
  /// Throws if the call makes no sense here. Returns the lines that peers must agree on.
  virtual std::string terms(const Call& call, std::span<const FieldLayout> fields) const = 0;
  /// `in_place` is the position among the peers of this rank, if it needs no message.
  virtual PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                                   std::optional<std::size_t> in_place, const LocateTable& locate) = 0;
};

}  // namespace twinmem::mpi::detail
