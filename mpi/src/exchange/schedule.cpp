#include "exchange/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "exchange/pass_table.hpp"

namespace twinmem::mpi::detail {

namespace {

Messages& messages_of(Schedule& schedule, Transport* transport) {
  const auto found =
      std::ranges::find(schedule.by_transport, transport, &Schedule::TransportMessages::transport);
  if (found != schedule.by_transport.end()) return found->messages;
  return schedule.by_transport.emplace_back(Schedule::TransportMessages{transport, {schedule.mode}}).messages;
}

/// Groups the peers by transport, and has each transport lay out their messages. Returns all messages in the
/// order of the packing list.
std::vector<PeerMessages> place_messages(Schedule& schedule, const PackingList& list,
                                         std::span<const int> peers, const RouteTable& routes,
                                         const std::vector<bool>& same_side) {
  const bool host_fields = std::ranges::count(schedule.layouts, Side::Host, &FieldLayout::side) != 0;
  std::vector<PeerMessages> all;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const std::size_t bytes = std::max(list.out[i].bytes, list.in[i].bytes);
    const auto [transport, format] =
        routes.choose({schedule.mode, peers[i], host_fields, same_side[i], bytes});
    const PeerMessages peer = {
        peers[i], format, {list.out[i].bytes}, {list.in[i].bytes}, host_fields || !same_side[i]};
    // An empty message serves only to find a peer with another signature, which `bind` has ruled out.
    if (bytes == 0 && schedule.mode.bound) {
      all.push_back(peer);
    } else {
      messages_of(schedule, transport).peers.push_back(peer);
    }
  }
  // A sum over a staggered field saves this rank's own terms in one more message, which it sends to itself.
  if (list.out.size() > peers.size()) {
    constexpr int after_all_ranks = std::numeric_limits<int>::max();
    const MessageLayout saved = {list.out.back().bytes};
    messages_of(schedule, routes.local()).peers.push_back({after_all_ranks, {}, saved, saved, host_fields});
  }
  schedule.base_count = schedule.layouts.size();
  for (auto& [transport, messages] : schedule.by_transport) {
    transport->lay_out(messages, schedule.base_count);
    schedule.gives_mpi_device_memory |= transport->kind() == Route::Kind::Direct;
    all.insert(all.end(), messages.peers.begin(), messages.peers.end());
  }
  std::ranges::sort(all, {}, &PeerMessages::rank);
  return all;
}

/// Cuts a box that only copies to the size of a chunk, so that no box holds up many chunks.
std::vector<BoxCopy> pieces_of(const BoxCopy& box, const PackingList& list,
                               std::size_t chunk_bytes = max_bytes) {
  if (list.hints.small_boxes) return split_box(box, small_box_bytes);
  if (list.hints.large_boxes) return split_box(box, std::min(chunk_bytes, large_box_bytes));
  return split_box(box, box.combine == Combine::Replace ? chunk_bytes : max_bytes);
}

/// Returns the box with one of its ends moved into a message.
BoxCopy in_message(BoxCopy box, Place BoxCopy::* end, const MessageLayout& message) {
  (box.*end).base = static_cast<std::uint32_t>(message.base);
  (box.*end).offset += message.offset;
  return box;
}

/// A box is packed with the chunk in which it starts, so chunk k is complete once launches 0 to k have run.
std::vector<LaunchTable::Entry> boxes_to_pack(const Schedule& schedule, const PackingList& list,
                                              std::span<const PeerMessages> messages) {
  std::vector<LaunchTable::Entry> entries;
  for (std::size_t peer = 0; peer < messages.size(); ++peer) {
    const MessageLayout& message = messages[peer].out;
    for (const BoxCopy& whole : list.out[peer].boxes) {
      for (const BoxCopy& box : pieces_of(whole, list, message.chunk_bytes)) {
        entries.push_back({box.to.offset / message.chunk_bytes, 0, schedule.layouts[box.from.base].side,
                           in_message(box, &BoxCopy::to, message), message.buffer_stride});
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

/// A copy is unpacked with the chunk in which it ends. Arithmetic waits for the last chunk, so that its order
/// never changes.
std::vector<LaunchTable::Entry> boxes_to_unpack(const Schedule& schedule, const PackingList& list,
                                                std::span<const PeerMessages> messages) {
  // With reduction lists, each field has one pass, with one box for each peer.
  const bool by_lists = !list.reductions.empty();
  std::vector<LaunchTable::Entry> entries;
  for (std::size_t peer = 0; peer < messages.size(); ++peer) {
    const MessageLayout& message = messages[peer].in;
    for (std::size_t i = 0; i < list.in[peer].boxes.size(); ++i) {
      const BoxCopy& whole = list.in[peer].boxes[i];
      const std::size_t group = list.groups.empty() ? 0 : list.groups[peer][i];
      for (const BoxCopy& box : by_lists ? std::vector{whole} : pieces_of(whole, list, message.chunk_bytes)) {
        const std::size_t chunk = box.combine == Combine::Replace
                                      ? (end_of(box.from, box.shape) - 1) / message.chunk_bytes
                                      : schedule.chunks_in - 1;
        // `LaunchTable::Entry` says which buffer of a triple-buffered message the box reads.
        entries.push_back({chunk, by_lists ? i : group, schedule.layouts[box.to.base].side,
                           in_message(box, &BoxCopy::from, message), 0, message.buffer_stride});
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

void mark_mapped_fields(std::span<LaunchTable::Entry> entries, std::span<const FieldLayout> layouts) {
  for (LaunchTable::Entry& entry : entries) {
    for (const std::size_t base : {entry.box.to.base, entry.box.from.base})
      entry.crosses_link = entry.crosses_link || (base < layouts.size() && layouts[base].is_mapped);
  }
}

}  // namespace

void build_schedule(Schedule& schedule, const RouteTable& routes, const KnownStorage& storage) {
  DevicePattern& device_pattern = *schedule.device_pattern;
  const std::vector<int>& peers = device_pattern.pattern().peers();
  // It is this rank's index among its own peers, if it needs no message.
  std::optional<std::size_t> in_place;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (routes.route(peers[i], schedule.mode.driver).kind == Route::Kind::LocalCopy) in_place = i;
  }
  FieldWrites::IndexListCopies index_lists;
  const auto locate = [&](Side side, std::span<const std::uint32_t> index_list) {
    const std::uint32_t* const located = device_pattern.index_list_address(side, index_list);
    if (!index_list.empty()) index_lists.emplace(located, index_list);
    return located;
  };
  const PackingList list =
      device_pattern.pattern().packing_list({schedule.call, schedule.layouts, storage.own.orders,
                                             storage.peers_orders, in_place, locate, schedule.mode.bound});
  for (const FieldLayout& field : schedule.layouts) {
    (field.side == Side::Host ? schedule.host_work : schedule.device_work) |= field.span_bytes() != 0;
  }
  schedule.packing_writes_fields = !list.own.empty() || (list.reduction_stage && peers.empty());
  schedule.host_reads_kernels_results = list.host_reads_kernels_results;
  schedule.may_unpack_early = list.independent;

  const std::vector<PeerMessages> messages = place_messages(schedule, list, peers, routes, storage.same_side);
  if (schedule.device_work && schedule.base_count > max_bases) {
    const std::size_t fields = schedule.layouts.size();
    throw Error(fmt::format("twinmem: {} fields are too many for one exchange, which takes {}", fields,
                            max_bases - std::min(max_bases, schedule.base_count - fields)));
  }
  for (const PeerMessages& peer : messages) {
    schedule.chunks_out = std::max(schedule.chunks_out, peer.out.chunks());
    schedule.chunks_in = std::max(schedule.chunks_in, peer.in.chunks());
  }
  if (list.reduction_stage) {
    const PassTable::Source source = {*list.reduction_stage, schedule.call.roles, schedule.layouts, messages};
    schedule.packing = PassTable::for_sending(source, device_pattern.device());
    schedule.unpacking = PassTable::for_receiving(source);
    return;  // A reduction writes all of its results, which is what an empty `FieldWrites` says.
  }
  std::vector<LaunchTable::Entry> packing = boxes_to_pack(schedule, list, messages);
  std::vector<LaunchTable::Entry> unpacking = boxes_to_unpack(schedule, list, messages);
  mark_mapped_fields(packing, schedule.layouts);
  mark_mapped_fields(unpacking, schedule.layouts);
  const int device = device_pattern.device();
  schedule.packing =
      std::make_unique<LaunchTable>("halo pack", packing, std::map<Side, RowReduction>(), list.hints, device);
  schedule.unpacking =
      std::make_unique<LaunchTable>("halo unpack", unpacking, list.reductions, list.hints, device);
  schedule.writes = list.entries_after ? FieldWrites(schedule.layouts, *list.entries_after)
                                       : FieldWrites(schedule.layouts, packing, unpacking, index_lists);
}

}  // namespace twinmem::mpi::detail
