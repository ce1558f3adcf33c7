#include "cuda/handlers/allocation_cache.hpp"

#include <algorithm>
#include <cstring>

namespace twinmem::interpose::cuda {
namespace {

namespace interception = detail::interception;
using detail::InterceptedWork;
using detail::mib;

bool still_exists(const Allocation& allocation) {
  return buffer_id_of(allocation.address()) == allocation.info.buffer_id;
}

/// Returns 0 if the driver refuses.
Address allocate_byte() {
  Address byte = 0;
  return driver().allocate(&byte, 1) == Result::Success ? byte : 0;
}

bool queue_zeroing(const Allocation& allocation, Context& context) {
  return driver().fill(allocation.address(), 0, allocation.info.bytes, context.zeroing_stream()) ==
         Result::Success;
}

/// Zeroes an allocation that no work uses any more. Returns false if that has failed, or is deferred, as it
/// is for device memory below 32 MiB. The next cached free then queues the zeroing before its own wait, so
/// that one wait covers both. A loop that allocates and frees one such size therefore alternates between two
/// allocations.
bool zero_now_or_defer(const Allocation& allocation, Context& context) {
  if (allocation.request.side == Side::Host) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::memset(reinterpret_cast<void*>(allocation.address()), 0, allocation.info.bytes);
    return true;
  }
  if (allocation.info.bytes < 32 * mib) return false;
  const RelaxedCaptureMode relaxed;
  return queue_zeroing(allocation, context) &&
         driver().synchronize_stream(context.zeroing_stream()) == Result::Success;
}

/// Frees evicted allocations. `current` is the thread's context, or null.
void give_to_driver(const std::vector<Allocation>& allocations, Context* current) {
  for (const Allocation& allocation : allocations) {
    if (!still_exists(allocation)) continue;
    const RelaxedCaptureMode relaxed;
    // A later allocation may be keeping the mapping alive, and must not find old data beside it. The free
    // waits for the zeroing.
    if (!allocation.is_zero && allocation.may_share_mapping() && current != nullptr &&
        current->id() == allocation.context_id)
      queue_zeroing(allocation, *current);
    (allocation.request.side == Side::Device ? driver().free : driver().free_pinned)(allocation.address());
  }
}

}  // namespace

Result AllocationCache::allocate(const Request& request, bool may_cache, Memory& memory,
                                 const std::function<Result()>& original) {
  interception::ObservedCall call("allocate", request.width * std::max<std::size_t>(request.height, 1));
  std::optional<Allocation> allocation = may_cache ? take_cached(request) : std::nullopt;
  if (allocation) {
    memory = {allocation->address(), allocation->pitch};
  } else if (const Result result = original(); result != Result::Success) {
    return result;
  }
  const detail::Clock::duration time = call.count(
      request.side == Side::Device ? InterceptedWork::DeviceAllocation : InterceptedWork::PinnedAllocation,
      allocation.has_value());
  const bool is_new = !allocation;
  if (is_new) allocation = make_entry(request, may_cache, memory);
  if (!allocation) return Result::Success;
  const bool has_new_mapping = is_new && allocation->address() == allocation->info.mapping_start;
  allocation->observed = interception::ObservedAllocation::make(
      request.side == Side::Device ? MemoryType::Device : MemoryType::Pinned, allocation->info.bytes, time);
  if (allocation->observed && is_new) measure_link();
  table_.add_live(std::move(*allocation));
  if (has_new_mapping && table_.has_cached()) evict_if_device_is_nearly_full();
  return Result::Success;
}

void AllocationCache::measure_link() {
  if (const std::shared_ptr<Context> context = contexts_.current())
    interception::measure_link(context->measured_device());
}

void AllocationCache::observe(MemoryType type, Address address, std::size_t bytes,
                              detail::Clock::duration time) {
  constexpr unsigned flags_of_no_request = ~0U;
  PointerInfo info = {};
  info.buffer_id = buffer_id_of(address);
  info.start = address;
  info.bytes = info.mapping_bytes = bytes;
  table_.add_live({.request = {Side::Device, bytes, 0, flags_of_no_request},
                   .pitch = 0,
                   .info = info,
                   .context_id = 0,
                   .may_be_cached = false,
                   .observed = interception::ObservedAllocation::make(type, bytes, time)});
  measure_link();
}

std::optional<Allocation> AllocationCache::take_cached(const Request& request) {
  const std::shared_ptr<Context> context = table_.has_cached(request) ? contexts_.current() : nullptr;
  if (context == nullptr) return std::nullopt;
  std::optional<Allocation> allocation = table_.remove_zeroed(request, context->id());
  if (!allocation || !still_exists(*allocation)) return std::nullopt;
  // A stream capture that forbids an allocation also forbids this free of nothing.
  if (driver().free(0) == Result::Success) return allocation;
  table_.add_cached(std::move(*allocation));
  return std::nullopt;
}

std::optional<Allocation> AllocationCache::make_entry(const Request& request, bool may_cache,
                                                      const Memory& memory) {
  const PointerInfo info = pointer_info(memory.address);
  if (info.start != memory.address || (table_.is_dirty(info) && !interception::is_observed()))
    return std::nullopt;
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr) return std::nullopt;
  return Allocation{request, memory.pitch, info, context->id(), may_cache && limits_.has_been_freed(request)};
}

