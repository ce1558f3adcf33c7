#include "exchange/schedule_cache.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace twinmem::mpi::detail {

std::shared_ptr<const Schedule> ScheduleCache::find(const Arguments& arguments) const {
  const auto found = std::ranges::find_if(schedules_, [&](const auto& known) {
    return known->call == arguments.call && known->layouts == arguments.layouts;
  });
  return found == schedules_.end() ? nullptr : *found;
}

const std::uint32_t* ScheduleCache::locate(Side side, std::span<const std::uint32_t> table) {
  if (side == Side::Host) return table.data();
  ScratchMemory& copy = tables_on_device_[table.data()];
  if (copy.data() == nullptr) copy = ScratchMemory::uploaded(std::as_bytes(table), device_);
  return reinterpret_cast<const std::uint32_t*>(copy.data());
}

std::shared_ptr<const Schedule> ScheduleCache::add(const Arguments& arguments, Terms terms,
                                                   Pattern& pattern) {
  constexpr std::size_t max_schedules = 128;
  // Terms are numbered anew when the numbers run out, and schedules hold those numbers. Their launch tables
  // may still be in use, but the pool hands out no dropped scratch memory until the device has finished with
  // it.
  if (schedules_.size() == max_schedules || terms_.would_start_afresh(terms)) schedules_.clear();
  const bool host_fields = arguments.any_on(Side::Host);
  const std::size_t number = terms_.number_of(terms, host_fields);

  const std::vector<int>& peers = pattern.peers();
  std::optional<std::size_t> in_place;  // where this rank is among its own peers, if it needs no message
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (router_.allows_copies_in_place(peers[i])) in_place = i;
  }
  const PackingList list = pattern.packing_list(arguments.call, arguments.layouts, in_place,
                                                std::bind_front(&ScheduleCache::locate, this));

  std::vector<Router::Choice> choices;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const Cargo cargo = {host_fields, terms_[number].same_side[i], list.out[i].bytes + list.in[i].bytes == 0};
    choices.push_back(router_.choose(peers[i], cargo));
  }
  auto schedule =
      std::make_shared<Schedule>(Schedule{arguments.call, arguments.layouts, std::move(terms), number});
  work_out(*schedule, list, peers, choices, device_);
  return schedules_.emplace_back(std::move(schedule));
}

void ScheduleCache::clear() noexcept {
  schedules_.clear();
  tables_on_device_.clear();
}

}  // namespace twinmem::mpi::detail
