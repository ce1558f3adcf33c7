#include "exchange/schedule_cache.hpp"

#include <algorithm>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

void set_schedule(CheckedCall& call, std::shared_ptr<Schedule> schedule) {
  schedule->writes.attach_to_arrays(call.arguments.layouts, call.arguments.arrays);
  call.schedule = std::move(schedule);
}

}  // namespace

std::shared_ptr<CheckedCall> ScheduleCache::check(const FieldList& fields, const ExchangeOptions& options,
                                                  const DevicePattern& device_pattern) {
  constexpr std::size_t max_recent_calls = 16;
  const Pattern& pattern = device_pattern.pattern();
  if (!fields.fields.empty()) throw_if_refused(fields.fields.front());
  Call wanted = pattern.call(options);
  wanted.roles = fields.roles;
  auto found = std::ranges::find_if(recent_calls_, [&](const std::shared_ptr<CheckedCall>& call) {
    return std::ranges::equal(call->fields, fields.fields, is_same_field) && call->arguments.call == wanted;
  });
  const bool is_known = found != recent_calls_.end();
  if (!is_known && recent_calls_.size() < max_recent_calls)
    recent_calls_.push_back(std::make_shared<CheckedCall>());
  if (!is_known) found = recent_calls_.end() - 1;
  std::rotate(recent_calls_.begin(), found, found + 1);
  std::shared_ptr<CheckedCall>& call = recent_calls_.front();
  if (is_known && call->arguments.reuse(options, device_pattern.device())) return call;

  const std::bitset on_device = call->arguments.on_device();
  // An exchange in flight uses the old one.
  if (call.use_count() > 1) call = std::make_shared<CheckedCall>();
  try {
    call->arguments.fill(fields, options, pattern, device_pattern.device());
    if (!is_known || call->arguments.on_device() != on_device) call->arguments.check_fields(pattern);
    call->fields.clear();
    for (const Field& field : fields.fields) call->fields.push_back(field.spec());
    call->types = call->arguments.types_signature(pattern);
    call->schedule.reset();
    const auto schedule = std::ranges::find_if(schedules_, [&](const std::shared_ptr<Schedule>& known) {
      return known->call == call->arguments.call && known->layouts == call->arguments.layouts;
    });
    if (schedule != schedules_.end()) {
      set_schedule(*call, *schedule);
    } else {
      call->signature = call->arguments.signature(pattern);
    }
  } catch (...) {
    recent_calls_.erase(recent_calls_.begin());
    throw;
  }
  return call;
}

void ScheduleCache::complete(CheckedCall& call, const std::shared_ptr<DevicePattern>& device_pattern,
                             const RouteTable& routes, SignatureCache& signatures) {
  constexpr std::size_t max_schedules = 128;
  // Patches whose arrays keep moving must not fill the device.
  constexpr std::size_t max_table_bytes = 512 * mib;
  std::size_t table_bytes = 0;
  for (const auto& known : schedules_) table_bytes += known->packing->bytes() + known->unpacking->bytes();
  // Schedules hold the numbers of their signatures, so they must go when the numbers start again. Kernels may
  // still read their launch tables, but the pool reuses that memory only once the device has finished with
  // it.
  if (schedules_.size() == max_schedules || table_bytes > max_table_bytes ||
      signatures.would_renumber(call.signature))
    clear();
  const Arguments& arguments = call.arguments;
  const std::size_t number = signatures.number_of(call.signature, arguments.storage());
  auto schedule = std::make_shared<Schedule>(
      Schedule{arguments.call, arguments.layouts, ExchangeMode{}, device_pattern, call.signature, number});
  build_schedule(*schedule, routes, signatures[number].storage);
  set_schedule(call, schedules_.emplace_back(std::move(schedule)));
}

void ScheduleCache::clear() noexcept {
  schedules_.clear();
  recent_calls_.clear();
}

}  // namespace twinmem::mpi::detail
