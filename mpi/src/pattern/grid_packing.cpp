// A message has one part for each field and link: the smallest box that contains all values that the two
// patches exchange. The parts are in the order of the sender's patches and links. The receiver copies from
// each part only the values that it needs.
#include "pattern/grid_packing.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <tuple>

#include "pattern/halo.hpp"
#include "pattern/index_box_copies.hpp"
#include "pattern/index_box_overlaps.hpp"
#include "pattern/surface.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {
namespace {

/// With this many patches or more, most threads of a launch would idle if each copy had as many threads as
/// the largest copy.
constexpr std::size_t many_patches = 4;

/// Locates values that a patch can read during an exchange without waiting for another copy to write them.
struct ValueSource {
  IndexBox box;
  Addressing from;
  std::vector<BoxCopy>* copies;  ///< Points to the list that takes the copies that read these values.
};

/// Identifies a link of one of this rank's patches.
struct LinkIndex {
  std::uint32_t patch;
  std::uint32_t link;
};

/// Adds the copies of one field to a packing list.
class FieldPacker {
 public:
  FieldPacker(const Subgrid& grid, std::span<const int> peers, const PackingRequest& request,
              std::size_t position, std::optional<int> in_place, PackingList& list)
      : grid_(grid),
        peers_(peers),
        call_(request.call),
        peers_orders_(request.peers_orders),
        copier_(request.fields[position], position, request.own_orders[position], grid.ghost),
        halo_(grid, call_, copier_.field()),
        in_place_(in_place),
        list_(list),
        incoming_(grid.patches.size()) {}

  void add_packing(std::size_t patch) {
    for (const Link& link : grid_.patches[patch].links) {
      if (link.rank == in_place_) continue;
      find_parts(patch, link, forward() ? Values::Owned : Values::Ghosts);
      const IndexBox box = enclosing_box(parts_);
      MessageContents& out = list_.out[peer_of(link)];
      const IndexBoxCopier copier = copier_.for_receiver(peers_orders_[peer_of(link)]);
      copier.copy(out.boxes, box, copier.in_message(box, out), copier.in_array(patch));
    }
  }

  /// Locates a link's part in the incoming message. Call this function for every link, in the sender's order,
  /// before any call of `add_unpacking`.
  void locate_incoming(const LinkIndex& index) {
    const std::vector<Link>& links = grid_.patches[index.patch].links;
    find_parts(index.patch, links[index.link], forward() ? Values::Ghosts : Values::Owned);
    incoming_[index.patch].resize(links.size());
    incoming_[index.patch][index.link] =
        copier_.in_message(enclosing_box(parts_), list_.in[peer_of(links[index.link])]);
  }

  void add_unpacking(std::size_t patch) {
    if (!forward()) return add_reduction(patch);
    fill_ghosts(patch);
    const LinkedPatch& own = grid_.patches[patch];
    const std::vector<WallFill> fills = wall_fills(own.walls, halo_.with_ghosts(own.cells), copier_.field());
    if (fills.empty()) return;
    std::vector<IndexBox> available(value_sources_.size());
    std::ranges::transform(value_sources_, available.begin(), &ValueSource::box);
    for (const WallFill& fill : fills) fill_wall(patch, fill, available);
  }

 private:
  enum class Values : std::uint8_t { Owned, Ghosts };

  /// Describes one input of a reduction into a patch: either a neighbour's values, or the box `saved` of the
  /// patch's own values.
  struct Term {
    Link source;
    Addressing from;
    std::optional<IndexBox> saved = {};
  };

