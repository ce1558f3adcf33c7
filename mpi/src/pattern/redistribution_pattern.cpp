#include "pattern/redistribution_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "pattern/array_overlap.hpp"
#include "pattern/index_box_copies.hpp"
#include "pattern/index_box_overlaps.hpp"
#include "pattern/patch_layouts.hpp"

namespace twinmem::mpi::detail {
namespace {

IndexBox cells_in_patch(const PatchPart& part) { return box_of({part.in_patch, part.in_domain.cells}); }

/// Returns the overlaps as `field` has them. A surface field has only those at index 0, with that one layer.
std::vector<Overlap> overlaps_of(const FieldLayout& field, std::vector<Overlap> overlaps,
                                 const Domain& domain) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!field.missing[axis]) continue;
    // A target that is longer than a periodic axis has index 0 several times.
    std::erase_if(overlaps, [&](const Overlap& overlap) {
      return overlap.to.in_domain.first[axis] != 0 || overlap.to.in_patch[axis] >= domain.cells[axis];
    });
    for (Overlap& overlap : overlaps) {
      overlap.from.in_patch[axis] = overlap.to.in_patch[axis] = 0;
      overlap.from.in_domain.cells[axis] = overlap.to.in_domain.cells[axis] = 1;
    }
  }
  return overlaps;
}

/// Returns true if a target gets cells in a column whose source does not reach down to index 0 of `axis`.
bool has_source_above_gap(std::span<const Overlap> incoming, std::size_t axis) {
  std::vector<IndexBox> lowest;
  std::vector<IndexBox> others;
  for (const Overlap& overlap : incoming) {
    // The patch's number takes the place of the axis, so that one search serves all targets.
    IndexBox column = cells_in_patch(overlap.to);
    column.first[axis] = overlap.to.patch;
    column.end[axis] = column.first[axis] + 1;
    (overlap.to.in_domain.first[axis] == 0 ? lowest : others).push_back(column);
  }
  IndexBoxOverlaps search(lowest);
  return std::ranges::any_of(others, [&](const IndexBox& column) {
    std::vector<IndexBox> below;
    for (const std::uint32_t i : search.overlaps_of(column)) below.push_back(lowest[i]);
    return !is_covered(column, below);
  });
}

/// Returns, for each of the incoming overlaps, the values that it writes in its target. A staggered value
/// between two overlaps comes from only one of them.
std::vector<std::vector<IndexBox>> written_values(const FieldLayout& field,
                                                  std::span<const Overlap> incoming) {
  std::vector<std::vector<IndexBox>> written;
  for (auto first = incoming.begin(); first != incoming.end();) {
    std::vector<IndexBox> cells;
    for (const std::uint32_t patch = first->to.patch; first != incoming.end() && first->to.patch == patch;
         ++first)
      cells.push_back(cells_in_patch(first->to));
    IndexBoxOverlaps search(field.is_staggered() ? std::span<const IndexBox>(cells)
                                                 : std::span<const IndexBox>());
    for (const IndexBox& box : cells) {
      std::vector<IndexBox> touching;
      for (const std::uint32_t other : search.overlaps_of(box.grown())) touching.push_back(cells[other]);
      written.push_back(values_taken_by(box, touching, field.staggered));
    }
  }
  return written;
}

std::array<int, 3> ghosts_of(const FieldLayout& field, std::array<int, 3> ghost) {
  for (std::size_t axis = 0; axis < 3; ++axis) ghost[axis] = field.missing[axis] ? 0 : ghost[axis];
  return ghost;
}

bool has_many_small_boxes(const PackingList& list) {
  std::size_t boxes = 0;
  std::size_t bytes = 0;
  const auto count = [&](std::span<const BoxCopy> copies) {
    boxes += copies.size();
    for (const BoxCopy& box : copies) bytes += box.shape.bytes();
  };
  count(list.own);
  for (std::size_t peer = 0; peer < list.out.size(); ++peer)
    count(list.out[peer].boxes), count(list.in[peer].boxes);
  constexpr std::size_t few_boxes = 64;
  return boxes > few_boxes && bytes / boxes <= small_box_bytes;
}

}  // namespace

bool any_lacks_first_layer(std::span<const Patch> targets, const Domain& domain, std::size_t axis) {
  return std::ranges::any_of(targets, [&](const Patch& patch) {
    const IndexBox box = box_of(patch);
    const std::int64_t cells = domain.cells[axis];
    return has_cells(patch) && image_of(box.first[axis] - 1, cells) == image_of(box.end[axis] - 1, cells);
  });
}

RedistributionPattern::RedistributionPattern(Geometry geometry, const ByRank<Overlap>& found, int own_rank)
    : geometry_(std::move(geometry)), own_rank_(own_rank) {
  std::set<int> ranks;
  for (const auto& message : found) {
    for (const Overlap& overlap : message.second) {
      if (overlap.from.rank == own_rank) outgoing_.push_back(overlap);
      if (overlap.to.rank == own_rank) incoming_.push_back(overlap);
      ranks.insert(overlap.from.rank == own_rank ? overlap.to.rank : overlap.from.rank);
    }
  }
  peers_.assign(ranks.begin(), ranks.end());
  const auto key = [](const Overlap& overlap) {
    const auto& [x, y, z] = overlap.to.in_patch;
    return std::tuple(overlap.to.rank, overlap.to.patch, z, y, x);
  };
  std::ranges::sort(outgoing_, {}, key);
  std::ranges::sort(incoming_, {}, key);
}

