// Defines `Pattern`, the interface that tells an exchange which values go to which rank, and the
// `PackingList` of copies that a pattern produces for one call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pattern/call.hpp"

namespace twinmem::mpi::detail {

template <class T>
using ByRank = std::map<int, std::vector<T>>;

/// Lists the copies that pack or unpack one message. In each copy, the field's end has the field's position
/// in the call as its base, and the message's end has an offset into the message.
struct MessageContents {
  std::size_t bytes = 0;
  std::vector<BoxCopy> boxes;

  /// Reserves `part_bytes` at the end of the message, aligned to 16 bytes, and returns their offset.
  std::size_t append(std::size_t part_bytes) {
    const std::size_t offset = round_up(bytes, 16);
    bytes = offset + part_bytes;
    return offset;
  }
};

/// Helps to choose how the kernels of a `PackingList` are launched.
struct LaunchHints {
  /// The list has so many copies that it pays to split them all into small copies of a few threads each.
  bool small_boxes = false;
  /// The list will probably run only once.
  bool short_lived = false;
  /// The copies move whole arrays, so a large launch needs the kernels that are made for bandwidth.
  bool large_boxes = false;
};

/// Describes the reductions over fields that one launch computes.
struct ReductionPass {
  Side side;
  Scalar scalar;
  std::vector<std::size_t> reductions = {};  ///< These index `FieldRoles::reductions`.
  std::vector<ReducedBox> boxes = {};
  std::uint64_t tiles = 0;
  const std::uint32_t* counted_entries = nullptr;
  const std::int64_t* ids = nullptr;
};

/// Describes one stage of the allreduce in a reduction over fields.
struct ReductionStage {
  std::vector<ReductionPass> passes;  ///< Only the first stage has passes.
  bool is_last;
  std::array<std::int64_t, 2> position_extents;
};

/// Lists the copies that one call runs to pack and unpack the messages of all peers.
struct PackingList {
  /// `out` and `in` have a message for each peer, and may end with an extra message that does not leave this
  /// rank. The extra message saves values that unpacking overwrites before it has read them.
  std::vector<MessageContents> out;
  std::vector<MessageContents> in;
  /// `independent` is true if no value is both read for sending and written by receiving.
  bool independent = false;
  /// These field-to-field copies run together with packing if the list is `independent`, and otherwise after
  /// packing.
  std::vector<BoxCopy> own;
  /// These field-to-field copies run after all unpacking.
  std::vector<BoxCopy> last;
  LaunchHints hints;
  /// Gives a group number for each copy of each message of `in`, or is empty if those copies do not overlap.
  /// The copies of one group do not overlap, and groups are unpacked in increasing order.
  std::vector<std::vector<std::size_t>> groups;
  /// If this map is not empty, each message of `in` has one copy for each field, and the `RowReduction` for
  /// the field's side (host or device) combines the received values.
  std::map<Side, RowReduction> reductions;
  /// Holds the number of entries after a migration, and is set only for a migration. All other packing lists
  /// get their row lists from `LocateTable`.
  std::optional<std::size_t> entries_after;
  /// A reduction over fields has this in place of copies. Each of its messages is an array of partials.
  std::optional<ReductionStage> reduction_stage;
  /// The host's unpacking may read what the packing kernels have written, with no call to MPI in between.
  bool host_reads_kernels_results = false;
};

/// Returns an address at which code on `side` can read an index table of the pattern. The address is valid
/// for as long as the pattern lives.
using LocateTable = std::function<const std::uint32_t*(Side side, std::span<const std::uint32_t> table)>;

/// Gives the order of each field's axes in the messages that one rank receives. A rank asks for the order
/// that its own fields have, so a sender with another order transposes as it packs.
using MessageOrders = std::vector<AxisOrder>;

/// Holds all that a pattern needs in order to list the copies of one call.
struct PackingRequest {
  const Call& call;
  std::span<const FieldLayout> fields;
  const MessageOrders& own_orders;
  std::span<const MessageOrders> peers_orders;  ///< It has an entry for each peer.
  /// This is the position of this rank among the peers, if the values that it sends to itself need no
  /// message.
  std::optional<std::size_t> in_place;
  LocateTable locate;
  bool bound = false;  ///< The copies are for a bound exchange.
};

/// Describes the communication pattern of a mesh: which ranks are peers, and which values go to each peer.
class Pattern {
 public:
  Pattern() = default;
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  virtual ~Pattern() = default;

  /// Returns the ranks of the peers in increasing order. A peer has this rank as a peer too, even if values
  /// go only one way.
  virtual const std::vector<int>& peers() const = 0;
  /// Returns the options of each exchange that a `BoundExchange` with `options` runs, in order.
  virtual std::vector<ExchangeOptions> stages(const ExchangeOptions& options) const { return {options}; }
  /// Returns the operation, the depth and the axes that `options` ask for. Throws if the pattern does not
  /// support them.
  virtual Call call(const ExchangeOptions& options) const = 0;
  /// Checks the field at `position` in the call's list of fields, and returns its memory layout.
  virtual FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const = 0;
  /// Throws if the call's fields, whose lowest addresses are `bases`, do not suit each other.
  virtual void check_fields(const Call& /*call*/, std::span<const FieldLayout> /*fields*/,
                            std::span<void* const> /*bases*/) const {}
  /// Returns the call's signature, the text that peers must agree on. Throws if the pattern does not support
  /// the call.
  virtual std::string signature(const Call& call, std::span<const FieldLayout> fields) const = 0;
  /// Returns true if a `bind` must compare both signatures on all ranks, and not only `signature` with the
  /// peers.
  virtual bool compares_all_ranks() const { return false; }
  /// Returns the fields' types as text that all ranks must agree on, if `signature` leaves them out. The text
  /// is empty on a rank that has no arrays, and so need not know the types.
  virtual std::string types_signature(const Call& /*call*/, std::span<const FieldLayout> /*fields*/) const {
    return {};
  }
  /// Returns the copies for one call.
  virtual PackingList packing_list(const PackingRequest& request) = 0;
};

}  // namespace twinmem::mpi::detail