  bool staggered() const { return copier_.field().is_staggered(); }
  bool forward() const { return call_.operation == Operation::Forward; }
  std::size_t peer_of(const Link& link) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(peers_, link.rank) - peers_.begin());
  }

  /// Sets `parts_` to the patch's values that the neighbour has as ghosts (`Owned`), or to the patch's ghosts
  /// that the neighbour owns (`Ghosts`).
  void find_parts(std::size_t patch, const Link& link, Values values) {
    const std::array<int, 3>& cells = grid_.patches[patch].cells;
    if (values == Values::Ghosts) return halo_.exchanged_with(link, cells, parts_);
    halo_.exchanged_with(link.reversed(link.rank, cells), link.cells, parts_);
    for (IndexBox& part : parts_) part = part.shifted(link.offset);
  }

  /// Adds the copies that fill a patch's ghosts from its neighbours. A staggered value that several
  /// neighbours own comes from the nearest neighbour.
  void fill_ghosts(std::size_t patch) {
    const std::vector<Link>& links = grid_.patches[patch].links;
    std::vector<std::size_t> order(links.size());
    std::iota(order.begin(), order.end(), 0);
    // Only staggered neighbours can overlap, so only then are their boxes listed, in `order`.
    std::vector<IndexBox> neighbour_boxes;
    if (staggered()) {
      std::ranges::sort(order, {}, [&](std::size_t i) {
        const auto [x, y, z] = links[i].hops;
        return std::pair(std::int64_t{std::abs(x)} + std::abs(y) + std::abs(z), i);
      });
      const auto box_of = [&](std::size_t i) {
        return halo_.owned(links[i].cells).shifted(links[i].offset) &
               halo_.with_ghosts(grid_.patches[patch].cells);
      };
      order.erase(std::ranges::unique(order, {}, box_of).begin(), order.end());
      std::ranges::transform(order, std::back_inserter(neighbour_boxes), box_of);
    }
    IndexBoxOverlaps overlaps(neighbour_boxes);
    std::vector<IndexBox> nearer;

    const Addressing array = copier_.in_array(patch);
    value_sources_.assign(1, {halo_.owned(grid_.patches[patch].cells), array, &list_.own});
    for (std::size_t k = 0; k < order.size(); ++k) {
      const std::size_t i = order[k];
      const Link& link = links[i];
      find_parts(patch, link, Values::Ghosts);
      if (!neighbour_boxes.empty() && !parts_.empty()) {
        nearer.clear();
        for (const std::uint32_t other : overlaps.earlier_overlaps(k))
          nearer.push_back(neighbour_boxes[other]);
        subtract(parts_, nearer);
      }
      const bool is_local = link.rank == in_place_;
      const Addressing from =
          is_local
              ? copier_.in_array(link.patch).with_origin({-link.offset[0], -link.offset[1], -link.offset[2]})
              : incoming_[patch][i];
      std::vector<BoxCopy>& copies = is_local ? list_.own : list_.in[peer_of(link)].boxes;
      for (const IndexBox& part : parts_) {
        copier_.copy(copies, part, array, from);
        value_sources_.push_back({part, from, &copies});
      }
    }
  }

  /// Adds the copies that fill the ghosts beyond a wall. If a reflected value is itself a ghost, it is read
  /// from that ghost's source, so that both copies fit in one launch.
  void fill_wall(std::size_t patch, const WallFill& fill, std::span<const IndexBox> available) {
    const Addressing array = copier_.in_array(patch);
    halo_.ghosts_in(fill.target, grid_.patches[patch].cells, parts_);
    subtract(parts_, available);  // Another rank may own ghosts around the corner of a wall.
    for (const IndexBox& part : parts_) {
      if (fill.arithmetic.combine == Combine::Fill) {
        copier_.copy(list_.own, part, array, array, fill.arithmetic);
        continue;
      }
      const IndexBox source = fill.source_of(part);
      for (const ValueSource& value_source : value_sources_) {
        const IndexBox read = value_source.box & source;
        if (!read.empty()) add_reflected_copy(array, fill, fill.target_of(read) & part, value_source);
      }
      std::vector unchanged = {source};
      subtract(unchanged, available);
      for (const IndexBox& read : unchanged)
        add_reflected_copy(array, fill, fill.target_of(read) & part, value_sources_.front());
    }
  }

  /// Adds the copy that fills `written` from `value_source`. The copy reads forwards and may write backwards,
  /// since the end of its source determines which chunk of a message it needs.
  void add_reflected_copy(const Addressing& array, const WallFill& fill, const IndexBox& written,
                          const ValueSource& value_source) const {
    IndexBox steps;
    Point start = written.first;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      steps.end[axis] = written.end[axis] - written.first[axis];
      if (fill.step[axis] < 0) start[axis] = written.end[axis] - 1;
    }
    Addressing to = array.with_origin(start);
    Addressing from = value_source.from.with_origin(fill.source_of(written).first);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (fill.step[axis] < 0) to.strides[axis] = 0 - to.strides[axis];
      if (fill.step[axis] == 0) from.strides[axis] = 0;
    }
    copier_.copy(*value_source.copies, steps, to, from, fill.arithmetic);
  }

  /// Adds the copies that reduce the neighbours' values into a patch, in groups that do not overlap. The
  /// groups depend only on the grid, so the terms of a sum come in the same order on every transport, and
  /// whichever ranks have the patches.
  void add_reduction(std::size_t patch) {
    const LinkedPatch& own = grid_.patches[patch];
    const Addressing array = copier_.in_array(patch);
    if (own.duplicate_of)
      return copier_.copy(list_.last, halo_.owned(own.cells), array, copier_.in_array(*own.duplicate_of));

    std::vector<Term> terms;
    terms.reserve(own.links.size() + 1);
    for (std::size_t i = 0; i < own.links.size(); ++i) terms.push_back({own.links[i], incoming_[patch][i]});
    const bool ordered = owners_could_round_differently();
    if (ordered) put_in_common_order(patch, terms);
    std::vector<IndexBox> term_boxes;
    for (const Term& term : terms) {
      find_parts(patch, term);
      term_boxes.push_back(enclosing_box(parts_));
    }

    const std::vector<std::size_t> passes =
        assign_passes(term_boxes, ordered ? PassOrder::AsListed : PassOrder::Any);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const std::size_t sender = terms[i].saved ? peers_.size() : peer_of(terms[i].source);
      std::vector<BoxCopy>& copies = list_.in[sender].boxes;
      find_parts(patch, terms[i]);
      for (const IndexBox& part : parts_)
        copier_.copy(copies, part, array, terms[i].from, {{}, {}, {}, call_.combine()});
      // Group 0 is reserved for clearing the values that were saved.
      list_.groups[sender].resize(copies.size(), 1 + passes[i]);
    }
  }

  void find_parts(std::size_t patch, const Term& term) {
    term.saved ? parts_.assign(1, *term.saved) : find_parts(patch, term.source, Values::Owned);
  }

  /// Returns true for a floating-point sum of staggered values, which have several owners. Min, max and
  /// integer sums give the same bits in any order.
  bool owners_could_round_differently() const {
    const Scalar scalar = copier_.field().scalar;
    return staggered() && call_.combine() == Combine::Sum &&
           (scalar == Scalar::Float32 || scalar == Scalar::Float64);
  }

  /// Sorts the terms by the positions of their patches, which gives every owner of a value the same order.
  /// The patch's own term has a place in that order too, so its shared values are saved, and their sums start
  /// from zero.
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
    for (const IndexBox& box : union_within(owned, std::move(shared))) {
      const Addressing saved = copier_.in_message(box, out);
      copier_.copy(out.boxes, box, saved, array);
      copier_.copy(list_.in.back().boxes, box, array, saved, clear);
      terms.push_back({itself, saved, box});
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
  std::span<const MessageOrders> peers_orders_;
  IndexBoxCopier copier_;
  Halo halo_;
  // Holds this rank's number if the values that it sends to itself need no message.
  std::optional<int> in_place_;
  PackingList& list_;
  // Locates each link's part of its incoming message, indexed by patch and then by link.
  std::vector<std::vector<Addressing>> incoming_;
  std::vector<IndexBox> parts_;
  // Lists the sources of the current patch: first its own values, then those of its neighbours.
  std::vector<ValueSource> value_sources_;
};

