#include "cuda/handlers/observed_copy.hpp"

namespace twinmem::interpose::cuda {
namespace {

bool holds(const PointerInfo& allocation, Address first, std::size_t bytes) {
  return first >= allocation.start && first - allocation.start <= allocation.bytes &&
         bytes <= allocation.bytes - (first - allocation.start);
}

/// Managed memory counts as device memory, unless the call says that it is on the host.
std::optional<CopyDirection> direction_of(const CopyCall& call, const PointerInfo& to,
                                          const PointerInfo& from) {
  const bool to_device = to.is_known && !to.is_pinned;
  const bool from_device = from.is_known && !from.is_pinned;
  const auto provided = [](bool is_right, CopyDirection direction) {
    return is_right ? std::optional(direction) : std::nullopt;
  };
  if (call.direction == Direction::ToDevice) return provided(to_device, CopyDirection::ToDevice);
  if (call.direction == Direction::ToHost) return provided(from_device, CopyDirection::ToHost);
  if (to_device) return from_device ? CopyDirection::OnDevice : CopyDirection::ToDevice;
  return from_device ? CopyDirection::ToHost : CopyDirection::OnHost;
}

/// Returns true if the driver waits for the stream before such a copy, so that waiting first changes nothing.
/// It returns from a smaller upload of pageable memory once it has put the bytes in a buffer of its own.
bool waits_for_stream(const CopyCall& call, CopyDirection direction, bool pageable) {
  if (direction == CopyDirection::ToDevice && pageable)
    return call.bytes >= detail::mib || (call.is_blocking && call.bytes > 64 * detail::kib);
  return direction != CopyDirection::OnDevice && (call.is_blocking || pageable);
}

}  // namespace

Result observe_copy(const CopyCall& call, Contexts& contexts, AllocationCache& allocations,
                    const std::function<Result()>& submit) {
  const std::shared_ptr<Context> context = contexts.current();
  if (context == nullptr || call.bytes == 0 || call.to == 0 || call.from == 0 ||
      is_being_captured(call.stream))
    return submit();
  const PointerInfo to = pointer_info(call.to);
  const PointerInfo from = pointer_info(call.from);
  const std::optional<CopyDirection> direction = direction_of(call, to, from);
  if (!direction) return submit();
  const bool is_upload = direction == CopyDirection::ToDevice;
  const bool is_download = direction == CopyDirection::ToHost;
  const bool pageable = (is_upload && !from.is_known) || (is_download && !to.is_known);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const detail::Copy copy = {reinterpret_cast<void*>(call.to), reinterpret_cast<const void*>(call.from),
                             call.bytes};
  const detail::interception::ProgramCopy described = {
      .copy = copy,
      .label = allocations.label_at(is_download ? call.from : call.to),
      .direction = *direction,
      .pageable = pageable,
      .stream = call.stream,
      .waits_for_stream = waits_for_stream(call, *direction, pageable),
      .can_be_compared = is_upload && to.is_plain_device_memory && holds(to, call.to, call.bytes) &&
                         (pageable || (from.is_pinned && holds(from, call.from, call.bytes)))};
  Result result = Result::Success;
  detail::interception::observe_copy(described, context->measured_device(),
                                     [&] { return (result = submit()) == Result::Success; });
  return result;
}

}  // namespace twinmem::interpose::cuda
