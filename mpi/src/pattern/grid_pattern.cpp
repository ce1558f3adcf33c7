#include "pattern/grid_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// Part of a field, by index.
struct Zone {
  PerAxis first;
  PerAxis count;

  bool overlaps(const Zone& other) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (first[axis] >= other.first[axis] + other.count[axis] ||
          other.first[axis] >= first[axis] + count[axis]) {
        return false;
      }
    }
    return true;
  }
};

/// One end of a copy of a zone.
struct End {
  std::size_t offset;
  PerAxis strides;
  std::uint32_t base;
};

enum class Layer : std::uint8_t { Owned, Ghost };

/// The owned values that the neighbour in `direction` has as ghosts, or the ghosts that it owns. A staggered
/// value on the boundary is both ranks': a copy leaves it alone, and a reduction takes it in on both.
Zone zone_of(const Grid& grid, const Call& call, const FieldLayout& field, std::size_t direction,
             Layer layer) {
  Zone zone = {{}, field.extents};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto cells = static_cast<std::size_t>(grid.cells[axis]);
    const auto ghost = static_cast<std::size_t>(grid.ghost[axis]);
    const std::size_t depth = std::min(ghost, static_cast<std::size_t>(call.depth));
    const std::size_t extra = field.staggered[axis] ? 1 : 0;
    const std::size_t shared = call.operation == Operation::Forward ? 0 : extra;
    const int step = step_of(direction, axis);
    zone.count[axis] = step == 0 ? cells + extra : depth + shared;
    if (step == 0) {
      zone.first[axis] = ghost;
    } else if (step < 0) {
      zone.first[axis] = layer == Layer::Ghost ? ghost - depth : ghost + extra - shared;
    } else {
      zone.first[axis] = layer == Layer::Ghost ? ghost + cells + extra - shared : ghost + cells - depth;
    }
  }
  return zone;
}

End in_field(const FieldLayout& field, std::size_t position, const Zone& zone) {
  End end = {0, field.strides, static_cast<std::uint32_t>(position)};
  for (std::size_t axis = 0; axis < field_axes; ++axis) end.offset += zone.first[axis] * field.strides[axis];
  return end;
}

End in_message(const FieldLayout& field, const Zone& zone, MessageContents& message) {
  End end = {};
  std::size_t bytes = field.element_bytes;
  for (const std::size_t axis : field.order()) {
    end.strides[axis] = bytes;
    bytes *= zone.count[axis];
  }
  end.offset = message.append(bytes);
  return end;
}

/// A box has rows and planes, and a zone up to four axes: the longest two go in each box.
void add_boxes(std::vector<BoxCopy>& boxes, const FieldLayout& field, const PerAxis& count, const End& to,
               const End& from, Combine combine) {
  std::vector<StridedAxis> axes;
  for (const std::size_t axis : field.order()) {
    if (count[axis] == 0) return;
    axes.push_back({count[axis], to.strides[axis], from.strides[axis]});
  }
  axes = joined_axes(field.element_bytes, axes);
  const std::size_t row_bytes = axes.front().count;
  axes.erase(axes.begin());
  std::array<StridedAxis, 2> looped;
  for (std::size_t i = 0; axes.size() > 2; ++i) {
    const auto shortest = std::ranges::min_element(axes, {}, &StridedAxis::count);
    looped.at(i) = *shortest;
    axes.erase(shortest);
  }
  axes.resize(2);
  for (std::size_t i = 0; i < looped[0].count; ++i) {
    for (std::size_t j = 0; j < looped[1].count; ++j) {
      const std::size_t to_offset = to.offset + (i * looped[0].to) + (j * looped[1].to);
      const std::size_t from_offset = from.offset + (i * looped[0].from) + (j * looped[1].from);
      boxes.push_back(simplified({{to_offset, axes[0].to, axes[1].to, to.base, nullptr},
                                  {from_offset, axes[0].from, axes[1].from, from.base, nullptr},
                                  {row_bytes, axes[0].count, axes[1].count},
                                  combine,
                                  field.scalar}));
    }
  }
}

/// For each direction, a group of directions whose owned zones do not overlap. They depend on the grid alone,
/// so that a sum's terms come in the same order on every transport.
std::array<std::size_t, directions> groups_of(const Subdomain& subdomain, const Call& call,
                                              const FieldLayout& field) {
  std::array<std::size_t, directions> groups = {};
  std::vector<std::vector<Zone>> members;
  for (std::size_t direction = 0; direction < directions; ++direction) {
    if (subdomain.neighbours[direction] == no_rank) continue;
    const Zone zone = zone_of(subdomain.grid, call, field, direction, Layer::Owned);
    const auto free = std::ranges::find_if(members, [&](const std::vector<Zone>& group) {
      return std::ranges::none_of(group, [&](const Zone& member) { return member.overlaps(zone); });
    });
    groups[direction] = static_cast<std::size_t>(free - members.begin());
    (free == members.end() ? members.emplace_back() : *free).push_back(zone);
  }
  return groups;
}

