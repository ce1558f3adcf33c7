// Implements the `Pattern` of `IndexPlan`, which gathers and scatters the entries of an unstructured mesh by
// index lists.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <twinmem/mpi/indices.hpp>

#include "pattern/entry_copies.hpp"

namespace twinmem::mpi::detail {

/// Holds index lists that have been checked. Each send list is as long as the peer's matching receive list.
struct IndexLists {
  std::size_t size = 0;
  ByRank<Index> sends;
  ByRank<Index> receives;
  /// `shared_nodes` is true if no rank owns an entry, so that a forward exchange has nothing to copy.
  bool shared_nodes = false;
  /// Gives the sender's index of each entry in `receives`. It is set only for shared nodes that the user has
  /// listed.
  ByRank<Index> origins = {};
  /// Holds the id of each entry that this rank owns or shares, if the lists were made from ids.
  std::optional<std::vector<GlobalId>> ids = {};
};

/// Exchanges the entries that a set of `IndexLists` names.
class IndexPattern final : public Pattern {
 public:
  IndexPattern(IndexLists lists, int own_rank);

  const IndexLists& lists() const { return lists_; }

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override;
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const PackingRequest& request) override;

 private:
  /// Holds the send lists or the receive lists of all peers, concatenated in the order of the peers.
  struct FlatLists {
    std::vector<std::uint32_t> indices;
    std::vector<std::size_t> starts;
    /// Holds the targets, then the starts, then the sources of the `RowReduction` that combines the values
    /// received at `indices`. The table is built on first use.
    std::vector<std::uint32_t> reduction_table;
    std::optional<std::size_t> target_count;
  };

  FlatLists flatten(const ByRank<Index>& lists) const;
  void build_reduction_table(FlatLists& incoming, FlatLists& outgoing) const;
  static RowReduction reduction(const FlatLists& incoming, Side side, const LocateTable& locate);

  IndexLists lists_;
  int own_rank_;
  std::vector<int> peers_;
  FlatLists sends_;
  FlatLists receives_;
};

}  // namespace twinmem::mpi::detail