void AllocationCache::evict_if_device_is_nearly_full() {
  limits_.measure_device();
  if (!limits_.device_is_nearly_full()) return;
  if (const std::shared_ptr<Context> context = contexts_.current()) enforce_limits(*context);
}

Result AllocationCache::free(Side side, Address address, Result (*original)(Address)) {
  // The entry leaves the table first, since the driver may give the address to another thread at once.
  std::optional<Allocation> allocation = table_.remove_live(side, address);
  if (!allocation || !still_exists(*allocation)) return original(hide_if_cached(address));
  if (!allocation->observed) return cache_or_free(std::move(*allocation), original);
  // A free waits for the device, and the driver does not say how much of its time that took.
  Result result = Result::Success;
  interception::observe_wait([&] { result = cache_or_free(std::move(*allocation), original); });
  return result;
}

Result AllocationCache::cache_or_free(Allocation allocation, Result (*original)(Address)) {
  const Address address = allocation.address();
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr) return update_after_driver_free(std::move(allocation), original(address));
  const Result result = try_to_cache(allocation, *context)
                            ? Result::Success
                            : update_after_driver_free(std::move(allocation), original(address));
  if (result == Result::Success && table_.has_cached()) enforce_limits(*context);
  return result;
}

Result AllocationCache::free_on_stream(Address address, const std::function<Result(Address)>& original) {
  std::optional<Allocation> allocation = table_.remove_live(Side::Device, address);
  const Result result = original(hide_if_cached(address));
  return allocation ? update_after_driver_free(std::move(*allocation), result) : result;
}

Result AllocationCache::update_after_driver_free(Allocation allocation, Result result) {
  if (result == Result::Success) {
    limits_.note_free(allocation.request);
    if (allocation.may_share_mapping()) table_.make_dirty(allocation.info);
  } else {
    table_.add_live(std::move(allocation));
  }
  return result;
}

bool AllocationCache::try_to_cache(Allocation& allocation, Context& context) {
  // Work in another context may be using the memory, and only the driver knows which of that work to wait
  // for.
  if (!allocation.may_be_cached || context.id() != allocation.context_id || contexts_.are_several())
    return false;
  const PointerInfo& info = allocation.info;
  if (allocation.may_share_mapping() && (table_.is_dirty(info) || table_.has_lasting_allocation(info)))
    return false;
  limits_.measure_device_unless_recent();
  if (info.bytes > limits_.max_bytes(allocation.request.side)) return false;
  const std::shared_lock lock(using_cached_);
  if (context.zeroing_stream() == nullptr || !zero_cached_and_wait(context)) return false;
  allocation.observed.reset();
  allocation.is_zero = zero_now_or_defer(allocation, context);
  table_.add_cached(std::move(allocation));
  return true;
}

bool AllocationCache::zero_cached_and_wait(Context& context) {
  const std::vector<Allocation> earlier = table_.begin_zeroing();
  const bool has_queued_all = std::ranges::all_of(
      earlier, [&](const Allocation& each) { return !still_exists(each) || queue_zeroing(each, context); });
  const Address byte = allocate_byte_for_wait(context);
  const bool has_waited = byte != 0 && context.wait_by_freeing(byte);
  table_.end_zeroing(earlier, has_queued_all && has_waited);
  return has_waited;
}

/// Returns an allocation of one byte for the caller to free. A second such allocation stays in the cache,
/// under a size of 0 that no request matches. It keeps the mapping alive, so that the wait takes 3 µs instead
/// of 60. In a dirty mapping, the program's own allocations do that.
Address AllocationCache::allocate_byte_for_wait(const Context& context) {
  constexpr Request keeps_mapping_alive = {Side::Device, 0};
  const Address byte = allocate_byte();
  if (byte == 0 || table_.has_cached(keeps_mapping_alive)) return byte;
  const PointerInfo info = pointer_info(byte);
  if (table_.is_dirty(info)) return byte;
  table_.add_cached({keeps_mapping_alive, 0, info, context.id(), false, true});
  return allocate_byte();
}

void AllocationCache::enforce_limits(Context& context) {
  const std::shared_lock lock(using_cached_);
  for (const Side side : {Side::Device, Side::Host}) {
    const std::size_t bytes = contexts_.are_several() ? 0 : limits_.max_bytes(side);
    give_to_driver(table_.evict(context.id(), side, bytes, CacheLimits::max_count), &context);
  }
}

std::size_t AllocationCache::device_bytes_held() {
  const std::shared_ptr<Context> context = table_.has_cached() ? contexts_.current() : nullptr;
  return context != nullptr ? table_.device_bytes_held_by_cache(context->id()) : 0;
}

void AllocationCache::trim() {
  const std::scoped_lock lock(using_cached_);
  give_to_driver(table_.evict_all(), contexts_.current().get());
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
  std::shared_ptr<detail::interception::ObservedAllocation> observed;
  table_.change_live(address, [&](const Allocation& allocation) {
    if (allocation.address() == address) observed = allocation.observed;
  });
  if (observed) observed->set_label(label);
}

std::string_view AllocationCache::label_at(Address address) {
  std::shared_ptr<detail::interception::ObservedAllocation> observed;
  table_.change_live(address, [&](const Allocation& allocation) { observed = allocation.observed; });
  return observed ? observed->label() : std::string_view();
}

}  // namespace twinmem::interpose::cuda