FieldLayout RedistributionPattern::layout(const FieldSpec& field, std::size_t position,
                                          const Call& call) const {
  const RedistributionEnd& end = position < call.roles.inputs ? geometry_.from : geometry_.to;
  const FieldName name = call.roles.name_of(position);
  if (end.patches.empty()) return empty_layout_of(field, name);
  const auto points = [&](std::size_t patch) {
    const IndexBox box = with_margin(end.patches[patch], end.ghost);
    return std::array{box.count(0), box.count(1), box.count(2)};
  };
  return layout_of_patches(field, name,
                           {static_cast<std::size_t>(geometry_.domain.axes), end.patches.size(), points});
}

void RedistributionPattern::check_fields(const Call& call, std::span<const FieldLayout> fields,
                                         std::span<void* const> bases) const {
  const std::size_t count = call.roles.inputs;
  for (std::size_t i = 0; i < count && !geometry_.to.patches.empty(); ++i) {
    if (!geometry_.from.patches.empty())
      require_same_values(fields[i], call.roles.name_of(i), fields[count + i], call.roles.name_of(count + i));
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (!fields[count + i].missing[axis]) continue;
      const bool is_targets_fault = geometry_.lacks_first_layer[axis];
      if (!is_targets_fault && !has_source_above_gap(incoming_, axis)) continue;
      throw Error(fmt::format(
          "twinmem: target {} lacks axis {}, so it is copied at index 0 of that axis, but some {} "
          "patches do not reach that index; use a redistribution whose domain has fewer axes",
          i, axis, is_targets_fault ? "target" : "source"));
    }
  }
  require_separate_outputs(call.roles, fields, bases);
}

std::string RedistributionPattern::signature(const Call& call,
                                             std::span<const FieldLayout> /*fields*/) const {
  return fmt::format("{} field(s)\n", call.roles.inputs);
}

std::string RedistributionPattern::types_signature(const Call& call,
                                                   std::span<const FieldLayout> fields) const {
  if (geometry_.from.patches.empty() && geometry_.to.patches.empty()) return {};
  std::string text;
  const std::size_t first = geometry_.from.patches.empty() ? call.roles.inputs : 0;
  for (std::size_t i = 0; i < call.roles.inputs; ++i) text += describe(fields[first + i], {i});
  return text;
}

void RedistributionPattern::add_field(PackingList& list, const PackingRequest& request,
                                      std::size_t number) const {
  const std::size_t position = request.call.roles.inputs + number;
  const FieldLayout& source = request.fields[number];
  const FieldLayout& target = request.fields[position];
  const auto peer_of = [&](const PatchPart& part) {
    return static_cast<std::size_t>(std::ranges::lower_bound(peers_, part.rank) - peers_.begin());
  };
  // The rank's own part takes a message if no one launch reaches both ends. A bound download takes one too,
  // so that its start only packs on the device, and the link's time falls to its finish.
  const bool is_download = target.is_mapped && !source.is_mapped;
  const bool copies_directly =
      request.in_place && source.side == target.side && !(request.bound && is_download);
  list.host_reads_kernels_results |=
      request.in_place && source.side == Side::Device && target.side == Side::Host;

  const auto reader = [&](const AxisOrder& order) {
    return IndexBoxCopier(source, number, order, ghosts_of(source, geometry_.from.ghost));
  };
  for (const Overlap& overlap : overlaps_of(source, outgoing_, geometry_.domain)) {
    if (copies_directly && overlap.to.rank == own_rank_) continue;
    const IndexBoxCopier copier = reader(request.peers_orders[peer_of(overlap.to)][position]);
    const IndexBox values = cells_in_patch(overlap.from).with_upper_faces(source.staggered);
    MessageContents& out = list.out[peer_of(overlap.to)];
    copier.copy(out.boxes, values, copier.in_message(values, out), copier.in_array(overlap.from.patch));
  }

  const std::array<int, 3> ghost = ghosts_of(target, geometry_.to.ghost);
  const IndexBoxCopier from_message(target, position, request.own_orders[position], ghost);
  const IndexBoxCopier from_source(target, position, target.order(), ghost);
  const std::vector<Overlap> incoming = overlaps_of(target, incoming_, geometry_.domain);
  const std::vector<std::vector<IndexBox>> written = written_values(target, incoming);
  for (std::size_t i = 0; i < incoming.size(); ++i) {
    const auto& [from, to] = incoming[i];
    const Addressing array = from_message.in_array(to.patch);
    if (copies_directly && from.rank == own_rank_) {
      Point shift = {};
      for (std::size_t axis = 0; axis < 3; ++axis) shift[axis] = from.in_patch[axis] - to.in_patch[axis];
      const Addressing read = reader({}).in_array(from.patch).with_origin(shift);
      for (const IndexBox& box : written[i]) from_source.copy(list.own, box, array, read);
    } else {
      MessageContents& in = list.in[peer_of(from)];
      const Addressing read =
          from_message.in_message(cells_in_patch(to).with_upper_faces(target.staggered), in);
      for (const IndexBox& box : written[i]) from_message.copy(in.boxes, box, array, read);
    }
  }
}

PackingList RedistributionPattern::packing_list(const PackingRequest& request) {
  PackingList list;
  list.independent = true;
  list.out.resize(peers_.size());
  list.in.resize(peers_.size());
  for (std::size_t i = 0; i < request.call.roles.inputs; ++i) add_field(list, request, i);
  list.hints.small_boxes = has_many_small_boxes(list);
  list.hints.large_boxes = !list.hints.small_boxes;
  return list;
}

}  // namespace twinmem::mpi::detail
