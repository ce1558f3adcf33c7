#include "particles/partitioner.hpp"

#include <algorithm>

#include "services/failures.hpp"
#include "services/trace.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Orders a census after the user's earlier work on the arrays, and gives the stream to run it on, if any.
StreamRef follow_user(const Arguments& arrays, Access access, int device, std::vector<Lease>& leases) {
  const bool on_host = arrays.any_on(Side::Host);
  if (on_host || !arrays.stream) wait_for_results(arrays.stream);
  touch(arrays.arrays, access, on_host ? StreamRef{} : arrays.stream, leases);
  if (on_host) return {};
  return arrays.stream ? arrays.stream : blocking_stream(device);
}

/// Room for twice as many as last time, so that a census seldom runs again.
std::size_t capacity_after(std::size_t leaving, std::size_t count) {
  return std::min(std::max<std::size_t>(1024, 2 * leaving), count);
}

}  // namespace

std::byte* CensusTaker::Room::of(std::size_t bytes, On where, int device) {
  const std::size_t held = where == On::Host ? host_.size() : scratch_.bytes();
  if (held < bytes || held > 8 * bytes + mib) {
    const std::size_t ample = bytes + (bytes / 4);
    if (where == On::Host) {
      host_ = std::vector<std::byte>(ample);
    } else {
      scratch_ = {};
      scratch_ = (where == On::Pinned ? ScratchMemory::pinned : ScratchMemory::on_device)(ample, device);
    }
  }
  return where == On::Host ? host_.data() : scratch_.data();
}

std::byte* CensusTaker::take(Room& room, std::size_t bytes, Side side) const {
  return room.of(bytes, side == Side::Host ? Room::On::Host : Room::On::Device, device_);
}

void CensusTaker::provide_lists(std::size_t capacity) {
  census_.capacity = capacity;
  const std::size_t list_bytes = capacity * sizeof(Departure);
  std::byte* const lists = take(lists_, (2 * list_bytes) + (stream_ ? census_.workspace_bytes() : 0), side());
  census_.leavers = reinterpret_cast<Departure*>(lists);
  census_.by_rank = census_.leavers + capacity;
  census_.workspace = lists + (2 * list_bytes);

  const std::size_t most_parties = std::min<std::size_t>(capacity, census_.key_count());
  std::byte* const results = results_.of(sizeof(std::uint64_t) + (most_parties * sizeof(Party)),
                                         stream_ ? Room::On::Pinned : Room::On::Host, device_);
  census_.found = reinterpret_cast<std::uint64_t*>(results);
  census_.parties = reinterpret_cast<Party*>(census_.found + 1);
}

std::vector<Party> CensusTaker::find(const Census& census, const Arguments& arrays) {
  placed_.wait_on_host();
  table_across_.reset();
  std::size_t leaving = census_.leaving;
  census_ = census;
  stream_ = {};
  if (census.count == 0) return {};
  std::vector<Lease> leases;
  stream_ = follow_user(arrays, Access::Read, device_, leases);
  const TraceSpan span("find leavers", 0, stream_);
  do {
    provide_lists(capacity_after(leaving, census.count));
    take_census(census_, stream_);
    if (stream_) wait_for_results(stream_);
    leaving = *census_.found;
  } while (leaving > census_.capacity);
  census_.leaving = leaving;

  std::vector<Party> parties;
  for (std::size_t seen = 0; seen < leaving; seen += parties.back().size)
    parties.push_back(census_.parties[parties.size()]);
  std::ranges::sort(parties, {}, [](const Party& party) { return party.first.index; });
  return parties;
}

void CensusTaker::place(std::size_t arriving) {
  census_.task = Census::Task::Place;
  census_.arriving = arriving;
  if (census_.steps() == 0) return;
  census_.table = reinterpret_cast<std::uint32_t*>(take(table_, table_bytes(), side()));
  take_census(census_, stream_);
  if (stream_) placed_.set(stream_);
}

void CensusTaker::wrap(const Arguments& arrays) {
  if (census_.count == 0) return;
  std::vector<Lease> leases;
  const StreamRef stream = follow_user(arrays, Access::ReadWrite, device_, leases);
  census_.task = Census::Task::Wrap;
  take_census(census_, stream);
  if (stream) wait_for(stream);
}

const std::uint32_t* CensusTaker::table(Side reader) {
  placed_.wait_on_host();
  if (reader == side() || census_.table == nullptr) return census_.table;
  if (!table_across_) {
    std::byte* const copy = take(table_, table_bytes(), reader);
    copy_across({reader, device_, {copy, census_.table, table_bytes()}});
    table_across_ = reinterpret_cast<const std::uint32_t*>(copy);
  }
  return *table_across_;
}

}  // namespace twinmem::mpi::detail
