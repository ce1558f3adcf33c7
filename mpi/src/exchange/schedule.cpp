#include "exchange/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace twinmem::mpi::detail {

namespace {

Traffic& traffic_of(Schedule& schedule, Channel* channel) {
  const auto found = std::ranges::find(schedule.shipments, channel, &Schedule::Shipment::channel);
  if (found != schedule.shipments.end()) return found->traffic;
  return schedule.shipments.emplace_back(Schedule::Shipment{channel, {schedule.use}}).traffic;
}

/// Groups the peers by channel, and has each channel place their messages. Gives each message's route.
std::vector<Route> place_messages(Schedule& schedule, const PackingList& list, std::span<const int> peers,
                                  const Router& router, const std::vector<bool>& same_side) {
  const bool host_fields = std::ranges::count(schedule.layouts, Side::Host, &FieldLayout::side) != 0;
  std::vector<Route> routes;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const Cargo cargo = {schedule.use, host_fields, same_side[i], list.out[i].bytes + list.in[i].bytes == 0,
                         std::max(list.out[i].bytes, list.in[i].bytes)};
    const auto [channel, framing] = router.choose(peers[i], cargo);
    const Route route = {
        peers[i], framing, {list.out[i].bytes}, {list.in[i].bytes}, host_fields || !same_side[i]};
    // An empty message serves only to find a peer that disagrees, which binding has ruled out.
    if (cargo.empty && schedule.use == Use::Bound) {
      routes.push_back(route);
      continue;
    }
    traffic_of(schedule, channel).routes.push_back(route);
  }
  if (list.out.size() > peers.size()) {
    constexpr int after_all_ranks = std::numeric_limits<int>::max();
    const auto local = std::ranges::find_if(router.channels(), &Channel::allows_copies_in_place);
    const MessageLayout saved = {list.out.back().bytes};
    traffic_of(schedule, local->get()).routes.push_back({after_all_ranks, {}, saved, saved, host_fields});
  }
  schedule.base_count = schedule.layouts.size();
  for (auto& [channel, traffic] : schedule.shipments) {
    channel->lay_out(traffic, schedule.base_count);
    schedule.needs_current_device |= channel->gives_mpi_device_memory();
    routes.insert(routes.end(), traffic.routes.begin(), traffic.routes.end());
  }
  std::ranges::sort(routes, {}, &Route::rank);
  return routes;
}

/// Cuts a plain copy to the size of a chunk, so that no box holds up many chunks.
std::vector<BoxCopy> pieces_of(const BoxCopy& box, const PackingList& list,
                               std::size_t chunk_bytes = max_bytes) {
  if (list.hints.small_boxes) return split_box(box, small_box_bytes);
  return split_box(box, box.combine == Combine::Replace ? chunk_bytes : max_bytes);
}

/// The box with one of its ends moved into a message.
BoxCopy in_message(BoxCopy box, Place BoxCopy::* end, const MessageLayout& message) {
  (box.*end).base = static_cast<std::uint32_t>(message.base);
  (box.*end).offset += message.offset;
  return box;
}

/// A box is packed with the chunk in which it starts, so chunk k is whole once launches 0 to k have run.
std::vector<LaunchTable::Entry> boxes_to_pack(const Schedule& schedule, const PackingList& list,
                                              std::span<const Route> routes) {
  std::vector<LaunchTable::Entry> entries;
  for (std::size_t peer = 0; peer < routes.size(); ++peer) {
    const MessageLayout& message = routes[peer].out;
    for (const BoxCopy& whole : list.out[peer].boxes) {
      for (const BoxCopy& box : pieces_of(whole, list, message.chunk_bytes)) {
        entries.push_back({box.to.offset / message.chunk_bytes, 0, schedule.layouts[box.from.base].side,
                           in_message(box, &BoxCopy::to, message), message.to_next_copy});
      }
    }
  }
  entries.reserve(entries.size() + list.own.size());
  for (const BoxCopy& whole : list.own) {
    for (const BoxCopy& box : pieces_of(whole, list))
      entries.push_back(
          {schedule.chunks_out - 1, list.independent ? 0U : 1U, schedule.layouts[box.from.base].side, box});
  }
  return entries;
}

