#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <twinmem/interop.hpp>

#include "base/box_operations.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail {
namespace {

/// Describes the same bytes with axes that go forward, from the shortest stride to the longest. Both sides
/// have the same strides.
std::vector<StridedAxis> forward_axes(const std::byte*& first, std::size_t element_bytes,
                                      std::span<const Dimension> dimensions) {
  std::vector<StridedAxis> sorted;
  for (const Dimension& dimension : dimensions) {
    if (dimension.stride_bytes == 0) continue;
    const auto stride = static_cast<std::size_t>(std::abs(dimension.stride_bytes));
    if (dimension.stride_bytes < 0) first -= checked_product(dimension.count - 1, stride);
    sorted.push_back({dimension.count, stride, stride});
  }
  std::ranges::sort(sorted, {}, &StridedAxis::to);
  return joined_axes(element_bytes, sorted);
}

/// Fills `box` with the leading axes that form a box in a dense array, and returns their number.
std::size_t fit_box(std::span<const StridedAxis> strided, Box& box) {
  std::size_t axes = 1;
  for (; axes < std::min<std::size_t>(strided.size(), 3); ++axes) {
    const StridedAxis& inner = strided[axes - 1];
    if (strided[axes].to % inner.to != 0 || strided[axes].to / inner.to < inner.count) break;
    box.extents[axes - 1] = strided[axes].to / inner.to;
  }
  for (std::size_t axis = 0; axis < axes; ++axis) box.count[axis] = strided[axis].count;
  box.extents[axes - 1] = box.count[axes - 1];
  return axes;
}

template <class Visit>
void for_each_start(const std::byte* first, std::span<const StridedAxis> strided, const Visit& visit) {
  if (strided.empty()) return visit(first);
  for (std::size_t i = 0; i < strided.back().count; ++i) {
    for_each_start(first + (i * strided.back().to), strided.first(strided.size() - 1), visit);
  }
}

}  // namespace

void sync_strided(Side to, const void* origin, std::size_t element_bytes,
                  std::span<const Dimension> dimensions, Stream stream, CallSite site) {
  if (element_bytes == 0 || std::ranges::find(dimensions, 0U, &Dimension::count) != dimensions.end()) return;
  const auto* first = static_cast<const std::byte*>(origin);
  const std::vector<StridedAxis> strided = forward_axes(first, element_bytes, dimensions);
  std::size_t reach = 1;
  for (const StridedAxis& axis : strided)
    reach += std::min(checked_product(axis.count - 1, axis.to), max_bytes);

  const CallSiteScope call_site(runtime().diagnostics, site);
  if (strided.size() == 1) return runtime().syncs.sync(to, first, reach, stream);
  runtime().lookup.mirrored_range(to == Side::Device ? "to_device" : "to_host", first,
                                  reach);  // so that a refusal copies nothing
  Box box;
  const std::size_t axes = fit_box(strided, box);
  for_each_start(first, std::span(strided).subspan(axes),
                 [&](const std::byte* start) { runtime().syncs.sync(to, start, 1, box, stream); });
}

void require_backend_for(std::string_view library, std::optional<int> cuda_device) {
  const BackendTraits& traits = runtime().backend->traits();
  if (cuda_device && traits.platform != Platform::Cuda) {
    throw Error(
        fmt::format("twinmem: {0} runs its kernels on CUDA, but twinmem's backend is {1}; set "
                    "TWINMEM_BACKEND=cuda, or use a host-only {0}",
                    library, traits.name));
  }
  if (!cuda_device && traits.platform != Platform::Host) {
    throw Error(
        fmt::format("twinmem: {0} runs its kernels on the host, where they cannot reach the {1} backend's "
                    "device memory; set TWINMEM_BACKEND=cpu, or use {0} with CUDA",
                    library, traits.name));
  }
  if (const int current = runtime().streams.current_device(); cuda_device && *cuda_device != current) {
    throw Error(
        fmt::format("twinmem: {0} is on device {1}, but twinmem's current device is {2}; give {0} the "
                    "device that twinmem selected, or call twinmem::set_device({1})",
                    library, *cuda_device, current));
  }
}

void* allocate_for(std::string_view library, bool on_cuda, std::size_t bytes, AllocOptions options) {
  require_backend_for(library, on_cuda ? std::optional(runtime().streams.current_device()) : std::nullopt);
  options.kind = AllocKind::Device;
  void* const ptr = runtime().allocate(bytes, 1, options, {});
  runtime().blocks.observers().expose_to_host(ptr);
  return ptr;
}

}  // namespace twinmem::detail
