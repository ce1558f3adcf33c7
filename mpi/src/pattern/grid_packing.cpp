// A message has a part for each field and link: the box around all that the two patches exchange. Parts are
// in the order of the sender's patches and links. The receiver takes from each what it needs.
#include "pattern/grid_packing.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <tuple>

#include "pattern/halo.hpp"
#include "pattern/index_box_copies.hpp"
#include "pattern/index_box_overlaps.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {
namespace {

/// From this many patches on, most of a launch's threads would idle if each box had as many as the largest.
constexpr std::size_t many_patches = 4;

/// Values that a patch can read during an exchange, without waiting for another box to write them.
struct Supply {
  IndexBox zone;
  Addressing from;
  std::vector<BoxCopy>* boxes;  ///< that copy from there
};

/// A link of one of this rank's patches.
struct LinkAt {
  std::uint32_t patch;
  std::uint32_t link;
};

/// Adds one field to a packing list.
class FieldPacker {
 public:
  FieldPacker(const Subgrid& grid, std::span<const int> peers, const Call& call, const IndexBoxCopier& copier,
              std::optional<int> in_place, PackingList& list)
      : grid_(grid),
        peers_(peers),
        call_(call),
        copier_(copier),
        halo_(grid, call, copier.field()),
        in_place_(in_place),
        list_(list),
        arrived_(grid.patches.size()) {}

  void send(std::size_t patch) {
    for (const Link& link : grid_.patches[patch].links) {
      if (link.rank == in_place_) continue;
      find_parts(patch, link, forward() ? Values::Owned : Values::Ghosts);
      const IndexBox zone = around(parts_);
      MessageContents& out = list_.out[peer_of(link)];
      copier_.copy(out.boxes, zone, copier_.in_message(zone, out), copier_.in_array(patch));
    }
  }

  /// Finds a link's part of its message. Call it for each in the sender's order, before any is received.
  void expect(const LinkAt& at) {
    const std::vector<Link>& links = grid_.patches[at.patch].links;
    find_parts(at.patch, links[at.link], forward() ? Values::Ghosts : Values::Owned);
    arrived_[at.patch].resize(links.size());
    arrived_[at.patch][at.link] = copier_.in_message(around(parts_), list_.in[peer_of(links[at.link])]);
  }

  void receive(std::size_t patch) {
    if (!forward()) return fold(patch);
    fill_ghosts(patch);
    const LinkedPatch& own = grid_.patches[patch];
    const std::vector<WallFill> fills = wall_fills(own.walls, halo_.reach(own.cells), copier_.field());
    if (fills.empty()) return;
    std::vector<IndexBox> supplied(supplies_.size());
    std::ranges::transform(supplies_, supplied.begin(), &Supply::zone);
    for (const WallFill& fill : fills) fill_wall(patch, fill, supplied);
  }

 private:
  enum class Values : std::uint8_t { Owned, Ghosts };

  /// What a reduction folds into a patch: the values of a link, or some of the patch's own that were saved.
  struct Term {
    Link source;
    Addressing from;
    std::optional<IndexBox> saved = {};
  };