std::vector<LinkIndex> in_senders_order(const Subgrid& grid, std::optional<int> in_place) {
  std::vector<LinkIndex> all;
  for (std::uint32_t patch = 0; patch < grid.patches.size(); ++patch) {
    for (std::uint32_t link = 0; link < grid.patches[patch].links.size(); ++link) {
      if (grid.patches[patch].links[link].rank != in_place) all.push_back({patch, link});
    }
  }
  std::ranges::sort(all, [&](const LinkIndex& first, const LinkIndex& second) {
    const Link& one = grid.patches[first.patch].links[first.link];
    const Link& other = grid.patches[second.patch].links[second.link];
    if (one.patch != other.patch) return one.patch < other.patch;
    return one.reversed(0, grid.patches[first.patch].cells, first.patch).order() <
           other.reversed(0, grid.patches[second.patch].cells, second.patch).order();
  });
  return all;
}

}  // namespace

PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers,
                              const PackingRequest& request) {
  PackingList list;
  list.independent = request.call.operation == Operation::Forward;
  list.hints.small_boxes = grid.patches.size() >= many_patches;
  list.out.resize(peers.size() + 1);
  list.in.resize(peers.size() + 1);
  if (!list.independent) list.groups.resize(peers.size() + 1);
  std::optional<int> own_rank;
  if (request.in_place && list.independent) own_rank = peers[*request.in_place];

  const auto add_field = [&](std::size_t position, const Subgrid& seen, std::span<const LinkIndex> incoming) {
    FieldPacker packer(seen, peers, request, position, own_rank, list);
    for (const LinkIndex& index : incoming) packer.locate_incoming(index);
    for (std::size_t patch = 0; patch < seen.patches.size(); ++patch) {
      packer.add_packing(patch);
      packer.add_unpacking(patch);
    }
  };
  const std::vector<LinkIndex> incoming_links = in_senders_order(grid, own_rank);
  for (std::size_t i = 0; i < request.fields.size(); ++i) {
    if (request.fields[i].is_surface()) {
      const Subgrid surface = surface_of(grid, request.fields[i].missing);
      add_field(i, surface, in_senders_order(surface, own_rank));
    } else {
      add_field(i, grid, incoming_links);
    }
  }
  if (list.out.back().bytes == 0) {  // The extra message is dropped if no values were saved.
    list.out.pop_back();
    list.in.pop_back();
  }
  return list;
}

}  // namespace twinmem::mpi::detail
