#include "cuda/handlers/pageable_copier.hpp"

#include <vector>

#include "base/settings.hpp"

namespace twinmem::interpose::cuda {
namespace {

/// Pinning the threads' buffers takes as long as the driver takes to copy this many bytes, so a program that
/// copies less is left to the driver.
constexpr std::size_t min_total_bytes_for_threads = 256 * detail::mib;

bool is_pageable(Address first, std::size_t bytes) {
  return first != 0 && !pointer_info(first).is_known && !pointer_info(first + bytes - 1).is_known;
}

bool is_inside_allocation_on(int device, Address first, std::size_t bytes) {
  const PointerInfo info = pointer_info(first);
  return info.is_plain_device_memory && info.device == device && bytes <= info.bytes - (first - info.start);
}

/// Returns the side that the call copies to, if it is a valid copy between pageable memory and the device.
std::optional<Side> destination_of_pageable_copy(const CopyCall& call, int device) {
  if (call.direction != Direction::ToHost && is_inside_allocation_on(device, call.to, call.bytes) &&
      is_pageable(call.from, call.bytes))
    return Side::Device;
  if (call.direction != Direction::ToDevice && is_inside_allocation_on(device, call.from, call.bytes) &&
      is_pageable(call.to, call.bytes))
    return Side::Host;
  return std::nullopt;
}

/// Such a device copies pageable memory in place, which no staging beats.
bool uses_host_page_tables(int device) {
  constexpr int attribute = 100;  // This is CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES.
  int value = 0;
  return driver().device_attribute(&value, attribute, device) != Result::Success || value != 0;
}

void queue_copies(std::span<const detail::Copy> copies, NativeStream stream) {
  for (const detail::Copy& copy : copies)
    throw_if_failed(driver().copy(copy.to, copy.from, copy.bytes, stream));
}

}  // namespace

Result PageableCopier::copy(const CopyCall& call, bool may_serve) {
  int device = 0;
  const std::optional<Side> to = driver().current_device(&device) == Result::Success
                                     ? destination_of_pageable_copy(call, device)
                                     : std::nullopt;
  if (!to || is_being_captured(call.stream)) return call.original(call.bytes);
  const int max_threads = detail::copy_threads(detail::interception::settings());
  may_serve = may_serve && max_threads > 1 && (bytes_seen_ += call.bytes) >= min_total_bytes_for_threads &&
              !uses_host_page_tables(device);
  if (!may_serve && !detail::interception::is_observed()) return call.original(call.bytes);

  // The driver copies the first byte. It thereby checks the call, and applies the default stream's ordering.
  if (const Result result = call.original(1); result != Result::Success) return result;
  {
    const RelaxedCaptureMode relaxed;
    if (const Result result = driver().synchronize_stream(call.stream); result != Result::Success)
      return result;
  }
  detail::interception::ObservedCall observed(to == Side::Device ? "to_device" : "to_host", call.bytes);
  const bool served = may_serve && copy_with_threads(*to, call, max_threads);
  const Result result = served ? Result::Success : call.original(call.bytes);
  if (result == Result::Success) observed.count(detail::InterceptedWork::PageableCopy, served);
  return result;
}

bool PageableCopier::copy_with_threads(Side to, const CopyCall& call, int max_threads) {
  const std::shared_ptr<Context> context = contexts_.current();
  if (context == nullptr) return false;
  const RelaxedCaptureMode relaxed;
  StagingBufferPool::List buffers =
      context->staging_buffers().take(detail::threads_for_transfer(call.bytes, max_threads));
  std::vector<detail::StagingBuffers*> threads;
  for (const auto& each : buffers) threads.push_back(each.get());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const detail::Copy whole = {reinterpret_cast<void*>(call.to), reinterpret_cast<const void*>(call.from),
                              call.bytes};
  bool has_copied = !threads.empty();
  try {
    if (has_copied)
      detail::transfer_chunks(to, detail::chunks_of(to, {&whole, 1}, max_threads, queue_copies), threads);
  } catch (const std::exception&) {
    // The driver repeats the copy, and so reports the failure in its own way.
    for (const detail::StagingBuffers* const thread : threads) driver().synchronize_stream(thread->stream());
    has_copied = false;
  }
  context->staging_buffers().give_back(std::move(buffers));
  return has_copied;
}

}  // namespace twinmem::interpose::cuda
