#include "exchange/schedule_cache.hpp"

#include <algorithm>
#include <utility>

namespace twinmem::mpi::detail {

std::shared_ptr<const Schedule> ScheduleCache::find(const Arguments& arguments) const {
  const auto found = std::ranges::find_if(schedules_, [&](const auto& known) {
    return known->call == arguments.call && known->layouts == arguments.layouts;
  });
  return found == schedules_.end() ? nullptr : *found;
}

std::shared_ptr<const Schedule> ScheduleCache::add(const Arguments& arguments, Terms terms,
                                                   Geometry& geometry) {
  constexpr std::size_t max_schedules = 128;
  constexpr std::size_t max_table_bytes =
      512 * mib;  // patches whose arrays keep moving must not fill the device
  std::size_t table_bytes = 0;
  for (const auto& known : schedules_) table_bytes += known->packing.bytes() + known->unpacking.bytes();
  // Terms are numbered anew when the numbers run out, and schedules hold those numbers. Their launch tables
  // may still be in use, but the pool hands out no dropped scratch memory until the device has finished with
  // it.
  if (schedules_.size() == max_schedules || table_bytes > max_table_bytes || terms_.would_start_afresh(terms))
    schedules_.clear();
  const std::size_t number = terms_.number_of(terms, arguments.any_on(Side::Host));
  auto schedule = std::make_shared<Schedule>(
      Schedule{arguments.call, arguments.layouts, Use::Plain, std::move(terms), number});
  work_out(*schedule, geometry, router_, terms_[number].same_side);
  return schedules_.emplace_back(std::move(schedule));
}

}  // namespace twinmem::mpi::detail