  bool staggered() const { return std::ranges::count(copier_.field().staggered, true) != 0; }
  bool forward() const { return call_.operation == Operation::Forward; }
  std::size_t peer_of(const Link& link) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(peers_, link.rank) - peers_.begin());
  }

  /// The patch's values that the link has as ghosts, or its ghosts that the link owns.
  void find_parts(std::size_t patch, const Link& link, Values values) {
    const std::array<int, 3>& cells = grid_.patches[patch].cells;
    if (values == Values::Ghosts) return halo_.shared_with(link, cells, parts_);
    halo_.shared_with(link.reversed(link.rank, cells), link.cells, parts_);
    for (IndexBox& part : parts_) part = part.shifted(link.offset);
  }

  /// A staggered value that several links own comes from the nearest.
  void fill_ghosts(std::size_t patch) {
    const std::vector<Link>& links = grid_.patches[patch].links;
    std::vector<std::size_t> order(links.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<IndexBox> sources;  // in that order, if they can overlap
    if (staggered()) {
      std::ranges::sort(order, {}, [&](std::size_t i) {
        const auto [x, y, z] = links[i].hops;
        return std::pair(std::int64_t{std::abs(x)} + std::abs(y) + std::abs(z), i);
      });
      const auto zone_of = [&](std::size_t i) {
        return halo_.owned(links[i].cells).shifted(links[i].offset) & halo_.reach(grid_.patches[patch].cells);
      };
      order.erase(std::ranges::unique(order, {}, zone_of).begin(), order.end());
      std::ranges::transform(order, std::back_inserter(sources), zone_of);
    }
    IndexBoxOverlaps overlaps(sources);
    std::vector<IndexBox> nearer;

    const Addressing array = copier_.in_array(patch);
    supplies_.assign(1, {halo_.owned(grid_.patches[patch].cells), array, &list_.own});
    for (std::size_t k = 0; k < order.size(); ++k) {
      const std::size_t i = order[k];
      const Link& link = links[i];
      find_parts(patch, link, Values::Ghosts);
      if (!sources.empty() && !parts_.empty()) {
        nearer.clear();
        for (const std::uint32_t other : overlaps.before(k)) nearer.push_back(sources[other]);
        cut_out(parts_, nearer);
      }
      const bool here = link.rank == in_place_;
      const Addressing from =
          here ? copier_.in_array(link.patch).from({-link.offset[0], -link.offset[1], -link.offset[2]})
               : arrived_[patch][i];
      std::vector<BoxCopy>& boxes = here ? list_.own : list_.in[peer_of(link)].boxes;
      for (const IndexBox& part : parts_) {
        copier_.copy(boxes, part, array, from);
        supplies_.push_back({part, from, &boxes});
      }
    }
  }

  /// The mirror image of a ghost is read from where that ghost comes from, so both fit in one launch.
  void fill_wall(std::size_t patch, const WallFill& fill, std::span<const IndexBox> supplied) {
    const Addressing array = copier_.in_array(patch);
    halo_.ghosts_in(fill.target, grid_.patches[patch].cells, parts_);
    cut_out(parts_, supplied);  // a rank may lie round a wall's corner
    for (const IndexBox& part : parts_) {
      if (fill.arithmetic.combine == Combine::Fill) {
        copier_.copy(list_.own, part, array, array, fill.arithmetic);
        continue;
      }
      const IndexBox source = fill.source_of(part);
      for (const Supply& supply : supplies_) {
        const IndexBox read = supply.zone & source;
        if (!read.empty()) mirror(array, fill, fill.target_of(read) & part, supply);
      }
      std::vector left_alone = {source};
      cut_out(left_alone, supplied);
      for (const IndexBox& read : left_alone)
        mirror(array, fill, fill.target_of(read) & part, supplies_.front());
    }
  }

  /// The source is read forwards, since its end says which chunk of a message it needs.
  void mirror(const Addressing& array, const WallFill& fill, const IndexBox& written,
              const Supply& supply) const {
    IndexBox steps;
    Point start = written.first;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      steps.end[axis] = written.end[axis] - written.first[axis];
      if (fill.step[axis] < 0) start[axis] = written.end[axis] - 1;
    }
    Addressing to = array.from(start);
    Addressing from = supply.from.from(fill.source_of(written).first);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (fill.step[axis] < 0) to.strides[axis] = 0 - to.strides[axis];
      if (fill.step[axis] == 0) from.strides[axis] = 0;
    }
    copier_.copy(*supply.boxes, steps, to, from, fill.arithmetic);
  }

  /// Terms go in groups whose values do not overlap. Those depend on the grid alone, so that a sum's terms
  /// come in the same order on every transport, and whichever ranks have the patches.
  void fold(std::size_t patch) {
    const LinkedPatch& own = grid_.patches[patch];
    const Addressing array = copier_.in_array(patch);
    if (own.same_as)
      return copier_.copy(list_.last, halo_.owned(own.cells), array, copier_.in_array(*own.same_as));

    std::vector<Term> terms;
    terms.reserve(own.links.size() + 1);
    for (std::size_t i = 0; i < own.links.size(); ++i) terms.push_back({own.links[i], arrived_[patch][i]});
    const bool ordered = owners_could_round_differently();
    if (ordered) put_in_common_order(patch, terms);
    std::vector<IndexBox> zones;
    for (const Term& term : terms) {
      find_parts(patch, term);
      zones.push_back(around(parts_));
    }

    const std::vector<std::size_t> passes =
        assign_passes(zones, ordered ? PassOrder::AsListed : PassOrder::Any);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const std::size_t sender = terms[i].saved ? peers_.size() : peer_of(terms[i].source);
      std::vector<BoxCopy>& boxes = list_.in[sender].boxes;
      find_parts(patch, terms[i]);
      for (const IndexBox& part : parts_)
        copier_.copy(boxes, part, array, terms[i].from, {{}, {}, {}, call_.combine()});
      list_.groups[sender].resize(boxes.size(), 1 + passes[i]);  // group 0 clears the saved values
    }
  }

  void find_parts(std::size_t patch, const Term& term) {
    term.saved ? parts_.assign(1, *term.saved) : find_parts(patch, term.source, Values::Owned);
  }

  /// Min, max and integer sums give the same bits in any order.
  bool owners_could_round_differently() const {
    const Scalar scalar = copier_.field().scalar;
    return staggered() && call_.combine() == Combine::Sum &&
           (scalar == Scalar::Float32 || scalar == Scalar::Float64);
  }

  /// Sorts terms by where their patches lie, which gives every owner of a value the same order. The patch's
  /// own term has its place in that order, so its shared values are saved, and their sums start from zero.
  void put_in_common_order(std::size_t patch, std::vector<Term>& terms) {
    const std::array<int, 3>& cells = grid_.patches[patch].cells;
    const IndexBox owned = halo_.owned(cells);
    std::vector<IndexBox> shared;
    for (const Term& term : terms) {
      const IndexBox common = halo_.owned(term.source.cells).shifted(term.source.offset) & owned;
      if (!common.empty()) shared.push_back(common);
    }

    const Addressing array = copier_.in_array(patch);
    const Link itself = {grid_.own_rank, {}, {}, cells, static_cast<std::uint32_t>(patch)};
    // Adding a number to -0 gives that number, even if it is a zero of either sign.
    const BoxCopy clear = {{}, {}, {}, Combine::Fill, {}, 0, {}, {{-0.0}}};
    MessageContents& out = list_.out.back();
    for (const IndexBox& zone : union_within(owned, std::move(shared))) {
      const Addressing saved = copier_.in_message(zone, out);
      copier_.copy(out.boxes, zone, saved, array);
      copier_.copy(list_.in.back().boxes, zone, array, saved, clear);
      terms.push_back({itself, saved, zone});
    }
    list_.in.back().bytes = out.bytes;
    list_.groups.back().resize(list_.in.back().boxes.size(), 0);
    std::ranges::sort(terms, {}, [](const Term& term) {
      const Link& link = term.source;
      return std::tie(link.offset[2], link.offset[1], link.offset[0], link.cells, link.rank, link.patch);
    });
  }

  const Subgrid& grid_;
  std::span<const int> peers_;
  const Call& call_;
  const IndexBoxCopier& copier_;
  Halo halo_;
  std::optional<int> in_place_;  // the rank whose values need no message
  PackingList& list_;
  std::vector<std::vector<Addressing>> arrived_;  // by patch and link
  std::vector<IndexBox> parts_;
  std::vector<Supply> supplies_;  // of the patch at hand: first its own values, then its links'
};

