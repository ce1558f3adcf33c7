#include "cuda/handlers/allocation_cache.hpp"

#include <algorithm>
#include <cstring>

namespace twinmem::interpose::cuda {
namespace {

using detail::mib;

bool still_exists(const Allocation& allocation) {
  return buffer_id_of(allocation.address()) == allocation.info.buffer_id;
}

bool queue_zeroing(const Allocation& allocation, Context& context) {
  return driver().fill(allocation.address(), 0, allocation.info.bytes, context.zeroing_stream()) ==
         Result::Success;
}

/// Zeroes an allocation that no work uses any more, and returns true. A small device allocation is left for
/// the next free, whose wait covers the zeroing at no cost. A loop then alternates between two allocations.
bool zero_unless_small(const Allocation& allocation, Context& context) {
  if (allocation.request.side == Side::Host) {
    std::memset(reinterpret_cast<void*>(allocation.address()), 0,
                allocation.info.bytes);  // NOLINT(*-int-to-ptr)
    return true;
  }
  if (allocation.info.bytes < 32 * mib) return false;
  const RelaxedCaptureMode relaxed;
  return queue_zeroing(allocation, context) &&
         driver().synchronize_stream(context.zeroing_stream()) == Result::Success;
}

}  // namespace

Result AllocationCache::allocate(const Request& request, bool may_cache, Memory& memory,
                                 const std::function<Result()>& original) {
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr) return original();
  detail::interception::RecordedCall recorded("allocate",
                                              request.width * std::max<std::size_t>(request.height, 1));
  std::optional<Allocation> allocation = may_cache ? take_cached(request, *context) : std::nullopt;
  const bool served = allocation.has_value();
  if (served) {
    memory = {allocation->address(), allocation->pitch};
  } else {
    if (const Result result = original(); result != Result::Success) return result;
    allocation = {request, memory.pitch, pointer_info(memory.address), context->id(),
                  may_cache && limits_.has_been_freed(request)};
    if (!allocation->info.is_known || allocation->address() != memory.address) return Result::Success;
  }
  recorded.count(request.side == Side::Device ? detail::InterceptedWork::DeviceAllocation
                                              : detail::InterceptedWork::PinnedAllocation,
                 served);
  const std::size_t bytes = allocation->info.bytes;
  allocation->recorded = detail::interception::RecordedAllocation::make(bytes);
  table_.add_live(std::move(*allocation));
  if (!served && table_.has_cached()) {
    limits_.measure_device(bytes > mib);
    enforce_limits();
  }
  return Result::Success;
}

std::optional<Allocation> AllocationCache::take_cached(const Request& request, const Context& context) {
  if (!table_.has_cached()) return std::nullopt;
  std::optional<Allocation> allocation = table_.remove_zeroed(request, context.id());
  if (!allocation || !still_exists(*allocation)) return std::nullopt;
  // A stream capture that forbids an allocation also forbids this free of nothing.
  if (driver().free(0) == Result::Success) return allocation;
  table_.add_cached(std::move(*allocation), true);
  return std::nullopt;
}

Result AllocationCache::free(Side side, Address address, Result (*original)(Address)) {
  // The entry leaves the table first, since the driver may give the address to another thread at once.
  std::optional<Allocation> allocation = table_.remove_live(side, address);
  if (!allocation || !still_exists(*allocation)) return original(hide_if_cached(address));
  if (allocation->may_be_cached && try_to_cache(*allocation)) {
    enforce_limits();
    return Result::Success;
  }
  if (const Result result = original(address); result != Result::Success) {
    table_.add_live(std::move(*allocation));
    return result;
  }
  limits_.note_free(allocation->request);
  table_.mark_mapping_dirty(*allocation);
  if (table_.has_cached()) {
    free_cached(table_.remove_from_unused_dirty_mapping(*allocation));
    enforce_limits();
  }
  return Result::Success;
}

