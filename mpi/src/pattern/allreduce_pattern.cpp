#include "pattern/allreduce_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace twinmem::mpi::detail {
namespace {

constexpr std::int64_t most_parts = 8;

/// Ranks in a row.
struct RankGroup {
  int first;
  int size;

  bool holds(int rank) const { return rank >= first && rank < first + size; }
  /// Parts differ in size by at most one.
  RankGroup part(std::int64_t index, std::int64_t parts) const {
    const auto start = [&](std::int64_t i) { return first + static_cast<int>(size * i / parts); };
    return {start(index), start(index + 1) - start(index)};
  }
};

/// In a reverse exchange, values leave by the lists of receives, and arrive by those of sends.
void link_with(const RankGroup& other, const RankGroup& own, int own_rank, IndexLists& lists) {
  const int place = own_rank - own.first;
  lists.sends[other.first + (place % other.size)] = {0};
  for (int theirs = place; theirs < other.size; theirs += own.size)
    lists.receives[other.first + theirs] = {0};
}

}  // namespace

AllreducePattern::AllreducePattern(int own_rank, int ranks) {
  std::int64_t largest_part = 1;
  while (largest_part * most_parts < ranks) largest_part *= most_parts;

  std::vector<IndexLists> stages;  // the last first
  for (RankGroup group = {0, ranks}; largest_part != 0; largest_part /= most_parts) {
    const std::int64_t parts = (group.size + largest_part - 1) / largest_part;
    std::int64_t own = 0;
    while (!group.part(own, parts).holds(own_rank)) ++own;
    IndexLists& lists = stages.emplace_back(IndexLists{1, {}, {}, true});
    for (std::int64_t other = 0; other < parts; ++other) {
      if (other != own) link_with(group.part(other, parts), group.part(own, parts), own_rank, lists);
    }
    group = group.part(own, parts);
  }

  ByRank<Index> every_peer;
  for (const IndexLists& lists : stages) {
    for (const ByRank<Index>* side : {&lists.sends, &lists.receives}) {
      for (const auto& entry : *side) every_peer.try_emplace(entry.first);
    }
  }
  std::ranges::reverse(stages);
  for (IndexLists& lists : stages) {
    lists.sends.insert(every_peer.begin(), every_peer.end());
    stages_.push_back(std::make_unique<IndexPattern>(std::move(lists), own_rank));
  }
}

std::vector<ExchangeOptions> AllreducePattern::stages(const ExchangeOptions& options) const {
  std::vector<ExchangeOptions> all(stages_.size(), options);
  for (int stage = 0; ExchangeOptions & each : all) each.depth = stage++;
  return all;
}

std::string AllreducePattern::terms(const Call& call, std::span<const FieldLayout> fields) const {
  constexpr std::array<std::string_view, 4> names = {"", "Sum", "Min", "Max"};
  const std::string_view name = names.at(static_cast<std::size_t>(call.combine()));
  const FieldLayout& values = fields.front();
  require_operation(call, name, values, "the values");
  const std::size_t number_bytes = scalar_bytes(values.scalar) * (values.complex ? 2 : 1);
  return fmt::format("the reduction {}\nvalues of type {}{}\n{} value(s)\n", name,
                     values.complex ? "complex " : "", name_of(values.scalar),
                     values.extents[component_axis] * values.element_bytes / number_bytes);
}

PackingList AllreducePattern::packing_list(const Call& call, std::span<const FieldLayout> fields,
                                           std::optional<std::size_t> in_place, const LocateTable& locate) {
  return stages_.at(static_cast<std::size_t>(call.depth))->packing_list(call, fields, in_place, locate);
}

}  // namespace twinmem::mpi::detail
