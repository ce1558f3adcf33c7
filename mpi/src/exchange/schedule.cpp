#include "exchange/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace twinmem::mpi::detail {

namespace {

/// Groups the peers by channel, and has each channel place their messages. Gives each peer's route.
std::vector<Route> place_messages(Schedule& schedule, const PackingList& list, std::span<const int> peers,
                                  std::span<const Router::Choice> choices) {
  std::vector<Schedule::Shipment>& shipments = schedule.shipments;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const auto found = std::ranges::find(shipments, choices[i].channel, &Schedule::Shipment::channel);
    Schedule::Shipment& shipment = found != shipments.end()
                                       ? *found
                                       : shipments.emplace_back(Schedule::Shipment{choices[i].channel, {}});
    shipment.traffic.routes.push_back(
        {peers[i], choices[i].framing, {list.out[i].bytes}, {list.in[i].bytes}});
  }
  std::vector<Route> routes;
  schedule.base_count = schedule.layouts.size();
  for (auto& [channel, traffic] : shipments) {
    channel->lay_out(traffic, schedule.base_count);
    schedule.needs_current_device |= channel->gives_mpi_device_memory();
    routes.insert(routes.end(), traffic.routes.begin(), traffic.routes.end());
  }
  std::ranges::sort(routes, {}, &Route::rank);
  return routes;
}

/// Cuts a plain copy to the size of a chunk, so that no box holds up many chunks.
std::vector<BoxCopy> pieces_of(const BoxCopy& box, const MessageLayout& message) {
  return split_box(box, box.combine == Combine::Replace ? message.chunk_bytes : max_bytes);
}

void move_into(Place& place, const MessageLayout& message) {
  place.base = static_cast<std::uint32_t>(message.base);
  place.offset += message.offset;
}

/// A box is packed with the chunk in which it starts, so chunk k is whole once launches 0 to k have run.
std::vector<LaunchTable::Entry> boxes_to_pack(const Schedule& schedule, const PackingList& list,
                                              std::span<const Route> routes) {
  std::vector<LaunchTable::Entry> entries;
  for (std::size_t peer = 0; peer < routes.size(); ++peer) {
    const MessageLayout& message = routes[peer].out;
    for (const BoxCopy& whole : list.out[peer].boxes) {
      for (BoxCopy& box : pieces_of(whole, message)) {
        const std::size_t chunk = box.to.offset / message.chunk_bytes;
        move_into(box.to, message);
        entries.push_back({chunk, 0, schedule.layouts[box.from.base].side, box});
      }
    }
  }
  for (const BoxCopy& box : list.own)
    entries.push_back({schedule.chunks_out - 1, 0, schedule.layouts[box.from.base].side, box});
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
      for (BoxCopy& box : by_lists ? std::vector{whole} : pieces_of(whole, message)) {
        const std::size_t chunk = box.combine == Combine::Replace
                                      ? (end_of(box.from, box.shape) - 1) / message.chunk_bytes
                                      : schedule.chunks_in - 1;
        move_into(box.from, message);
        entries.push_back({chunk, by_lists ? i : group, schedule.layouts[box.to.base].side, box});
      }
    }
  }
  return entries;
}

}  // namespace

void work_out(Schedule& schedule, const PackingList& list, std::span<const int> peers,
              std::span<const Router::Choice> choices, int device) {
  for (const FieldLayout& field : schedule.layouts) {
    (field.side == Side::Host ? schedule.host_work : schedule.device_work) |= field.span_bytes() != 0;
  }
  schedule.packing_writes_fields = !list.own.empty();
  schedule.unpacks_early = list.independent;

  const std::vector<Route> routes = place_messages(schedule, list, peers, choices);
  if (schedule.device_work && schedule.base_count > max_bases) {
    const std::size_t fields = schedule.layouts.size();
    throw Error(fmt::format("twinmem: {} fields are too many for one exchange, which takes {}", fields,
                            max_bases - std::min(max_bases, schedule.base_count - fields)));
  }
  for (const Route& route : routes) {
    schedule.chunks_out = std::max(schedule.chunks_out, route.out.chunks());
    schedule.chunks_in = std::max(schedule.chunks_in, route.in.chunks());
  }
  schedule.packing = {boxes_to_pack(schedule, list, routes), {}, device};
  schedule.unpacking = {boxes_to_unpack(schedule, list, routes), list.reductions, device};
}

}  // namespace twinmem::mpi::detail