Result AllocationCache::free_on_stream(Address address, const std::function<Result(Address)>& original) {
  std::optional<Allocation> allocation = table_.remove_live(Side::Device, address);
  const Result result = original(hide_if_cached(address));
  if (allocation)
    result == Result::Success ? table_.mark_mapping_dirty(*allocation)
                              : table_.add_live(std::move(*allocation));
  return result;
}

bool AllocationCache::try_to_cache(Allocation& allocation) {
  // Work in another context may be using the memory, and only the driver knows which of that work to wait
  // for.
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr || context->id() != allocation.context_id || contexts_.are_several()) return false;
  if (table_.is_better_left_to_driver(allocation)) return false;
  limits_.measure_device(false);
  if (allocation.info.bytes > limits_.max_bytes(allocation.request.side)) return false;
  if (context->zeroing_stream() == nullptr || !wait_and_zero_earlier(*context)) return false;
  allocation.recorded.reset();
  const bool is_zero = zero_unless_small(allocation, *context);
  table_.add_cached(std::move(allocation), is_zero);
  keep_small_mapping_alive(*context);
  return true;
}

bool AllocationCache::wait_and_zero_earlier(Context& context) {
  const std::vector<Allocation> earlier = table_.begin_zeroing();
  const bool has_queued_all = std::ranges::all_of(
      earlier, [&](const Allocation& each) { return !still_exists(each) || queue_zeroing(each, context); });
  const bool has_waited = context.wait_as_free_does();
  table_.end_zeroing(earlier, has_queued_all && has_waited);
  return has_waited;
}

/// The small allocation of `Context::wait_as_free_does` takes 3 µs in a mapping that exists, and 60 µs
/// otherwise.
void AllocationCache::keep_small_mapping_alive(const Context& context) {
  constexpr Request never_requested = {Side::Device, 0};
  Address address = 0;
  if (table_.has_cached(never_requested)) return;
  const RelaxedCaptureMode relaxed;
  if (driver().allocate(&address, 1) == Result::Success)
    table_.add_cached({never_requested, 0, pointer_info(address), context.id(), false}, true);
}

void AllocationCache::enforce_limits() {
  for (const Side side : {Side::Device, Side::Host})
    free_cached(table_.remove_cached_beyond(side, limits_.max_bytes(side), CacheLimits::max_count));
}

void AllocationCache::trim() {
  for (const Side side : {Side::Device, Side::Host}) free_cached(table_.remove_cached_beyond(side, 0, 0));
}

void AllocationCache::free_cached(const std::vector<Allocation>& allocations) {
  if (allocations.empty()) return;
  const RelaxedCaptureMode relaxed;
  const auto give_to_driver = [](const Allocation& allocation) {
    if (still_exists(allocation))
      (allocation.request.side == Side::Device ? driver().free : driver().free_pinned)(allocation.address());
  };
  for (const Allocation& allocation : allocations) {
    give_to_driver(allocation);
    std::ranges::for_each(table_.remove_from_unused_dirty_mapping(allocation), give_to_driver);
  }
}

void AllocationCache::forget_destroyed() { table_.remove_unless(still_exists); }

Address AllocationCache::hide_if_cached(Address address) const {
  constexpr Address never_mapped = 256;
  const std::optional<std::uint64_t> cached = table_.cached_buffer_at(address);
  return cached && buffer_id_of(address) == cached ? never_mapped : address;
}

void AllocationCache::forbid_caching(Address address) {
  table_.change_live(address, [](Allocation& allocation) { allocation.may_be_cached = false; });
}

void AllocationCache::set_label(Address address, std::string_view label) {
  std::shared_ptr<detail::interception::RecordedAllocation> recorded;
  table_.change_live(address, [&](const Allocation& allocation) {
    if (allocation.address() == address) recorded = allocation.recorded;
  });
  if (recorded) recorded->set_label(label);
}

}  // namespace twinmem::interpose::cuda
