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

/// An observer's ghosts that `link` has the values of, counted from `origin` cells before its first owned
/// one. A staggered value on a boundary belongs to both sides: a copy takes it from the nearer owner and
/// leaves the observer's own alone, and a reduction takes it in on both.
Zone ghosts_over(const Link& link, const Grid& observer, const std::array<std::int64_t, 3>& origin,
                 const Call& call, const FieldLayout& field) {
  Zone zone = {{}, field.extents};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t depth = std::min(observer.ghost[axis], call.depth);
    const std::int64_t extra = field.staggered[axis] ? 1 : 0;
    std::int64_t first = link.offset[axis];
    std::int64_t end = first + link.cells[axis] + extra;
    if (call.operation == Operation::Forward && link.hops[axis] > 0) first += extra;
    if (call.operation == Operation::Forward && link.hops[axis] < 0) end -= extra;
    first = std::max(first, -depth);
    end = std::min(end, observer.cells[axis] + extra + depth);
    if (first >= end) return {};
    zone.first[axis] = static_cast<std::size_t>(first + origin[axis]);
    zone.count[axis] = static_cast<std::size_t>(end - first);
  }
  return zone;
}

/// The owned values that the link's rank has as ghosts, or the ghosts that it owns.
Zone zone_of(const Grid& grid, const Call& call, const FieldLayout& field, const Link& link, Layer layer) {
  std::array<std::int64_t, 3> origin = {grid.ghost[0], grid.ghost[1], grid.ghost[2]};
  if (layer == Layer::Ghost) return ghosts_over(link, grid, origin, call, field);
  for (std::size_t axis = 0; axis < 3; ++axis) origin[axis] += link.offset[axis];
  return ghosts_over(link.reversed(no_rank, grid.cells), {link.cells, grid.ghost}, origin, call, field);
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

/// For each link, a group of links whose owned zones do not overlap. They depend on the grid alone, so that a
/// sum's terms come in the same order on every transport.
std::vector<std::size_t> groups_of(const Topology& topology, const Call& call, const FieldLayout& field) {
  std::vector<std::size_t> groups;
  std::vector<std::vector<Zone>> members;
  for (const Link& link : topology.links.all()) {
    const Zone zone = zone_of(topology.own.grid, call, field, link, Layer::Owned);
    const auto free = std::ranges::find_if(members, [&](const std::vector<Zone>& group) {
      return std::ranges::none_of(group, [&](const Zone& member) { return member.overlaps(zone); });
    });
    groups.push_back(static_cast<std::size_t>(free - members.begin()));
    (free == members.end() ? members.emplace_back() : *free).push_back(zone);
  }
  return groups;
}

/// Every copy of a staggered boundary value must reach all of its owners, or they would end up differing.
void require_whole_reduction(const Topology& topology, const FieldLayout& field, std::size_t position) {
  const Grid& grid = topology.own.grid;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!field.staggered[axis] || topology.faces_joined[axis] == 0) continue;
    std::string_view needed;
    if (grid.ghost[axis] == 0) needed = "a ghost layer there";
    if (!grid.corners && std::ranges::count(topology.faces_joined, 0) < 2) needed = "a grid with corners";
    if (needed.empty()) continue;
    throw Error(fmt::format("twinmem: field {}: a reverse exchange of values staggered on axis {} needs {}",
                            position, axis, needed));
  }
}

}  // namespace

GridPattern::GridPattern(const Topology& topology) : topology_(topology) {
  for (const Link& link : topology.links.all()) {
    if (std::ranges::count(peers_, link.rank) == 0) peers_.push_back(link.rank);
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
    if (call.operation != Operation::Forward) require_whole_reduction(topology_, fields[i], i);
  }
  return text;
}

PackingList GridPattern::packing_list(const Call& call, std::span<const FieldLayout> fields,
                                      std::optional<std::size_t> in_place, const LocateTable& /*locate*/) {
  const Grid& grid = topology_.own.grid;
  const std::span<const Link> links = topology_.links.all();
  const bool forward = call.operation == Operation::Forward;
  const auto peer_of = [&](const Link& link) {
    return static_cast<std::size_t>(std::ranges::lower_bound(peers_, link.rank) - peers_.begin());
  };
  PackingList list;
  list.independent = forward;
  list.out.resize(peers_.size());
  list.in.resize(peers_.size());
  if (!forward) list.groups.resize(peers_.size());

  // Parts are in the order of the sender's links, so a peer that is linked several times gets none swapped.
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const FieldLayout& field = fields[i];
    for (const Link& link : links) {
      const Zone sent = zone_of(grid, call, field, link, forward ? Layer::Owned : Layer::Ghost);
      if (forward && peer_of(link) == in_place) {
        const Zone filled = zone_of(grid, call, field, link.reversed(link.rank, grid.cells), Layer::Ghost);
        add_boxes(list.own, field, sent.count, in_field(field, i, filled), in_field(field, i, sent),
                  Combine::Replace);
      } else {
        MessageContents& out = list.out[peer_of(link)];
        add_boxes(out.boxes, field, sent.count, in_message(field, sent, out), in_field(field, i, sent),
                  Combine::Replace);
      }
    }
    const auto groups = forward ? std::vector<std::size_t>() : groups_of(topology_, call, field);
    for (std::size_t k = links.size(); k-- > 0;) {
      const std::size_t sender = peer_of(links[k]);
      if (forward && sender == in_place) continue;
      const Zone filled = zone_of(grid, call, field, links[k], forward ? Layer::Ghost : Layer::Owned);
      MessageContents& in = list.in[sender];
      add_boxes(in.boxes, field, filled.count, in_field(field, i, filled), in_message(field, filled, in),
                call.combine());
      if (!forward) list.groups[sender].resize(in.boxes.size(), groups[k]);
    }
  }
  return list;
}

}  // namespace twinmem::mpi::detail
