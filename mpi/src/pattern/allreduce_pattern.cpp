#include "pattern/allreduce_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace twinmem::mpi::detail {
namespace {

constexpr std::int64_t max_parts = 8;

/// Describes a range of consecutive ranks.
struct RankGroup {
  int first;
  int size;

  bool contains(int rank) const { return rank >= first && rank < first + size; }
  /// Splits the group into `parts` parts, whose sizes differ by at most 1, and returns part `index`.
  RankGroup part(std::int64_t index, std::int64_t parts) const {
    const auto start = [&](std::int64_t i) { return first + static_cast<int>(size * i / parts); };
    return {start(index), start(index + 1) - start(index)};
  }
};

/// Makes this rank receive the total of `other` from one of its ranks, and send the total of `own` to the
/// ranks of `other` that expect it from this rank. A reverse exchange sends the entries of `lists.receives`,
/// and receives into those of `lists.sends`.
void add_exchange_with(const RankGroup& other, const RankGroup& own, int own_rank, IndexLists& lists) {
  const int own_index = own_rank - own.first;
  lists.sends[other.first + (own_index % other.size)] = {0};
  for (int other_index = own_index; other_index < other.size; other_index += own.size)
    lists.receives[other.first + other_index] = {0};
}

}  // namespace

AllreducePattern::AllreducePattern(int own_rank, int ranks) {
  std::int64_t largest_part = 1;
  while (largest_part * max_parts < ranks) largest_part *= max_parts;

  std::vector<IndexLists> stages;  // The loop builds the last stage first.
  for (RankGroup group = {0, ranks}; largest_part != 0; largest_part /= max_parts) {
    const std::int64_t parts = (group.size + largest_part - 1) / largest_part;
    std::int64_t own = 0;
    while (!group.part(own, parts).contains(own_rank)) ++own;
    IndexLists& lists = stages.emplace_back(IndexLists{1, {}, {}, true});
    for (std::int64_t other = 0; other < parts; ++other) {
      if (other != own) add_exchange_with(group.part(other, parts), group.part(own, parts), own_rank, lists);
    }
    group = group.part(own, parts);
  }

  ByRank<Index> all_peers;
  for (const IndexLists& lists : stages) {
    for (const ByRank<Index>* side : {&lists.sends, &lists.receives}) {
      for (const auto& entry : *side) all_peers.try_emplace(entry.first);
    }
  }
  std::ranges::reverse(stages);
  for (IndexLists& lists : stages) {
    lists.sends.insert(all_peers.begin(), all_peers.end());
    stages_.push_back(std::make_unique<IndexPattern>(std::move(lists), own_rank));
  }
}

std::vector<ExchangeOptions> AllreducePattern::stages(const ExchangeOptions& options) const {
  std::vector<ExchangeOptions> all(stages_.size(), options);
  for (int stage = 0; ExchangeOptions & stage_options : all) stage_options.depth = stage++;
  return all;
}

std::string AllreducePattern::signature(const Call& call, std::span<const FieldLayout> fields) const {
  constexpr std::array<std::string_view, 4> names = {"", "Sum", "Min", "Max"};
  const std::string_view name = names.at(static_cast<std::size_t>(call.combine()));
  const FieldLayout& values = fields.front();
  require_operation(call, name, values, "the values");
  const std::size_t number_bytes = scalar_bytes(values.scalar) * (values.complex ? 2 : 1);
  return fmt::format("the reduction {}\nvalues of type {}{}\n{} value(s)\n", name,
                     values.complex ? "complex " : "", name_of(values.scalar),
                     values.components() * values.element_bytes / number_bytes);
}

PackingList AllreducePattern::packing_list(const PackingRequest& request) {
  return stages_.at(static_cast<std::size_t>(request.call.depth))->packing_list(request);
}

}  // namespace twinmem::mpi::detail
