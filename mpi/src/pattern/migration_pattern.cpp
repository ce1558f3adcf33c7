#include "pattern/migration_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include <twinmem/mpi/indices.hpp>

#include "pattern/entry_copies.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Returns true if a dense array has several components that are slower than its entries.
bool has_components_last(FieldSpec field, FieldName name) {
  field.length.reset();
  const FieldLayout layout = layout_of_entries(field, name, 1);
  return layout.strides[0] < layout.components() * layout.element_bytes;
}

}  // namespace

std::size_t MigrationCounts::arriving() const {
  std::size_t count = 0;
  for (const auto& sender : arrivals) count += sender.second;
  return count;
}

MigrationPattern::MigrationPattern(MigrationCounts counts, Table table)
    : counts_(std::move(counts)), table_(std::move(table)) {
  if (counts_.after() > std::numeric_limits<Index>::max())
    throw Error(fmt::format("{} entries on one rank are more than an Index counts", counts_.after()));
  for (const auto& peer : counts_.arrivals) peers_.push_back(peer.first);
}

FieldLayout MigrationPattern::layout(const FieldSpec& field, std::size_t position,
                                     const Call& /*call*/) const {
  if (!field.strides && !field.shape && has_components_last(field, {position})) {
    throw Error(
        fmt::format("field {} has its components last, and the count does not say how far apart they are; "
                    "give its strides",
                    position));
  }
  return layout_of_entries(field, {position}, std::max(counts_.before, counts_.after()));
}

PackingList MigrationPattern::packing_list(const PackingRequest& request) {
  PackingList list;
  list.hints.short_lived = true;
  list.out.resize(peers_.size());
  list.in.resize(peers_.size());
  const std::size_t after = counts_.after();
  list.entries_after = after;
  for (std::uint32_t i = 0; i < request.fields.size(); ++i) {
    const FieldLayout& field = request.fields[i];
    const std::uint32_t* send_indices = table_(field.side);
    const std::uint32_t* target_indices = send_indices + counts_.leaving;
    for (std::size_t peer = 0; const auto& [rank, arriving] : counts_.arrivals) {
      const std::size_t sent = counts_.sent.contains(rank) ? counts_.sent.at(rank) : 0;
      add_gather(list.out[peer], field, i, {send_indices, sent});
      add_scatter(list.in[peer++], field, i, {target_indices, arriving}, Combine::Replace);
      send_indices += sent;
      target_indices += arriving;
    }
    if (after >= counts_.before) continue;
    add_moves(list.own, field, i, after, {target_indices, counts_.before - after});
  }
  return list;
}

}  // namespace twinmem::mpi::detail