std::vector<LinkAt> in_senders_order(const Subgrid& grid, std::optional<int> in_place) {
  std::vector<LinkAt> all;
  for (std::uint32_t patch = 0; patch < grid.patches.size(); ++patch) {
    for (std::uint32_t link = 0; link < grid.patches[patch].links.size(); ++link) {
      if (grid.patches[patch].links[link].rank != in_place) all.push_back({patch, link});
    }
  }
  std::ranges::sort(all, [&](const LinkAt& first, const LinkAt& second) {
    const Link& one = grid.patches[first.patch].links[first.link];
    const Link& other = grid.patches[second.patch].links[second.link];
    if (one.patch != other.patch) return one.patch < other.patch;
    return one.reversed(0, grid.patches[first.patch].cells, first.patch).order() <
           other.reversed(0, grid.patches[second.patch].cells, second.patch).order();
  });
  return all;
}

}  // namespace

PerAxis shortest_extents(const Subgrid& grid, const FieldLayout& field) {
  PerAxis shortest = field.extents;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    shortest[axis] = static_cast<std::size_t>(grid.fewest_cells[axis]) +
                     (2 * static_cast<std::size_t>(grid.ghost[axis])) + (field.staggered[axis] ? 1 : 0);
  }
  return std::ranges::count(shortest, 0U) == 0 ? shortest : PerAxis{};  // an empty array has no strides
}

PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers, const Call& call,
                              std::span<const FieldLayout> fields, std::optional<std::size_t> in_place) {
  PackingList list;
  list.independent = call.operation == Operation::Forward;
  list.hints.small_boxes = grid.patches.size() >= many_patches;
  list.out.resize(peers.size() + 1);
  list.in.resize(peers.size() + 1);
  if (!list.independent) list.groups.resize(peers.size() + 1);
  std::optional<int> own_rank;
  if (in_place && list.independent) own_rank = peers[*in_place];
  const std::vector<LinkAt> arrivals = in_senders_order(grid, own_rank);

  for (std::size_t i = 0; i < fields.size(); ++i) {
    const IndexBoxCopier copier(fields[i], i, fields[i].order(shortest_extents(grid, fields[i])), grid.ghost);
    FieldPacker packer(grid, peers, call, copier, own_rank, list);
    for (const LinkAt& at : arrivals) packer.expect(at);
    for (std::size_t patch = 0; patch < grid.patches.size(); ++patch) {
      packer.send(patch);
      packer.receive(patch);
    }
  }
  if (list.out.back().bytes == 0) {  // no values were saved
    list.out.pop_back();
    list.in.pop_back();
  }
  return list;
}

}  // namespace twinmem::mpi::detail
