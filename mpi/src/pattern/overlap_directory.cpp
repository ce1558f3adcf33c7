#include "pattern/overlap_directory.hpp"

#include <fmt/core.h>

#include "pattern/index_box_overlaps.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Returns the cells of `part` that lie in `box`, which is in the domain's indices.
PatchPart narrowed(PatchPart part, const IndexBox& box) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto first = static_cast<int>(box.first[axis]);
    part.in_patch[axis] += first - part.in_domain.first[axis];
    part.in_domain.first[axis] = first;
    part.in_domain.cells[axis] = static_cast<int>(box.count(axis));
  }
  return part;
}

void add_parts(std::vector<PatchPart>& parts, const Domain& domain, const Patch& patch, PatchPart part) {
  const IndexBox whole_domain = box_of({{}, domain.cells});
  for_each_point(periods_near(patch, domain), [&](Point shift) {
    for (std::size_t axis = 0; axis < 3; ++axis) shift[axis] *= -domain.cells[axis];
    const IndexBox image = box_of(patch).shifted(shift);
    const IndexBox inside = image & whole_domain;
    if (inside.empty()) return true;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      part.in_domain.first[axis] = static_cast<int>(inside.first[axis]);
      part.in_domain.cells[axis] = static_cast<int>(inside.count(axis));
      part.in_patch[axis] = static_cast<int>(inside.first[axis] - image.first[axis]);
    }
    parts.push_back(part);
    return true;
  });
}

}  // namespace

std::vector<PatchPart> parts_of(const Domain& domain, std::span<const Patch> sources,
                                std::span<const Patch> targets, int own_rank) {
  std::vector<PatchPart> parts;
  for (std::uint32_t i = 0; i < sources.size(); ++i)
    add_parts(parts, domain, sources[i], {{}, {}, own_rank, i, 0});
  for (std::uint32_t i = 0; i < targets.size(); ++i)
    add_parts(parts, domain, targets[i], {{}, {}, own_rank, i, 1});
  return parts;
}

BoxSizes sizes_of(std::span<const PatchPart> parts) {
  BoxSizes sizes = {};
  for (const PatchPart& part : parts) add_size(sizes, box_of(part.in_domain));
  return sizes;
}

ByRank<PatchPart> list_parts(std::span<const PatchPart> parts, const DirectoryBins& bins) {
  ByRank<PatchPart> messages;
  for (const PatchPart& part : parts) {
    for (const int rank : bins.ranks_near(box_of(part.in_domain))) messages[rank].push_back(part);
  }
  return messages;
}

ByRank<Overlap> find_overlaps(const ByRank<PatchPart>& received, const Domain& domain,
                              const DirectoryBins& bins, int own_rank) {
  std::vector<PatchPart> sources;
  std::vector<PatchPart> targets;
  for (const auto& message : received) {
    for (const PatchPart& part : message.second) (part.is_target != 0 ? targets : sources).push_back(part);
  }
  std::vector<IndexBox> boxes;
  boxes.reserve(sources.size());
  for (const PatchPart& source : sources) boxes.push_back(box_of(source.in_domain));
  IndexBoxOverlaps search(boxes);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::span<const std::uint32_t> earlier = search.earlier_overlaps(i);
    if (earlier.empty()) continue;
    const PatchPart& other = sources[earlier.front()];
    throw Error(
        fmt::format("source patches overlap: patch {} of rank {} and patch {} of rank {} both have {}",
                    other.patch, other.rank, sources[i].patch, sources[i].rank,
                    describe(narrowed(other, boxes[i] & boxes[earlier.front()]).in_domain, domain)));
  }

  ByRank<Overlap> messages;
  for (const PatchPart& target : targets) {
    const IndexBox wanted = box_of(target.in_domain);
    for (const std::uint32_t i : search.overlaps_of(wanted)) {
      const IndexBox common = boxes[i] & wanted;
      if (bins.rank_at(common.first) != own_rank) continue;
      const Overlap overlap = {narrowed(sources[i], common), narrowed(target, common)};
      messages[target.rank].push_back(overlap);
      if (sources[i].rank != target.rank) messages[sources[i].rank].push_back(overlap);
    }
  }
  return messages;
}

}  // namespace twinmem::mpi::detail
