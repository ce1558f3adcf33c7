#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <twinmem/mpi/indices.hpp>

#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Checked lists. Both ends of each have the same length.
struct IndexLists {
  std::size_t size = 0;
  ByRank<Index> sends;
  ByRank<Index> receives;
  bool shared_nodes = false;  ///< nobody owns an entry, so there is nothing to copy forward
  /// For shared nodes that the user has listed: the sender's entry for each one in `receives`.
  ByRank<Index> origins = {};
};

/// For a field of that many entries.
FieldLayout layout_of_entries(const FieldSpec& field, std::size_t position, std::size_t count);

// A field's entries as one end of a box. They are its rows; components are planes, unless they are adjacent.
Place listed_entries(const FieldLayout& field, std::uint32_t position, const std::uint32_t* indices);
Shape shape_of_entries(const FieldLayout& field, std::size_t count);

// Each adds the listed entries to the end of a message, as one box. The list is where the field is.
void add_gather(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                std::span<const std::uint32_t> list);
void add_scatter(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                 std::span<const std::uint32_t> list, Combine combine);

/// Index lists of an unstructured mesh.
class IndexPattern final : public Pattern {
 public:
  IndexPattern(IndexLists lists, int own_rank);

  const IndexLists& lists() const { return lists_; }

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override;
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override;
  std::string terms(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  /// The sends or the receives, for each peer, laid end to end.
  struct Flattened {
    std::vector<std::uint32_t> indices;
    std::vector<std::size_t> starts;
    /// Targets, then starts, then sources, for folding values that arrive at these indices.
    std::vector<std::uint32_t> folds;
    std::optional<std::size_t> fold_targets;
  };

  Flattened flatten(const ByRank<Index>& lists) const;
  void build_folds(Flattened& arrivals, Flattened& departures) const;
  static Reduction reduction(const Flattened& arrivals, Side side, const LocateTable& locate);

  IndexLists lists_;
  int own_rank_;
  std::vector<int> peers_;
  Flattened sends_;
  Flattened receives_;
};

}  // namespace twinmem::mpi::detail
