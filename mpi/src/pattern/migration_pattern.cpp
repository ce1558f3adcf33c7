#include "pattern/migration_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

std::size_t count_after(const Leavers& leavers, const std::map<int, std::size_t>& arrivals) {
  std::size_t count = leavers.count - leavers.holes.size();
  for (const auto& sender : arrivals) count += sender.second;
  require_particle_count(count);
  return count;
}

std::vector<std::uint32_t> compaction_of(const Leavers& leavers, std::size_t new_count) {
  if (new_count >= leavers.count) return {};
  const auto unfilled = std::span(leavers.holes).last(leavers.count - new_count);
  auto beyond = std::ranges::lower_bound(unfilled, static_cast<Index>(new_count));
  std::vector<std::uint32_t> table(unfilled.begin(), beyond);
  for (auto index = static_cast<Index>(new_count); std::cmp_less(index, leavers.count); ++index) {
    if (beyond != unfilled.end() && *beyond == index) {
      ++beyond;
    } else {
      table.push_back(static_cast<std::uint32_t>(index));
    }
  }
  return table;
}

IndexLists lists_of(Leavers leavers, const std::map<int, std::size_t>& arrivals, std::size_t new_count) {
  IndexLists lists = {std::max(leavers.count, new_count), std::move(leavers.sends), {}};
  auto hole = leavers.holes.begin();
  auto end = static_cast<Index>(leavers.count);
  for (const auto& [rank, count] : arrivals) {
    std::vector<Index>& places = lists.receives[rank];
    places.resize(count);
    for (Index& place : places) place = hole != leavers.holes.end() ? *hole++ : end++;
  }
  return lists;
}

}  // namespace

void require_particle_count(std::size_t count) {
  if (count > std::numeric_limits<Index>::max())
    throw Error(fmt::format("{} entries on one rank are more than an Index counts", count));
}

MigrationPattern::MigrationPattern(Leavers leavers, const std::map<int, std::size_t>& arrivals, int own_rank)
    : new_count_(count_after(leavers, arrivals)),
      compaction_(compaction_of(leavers, new_count_)),
      messages_(lists_of(std::move(leavers), arrivals, new_count_), own_rank) {}

FieldLayout MigrationPattern::layout(const FieldSpec& field, std::size_t position) const {
  if (field.components > 1 && field.component_axis == ComponentAxis::Last && !field.strides && !field.shape) {
    throw Error(
        fmt::format("field {} has its components last, and the count does not say how far apart they are; "
                    "give its strides",
                    position));
  }
  return messages_.layout(field, position);
}

PackingList MigrationPattern::packing_list(const Call& call, std::span<const FieldLayout> fields,
                                           std::optional<std::size_t> in_place, const LocateTable& locate) {
  PackingList list = messages_.packing_list(call, fields, in_place, locate);
  const std::size_t rows = compaction_.size() / 2;
  for (std::uint32_t i = 0; i < fields.size() && rows != 0; ++i) {
    const std::uint32_t* const table = locate(fields[i].side, compaction_);
    list.own.push_back({listed_entries(fields[i], i, table), listed_entries(fields[i], i, table + rows),
                        shape_of_entries(fields[i], rows)});
  }
  return list;
}

}  // namespace twinmem::mpi::detail
