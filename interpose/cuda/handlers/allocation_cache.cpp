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

void give_to_driver(const std::vector<Allocation>& allocations) {
  for (const Allocation& allocation : allocations) {
    const RelaxedCaptureMode relaxed;
    if (still_exists(allocation))
      (allocation.request.side == Side::Device ? driver().free : driver().free_pinned)(allocation.address());
  }
}

bool queue_zeroing(const Allocation& allocation, Context& context) {
  return driver().fill(allocation.address(), 0, allocation.info.bytes, context.zeroing_stream()) ==
         Result::Success;
}

/// Zeroes an allocation that no work uses any more, and returns true. A small device allocation is left for
/// the next free, whose wait covers the zeroing at no cost. A loop then alternates between two allocations.
bool zero_unless_small(const Allocation& allocation, Context& context) {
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

}  // namespace

Result AllocationCache::allocate(const Request& request, bool may_cache, Memory& memory,
                                 const std::function<Result()>& original) {
  interception::RecordedCall call("allocate", request.width * std::max<std::size_t>(request.height, 1));
  std::optional<Allocation> allocation = may_cache ? take_cached(request) : std::nullopt;
  if (allocation) {
    memory = {allocation->address(), allocation->pitch};
  } else if (const Result result = original(); result != Result::Success) {
    return result;
  }
  call.count(
      request.side == Side::Device ? InterceptedWork::DeviceAllocation : InterceptedWork::PinnedAllocation,
      allocation.has_value());
  if (!allocation) allocation = describe_new(request, may_cache, memory);
  if (allocation) {
    allocation->recorded = interception::RecordedAllocation::make(allocation->info.bytes);
    table_.add_live(std::move(*allocation));
  }
  return Result::Success;
}

std::optional<Allocation> AllocationCache::take_cached(const Request& request) {
  const std::shared_ptr<Context> context = table_.has_cached(request) ? contexts_.current() : nullptr;
  if (context == nullptr) return std::nullopt;
  std::optional<Allocation> allocation = table_.remove_zeroed(request, context->id());
  if (!allocation || !still_exists(*allocation)) return std::nullopt;
  // A stream capture that forbids an allocation also forbids this free of nothing.
  if (driver().free(0) == Result::Success) return allocation;
  table_.add_cached(std::move(*allocation), true);
  return std::nullopt;
}

std::optional<Allocation> AllocationCache::describe_new(const Request& request, bool may_cache,
                                                        const Memory& memory) {
  const PointerInfo info = pointer_info(memory.address);
  if (info.start != memory.address || (table_.is_dirty(info) && !interception::is_recording()))
    return std::nullopt;
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr) return std::nullopt;
  // An allocation at the start of its mapping has probably made the device fuller.
  if (info.start == info.mapping_start && table_.has_cached()) {
    limits_.measure_device(true);
    enforce_limits();
  }
  return Allocation{request, memory.pitch, info, context->id(), may_cache && limits_.has_been_freed(request)};
}

Result AllocationCache::free(Side side, Address address, Result (*original)(Address)) {
  // The entry leaves the table first, since the driver may give the address to another thread at once.
  std::optional<Allocation> allocation = table_.remove_live(side, address);
  if (!allocation || !still_exists(*allocation)) return original(hide_if_cached(address));
  const Result result = allocation->may_be_cached && try_to_cache(*allocation)
                            ? Result::Success
                            : note_drivers_free(std::move(*allocation), original(address));
  if (result == Result::Success && table_.has_cached()) enforce_limits();
  return result;
}

Result AllocationCache::free_on_stream(Address address, const std::function<Result(Address)>& original) {
  std::optional<Allocation> allocation = table_.remove_live(Side::Device, address);
  const Result result = original(hide_if_cached(address));
  return allocation ? note_drivers_free(std::move(*allocation), result) : result;
}

Result AllocationCache::note_drivers_free(Allocation allocation, Result result) {
  if (result == Result::Success) {
    limits_.note_free(allocation.request);
    give_to_driver(table_.make_dirty(allocation.info));
  } else {
    table_.add_live(std::move(allocation));
  }
  return result;
}

bool AllocationCache::try_to_cache(Allocation& allocation) {
  // Work in another context may be using the memory, and only the driver knows which of that work to wait
  // for.
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr || context->id() != allocation.context_id || contexts_.are_several()) return false;
  const PointerInfo& info = allocation.info;
  if (info.bytes != info.mapping_bytes && (table_.is_dirty(info) || table_.has_lasting_allocation(info)))
    return false;
  limits_.measure_device(false);
  if (info.bytes > limits_.max_bytes(allocation.request.side)) return false;
  if (context->zeroing_stream() == nullptr || !wait_and_zero_earlier(*context)) return false;
  allocation.recorded.reset();
  const bool is_zero = zero_unless_small(allocation, *context);
  table_.add_cached(std::move(allocation), is_zero);
  return true;
}

bool AllocationCache::wait_and_zero_earlier(Context& context) {
  const std::vector<Allocation> earlier = table_.begin_zeroing();
  const bool has_queued_all = std::ranges::all_of(
      earlier, [&](const Allocation& each) { return !still_exists(each) || queue_zeroing(each, context); });
  const Address byte = allocate_byte_for_wait(context);
  const bool has_waited = byte != 0 && context.wait_by_freeing(byte);
  table_.end_zeroing(earlier, has_queued_all && has_waited);
  return has_waited;
}

/// Allocating and freeing a byte takes 3 µs in a mapping that exists, and 60 µs otherwise. The cache
/// therefore keeps one such byte, unless the program's own allocations keep a dirty mapping alive.
Address AllocationCache::allocate_byte_for_wait(const Context& context) {
  constexpr Request never_requested = {Side::Device, 0};
  const Address byte = allocate_byte();
  if (byte == 0 || table_.has_cached(never_requested)) return byte;
  const PointerInfo info = pointer_info(byte);
  if (table_.is_dirty(info)) return byte;
  table_.add_cached({never_requested, 0, info, context.id(), false}, true);
  return allocate_byte();
}

void AllocationCache::enforce_limits() {
  for (const Side side : {Side::Device, Side::Host})
    give_to_driver(table_.remove_cached_beyond(side, limits_.max_bytes(side), CacheLimits::max_count));
}

void AllocationCache::trim() {
  for (const Side side : {Side::Device, Side::Host}) give_to_driver(table_.remove_cached_beyond(side, 0, 0));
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