/// Every copy of a staggered boundary value must reach all of its owners, or they would end up differing.
void require_whole_reduction(const Topology& topology, const Call& call, const FieldLayout& field,
                             std::size_t position) {
  const Grid& grid = topology.own.grid;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!field.staggered[axis] || topology.faces_joined[axis] == 0) continue;
    std::string_view needed;
    if (grid.ghost[axis] == 0) needed = "a ghost layer there";
    if (!grid.corners && std::ranges::count(topology.faces_joined, 0) < 2) needed = "a grid with corners";
    if (topology.faces_joined[axis] == 2 && std::min(call.depth, grid.ghost[axis]) >= grid.cells[axis]) {
      needed = "more owned cells there than the depth";
    }
    if (needed.empty()) continue;
    throw Error(fmt::format("twinmem: field {}: a reverse exchange of values staggered on axis {} needs {}",
                            position, axis, needed));
  }
}

}  // namespace

GridPattern::GridPattern(const Topology& topology) : topology_(topology) {
  for (const int rank : topology.own.neighbours) {
    if (rank != no_rank && std::ranges::count(peers_, rank) == 0) peers_.push_back(rank);
  }
  std::ranges::sort(peers_);
}

std::array<std::size_t, 3> GridPattern::points() const {
  std::array<std::size_t, 3> points = {};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Grid& grid = topology_.own.grid;
    points[axis] =
        static_cast<std::size_t>(grid.cells[axis]) + (2 * static_cast<std::size_t>(grid.ghost[axis]));
  }
  return points;
}

Call GridPattern::call(const ExchangeOptions& options) const {
  const int deepest = std::ranges::max(topology_.own.grid.ghost);
  const int depth = options.depth.value_or(deepest);
  if (topology_.own.axes != 0 && (depth < 0 || depth > deepest)) {
    throw Error(
        fmt::format("twinmem: a depth of {} was asked of a grid with {} ghost layers", depth, deepest));
  }
  if (options.operation == Operation::SharedSum) {
    throw Error(
        "twinmem: SharedSum is for an IndexPlan; on a grid, ReverseSum also sums staggered boundary values");
  }
  return {options.operation, depth};
}

FieldLayout GridPattern::layout(const FieldSpec& field, std::size_t position) const {
  // With no axes the rank is outside the grid, and need not have arrays.
  return layout_of(field, position, topology_.own.axes == 0 ? std::array<std::size_t, 3>{} : points(),
                   topology_.own.axes);
}

std::string GridPattern::terms(const Call& call, std::span<const FieldLayout> fields) const {
  std::string text = describe(call, fields);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    std::string order;
    for (const std::size_t axis : fields[i].order()) {
      // Neighbours have the same extent along an axis without ghosts, and more than one value along any
      // other.
      if (fields[i].extents[axis] > 1) order += "xyzc"[axis];
    }
    text += fmt::format("field {} with its axes in the order {}\n", i, order);
    if (call.operation != Operation::Forward) require_whole_reduction(topology_, call, fields[i], i);
  }
  return text;
}

PackingList GridPattern::packing_list(const Call& call, std::span<const FieldLayout> fields,
                                      std::optional<std::size_t> in_place, const LocateTable& /*locate*/) {
  const Subdomain& subdomain = topology_.own;
  const bool forward = call.operation == Operation::Forward;
  const auto peer_towards = [&](std::size_t direction) {
    return static_cast<std::size_t>(std::ranges::find(peers_, subdomain.neighbours[direction]) -
                                    peers_.begin());
  };
  PackingList list;
  list.independent = forward;
  list.out.resize(peers_.size());
  list.in.resize(peers_.size());
  if (!forward) list.groups.resize(peers_.size());

  // Parts are in the order of the direction of travel, so a peer that is both neighbours gets neither
  // swapped.
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const FieldLayout& field = fields[i];
    const auto groups = forward ? std::array<std::size_t, directions>{} : groups_of(subdomain, call, field);
    for (std::size_t travel = 0; travel < directions; ++travel) {
      const Zone sent = zone_of(subdomain.grid, call, field, travel, forward ? Layer::Owned : Layer::Ghost);
      const Zone filled =
          zone_of(subdomain.grid, call, field, opposite(travel), forward ? Layer::Ghost : Layer::Owned);
      const std::size_t receiver = peer_towards(travel);
      const std::size_t sender = peer_towards(opposite(travel));
      if (forward && receiver == in_place) {
        add_boxes(list.own, field, sent.count, in_field(field, i, filled), in_field(field, i, sent),
                  Combine::Replace);
        continue;
      }
      if (receiver != peers_.size()) {
        MessageContents& out = list.out[receiver];
        add_boxes(out.boxes, field, sent.count, in_message(field, sent, out), in_field(field, i, sent),
                  Combine::Replace);
      }
      if (sender != peers_.size()) {
        MessageContents& in = list.in[sender];
        add_boxes(in.boxes, field, filled.count, in_field(field, i, filled), in_message(field, filled, in),
                  call.combine());
        if (!forward) list.groups[sender].resize(in.boxes.size(), groups[opposite(travel)]);
      }
    }
  }
  return list;
}

}  // namespace twinmem::mpi::detail
