#include "pattern/index_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace twinmem::mpi::detail {

IndexPattern::IndexPattern(IndexLists lists, int own_rank) : lists_(std::move(lists)), own_rank_(own_rank) {
  for (const ByRank<Index>* side : {&lists_.sends, &lists_.receives}) {
    for (const auto& entry : *side) peers_.push_back(entry.first);
  }
  std::ranges::sort(peers_);
  peers_.erase(std::unique(peers_.begin(), peers_.end()), peers_.end());
  sends_ = flatten(lists_.sends);
  receives_ = flatten(lists_.receives);
}

IndexPattern::FlatLists IndexPattern::flatten(const ByRank<Index>& lists) const {
  FlatLists flat;
  std::vector<std::uint32_t>& table = flat.indices;
  for (const int rank : peers_) {
    flat.starts.push_back(table.size());
    const auto found = lists.find(rank);
    if (found != lists.end()) table.insert(table.end(), found->second.begin(), found->second.end());
  }
  flat.starts.push_back(table.size());
  return flat;
}

Call IndexPattern::call(const ExchangeOptions& options) const {
  if (options.depth) throw Error("twinmem: an IndexPlan has no depth; make a plan for each set of ghosts");
  if (!options.axes[0]) throw Error("twinmem: an IndexPlan has one axis, which `axes` cannot leave out");
  if (lists_.shared_nodes && options.operation == Operation::Forward) {
    throw Error(
        "twinmem: a plan from SharedIds has no owners to copy from; pass .operation = Operation::SharedSum");
  }
  return {options.operation, 1};
}

FieldLayout IndexPattern::layout(const FieldSpec& field, std::size_t position, const Call& call) const {
  return layout_of_entries(field, call.roles.name_of(position), lists_.size);
}

std::string IndexPattern::signature(const Call& call, std::span<const FieldLayout> fields) const {
  if (call.operation == Operation::Forward) {
    std::vector<bool> filled(lists_.size);
    for (const auto& [rank, indices] : lists_.receives) {
      for (const Index index : indices) {
        if (filled[static_cast<std::size_t>(index)]) {
          throw Error(
              fmt::format("twinmem: a Forward exchange would fill entry {} twice, once from rank {}; for "
                          "shared nodes use SharedSum",
                          index, rank));
        }
        filled[static_cast<std::size_t>(index)] = true;
      }
    }
  }
  if (call.operation == Operation::SharedSum && !lists_.shared_nodes && lists_.origins.empty() &&
      !peers_.empty()) {
    throw Error(
        fmt::format("twinmem: SharedSum needs the entries sent to rank {} to be those received from it; "
                    "for owners and ghosts use ReverseSum, then Forward",
                    peers_.front()));
  }
  return describe(call, fields);
}

/// Sorts the terms of each target by the sender's rank and then by the sender's entry, so that every rank
/// that shares a node combines the same sequence.
void IndexPattern::build_reduction_table(FlatLists& incoming, FlatLists& outgoing) const {
  struct Term {
    std::uint32_t target;
    int rank;
    std::uint32_t key;
    Source source;
  };
  std::vector<Term> terms;
  for (std::uint32_t peer = 0; peer < peers_.size(); ++peer) {
    const auto origins = lists_.origins.find(peers_[peer]);
    for (std::uint32_t row = 0; row < incoming.starts[peer + 1] - incoming.starts[peer]; ++row) {
      // Lists that twinmem has built are already in the order of the sender's entries.
      std::uint32_t key = row;
      if (peers_[peer] == own_rank_) {
        key = outgoing.indices[outgoing.starts[peer] + row];
      } else if (origins != lists_.origins.end()) {
        key = static_cast<std::uint32_t>(origins->second[row]);
      }
      terms.push_back({incoming.indices[incoming.starts[peer] + row], peers_[peer], key, {peer, row}});
    }
  }
  std::vector<std::uint32_t> table = incoming.indices;
  std::ranges::sort(table);
  table.erase(std::unique(table.begin(), table.end()), table.end());
  const std::size_t targets = table.size();
  for (const std::uint32_t target : table) terms.push_back({target, own_rank_, target, {Source::own, 0}});
  std::ranges::sort(terms, {}, [](const Term& term) {
    return std::tuple(term.target, term.rank, term.key, term.source.box, term.source.row);
  });
  for (std::uint32_t i = 0; i <= terms.size(); ++i) {
    if (i == 0 || i == terms.size() || terms[i].target != terms[i - 1].target) table.push_back(i);
  }
  for (const Term& term : terms) table.insert(table.end(), {term.source.box, term.source.row});
  incoming.reduction_table = std::move(table);
  incoming.target_count = targets;
}

RowReduction IndexPattern::reduction(const FlatLists& incoming, Side side, const LocateTable& locate) {
  const std::size_t targets = incoming.target_count.value_or(0);
  const std::uint32_t* const table = locate(side, incoming.reduction_table);
  return {nullptr, table, table + targets, reinterpret_cast<const Source*>(table + (2 * targets) + 1),
          targets};
}

PackingList IndexPattern::packing_list(const PackingRequest& request) {
  const Call& call = request.call;
  const std::span<const FieldLayout> fields = request.fields;
  const LocateTable& locate = request.locate;
  // Shared nodes have the same terms in either direction, and `origins` gives the order of the terms in the
  // forward direction.
  const bool reverse = call.operation != Operation::Forward && call.operation != Operation::SharedSum &&
                       lists_.origins.empty();
  FlatLists& outgoing = reverse ? receives_ : sends_;
  FlatLists& incoming = reverse ? sends_ : receives_;
  PackingList list;
  list.out.resize(peers_.size());
  list.in.resize(peers_.size());
  if (call.operation != Operation::Forward) {
    if (!incoming.target_count) build_reduction_table(incoming, outgoing);
    for (const FieldLayout& field : fields)
      list.reductions[field.side] = reduction(incoming, field.side, locate);
  }

  for (std::uint32_t i = 0; i < fields.size(); ++i) {
    const FieldLayout& field = fields[i];
    const auto of_peer = [&](const FlatLists& lists, std::size_t peer) {
      return std::span(locate(field.side, lists.indices) + lists.starts[peer],
                       lists.starts[peer + 1] - lists.starts[peer]);
    };
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      add_gather(list.out[peer], field, i, of_peer(outgoing, peer));
      add_scatter(list.in[peer], field, i, of_peer(incoming, peer), call.combine());
    }
  }
  return list;
}

}  // namespace twinmem::mpi::detail