/// A copy is unpacked with the chunk in which it ends. Arithmetic waits for the last, so that its order never
/// changes.
std::vector<LaunchTable::Entry> boxes_to_unpack(const Schedule& schedule, const PackingList& list,
                                                std::span<const Route> routes) {
  const bool by_lists = !list.reductions.empty();  // then each field has one pass, with one box for each peer
  std::vector<LaunchTable::Entry> entries;
  for (std::size_t peer = 0; peer < routes.size(); ++peer) {
    const MessageLayout& message = routes[peer].in;
    for (std::size_t i = 0; i < list.in[peer].boxes.size(); ++i) {
      const BoxCopy& whole = list.in[peer].boxes[i];
      const std::size_t group = list.groups.empty() ? 0 : list.groups[peer][i];
      for (const BoxCopy& box : by_lists ? std::vector{whole} : pieces_of(whole, list, message.chunk_bytes)) {
        const std::size_t chunk = box.combine == Combine::Replace
                                      ? (end_of(box.from, box.shape) - 1) / message.chunk_bytes
                                      : schedule.chunks_in - 1;
        // The count of turns has gone up since the message was packed.
        entries.push_back({chunk, by_lists ? i : group, schedule.layouts[box.to.base].side,
                           in_message(box, &BoxCopy::from, message), 0, message.to_next_copy});
      }
    }
  }
  constexpr std::size_t last_pass = std::numeric_limits<std::size_t>::max();
  for (const BoxCopy& whole : list.last) {
    for (const BoxCopy& box : pieces_of(whole, list))
      entries.push_back({schedule.chunks_in - 1, last_pass, schedule.layouts[box.to.base].side, box});
  }
  return entries;
}

}  // namespace

void work_out(Schedule& schedule, Geometry& geometry, const Router& router,
              const std::vector<bool>& same_side) {
  const std::vector<int>& peers = geometry.pattern().peers();
  std::optional<std::size_t> in_place;  // where this rank is among its own peers, if it needs no message
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (router.allows_copies_in_place(peers[i])) in_place = i;
  }
  FieldWrites::Tables tables;
  const auto locate = [&](Side side, std::span<const std::uint32_t> table) {
    const std::uint32_t* const located = geometry.locate(side, table);
    if (!table.empty()) tables.emplace(located, table);
    return located;
  };
  const PackingList list = geometry.pattern().packing_list(schedule.call, schedule.layouts, in_place, locate);
  for (const FieldLayout& field : schedule.layouts) {
    (field.side == Side::Host ? schedule.host_work : schedule.device_work) |= field.span_bytes() != 0;
  }
  schedule.packing_writes_fields = !list.own.empty();
  schedule.unpacks_early = list.independent;

  const std::vector<Route> routes = place_messages(schedule, list, peers, router, same_side);
  if (schedule.device_work && schedule.base_count > max_bases) {
    const std::size_t fields = schedule.layouts.size();
    throw Error(fmt::format("twinmem: {} fields are too many for one exchange, which takes {}", fields,
                            max_bases - std::min(max_bases, schedule.base_count - fields)));
  }
  for (const Route& route : routes) {
    schedule.chunks_out = std::max(schedule.chunks_out, route.out.chunks());
    schedule.chunks_in = std::max(schedule.chunks_in, route.in.chunks());
  }
  const std::vector<LaunchTable::Entry> packing = boxes_to_pack(schedule, list, routes);
  const std::vector<LaunchTable::Entry> unpacking = boxes_to_unpack(schedule, list, routes);
  schedule.packing = {packing, {}, list.hints, geometry.device()};
  schedule.unpacking = {unpacking, list.reductions, list.hints, geometry.device()};
  schedule.writes = list.entries_after ? FieldWrites(schedule.layouts, *list.entries_after)
                                       : FieldWrites(schedule.layouts, packing, unpacking, tables);
}

}  // namespace twinmem::mpi::detail
