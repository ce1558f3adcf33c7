#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <twinmem/interop.hpp>

#include "front/runtime.hpp"

namespace twinmem::detail {
namespace {

struct Step {
  std::size_t count;
  std::size_t stride;
};

/// The same bytes as steps that go forward, from the shortest stride to the longest, with those that continue
/// each other joined. The first is a run of single bytes.
std::vector<Step> plain_steps(const std::byte*& first, std::size_t element_bytes,
                              std::span<const Dimension> dimensions) {
  std::vector<Step> sorted;
  for (const Dimension& dimension : dimensions) {
    if (dimension.count == 1 || dimension.stride_bytes == 0) continue;
    const auto stride = static_cast<std::size_t>(std::abs(dimension.stride_bytes));
    if (dimension.stride_bytes < 0) first -= checked_product(dimension.count - 1, stride);
    sorted.push_back({dimension.count, stride});
  }
  std::ranges::sort(sorted, {}, &Step::stride);
  std::vector<Step> steps = {{element_bytes, 1}};
  for (const Step& step : sorted) {
    if (step.stride == checked_product(steps.back().count, steps.back().stride)) {
      steps.back().count = checked_product(steps.back().count, step.count);
    } else {
      steps.push_back(step);
    }
  }
  return steps;
}

/// How many leading steps are the axes of a box in a dense array.
std::size_t fit_box(std::span<const Step> steps, Box& box) {
  std::size_t axes = 1;
  for (; axes < std::min<std::size_t>(steps.size(), 3); ++axes) {
    const Step& inner = steps[axes - 1];
    if (steps[axes].stride % inner.stride != 0 || steps[axes].stride / inner.stride < inner.count) break;
    box.extents[axes - 1] = steps[axes].stride / inner.stride;
  }
  for (std::size_t axis = 0; axis < axes; ++axis) box.count[axis] = steps[axis].count;
  box.extents[axes - 1] = box.count[axes - 1];
  return axes;
}

template <class Visit>
void for_each_start(const std::byte* first, std::span<const Step> steps, const Visit& visit) {
  if (steps.empty()) return visit(first);
  for (std::size_t i = 0; i < steps.back().count; ++i) {
    for_each_start(first + (i * steps.back().stride), steps.first(steps.size() - 1), visit);
  }
}

}  // namespace

void sync_strided(Side to, const void* origin, std::size_t element_bytes,
                  std::span<const Dimension> dimensions, Stream stream, CallSite site) {
  if (element_bytes == 0 || std::ranges::find(dimensions, 0U, &Dimension::count) != dimensions.end()) return;
  const auto* first = static_cast<const std::byte*>(origin);
  const std::vector<Step> steps = plain_steps(first, element_bytes, dimensions);
  std::size_t reach = 1;
  for (const Step& step : steps) reach += std::min(checked_product(step.count - 1, step.stride), max_bytes);

  const AtSite at(runtime().diagnostics, site);
  Mirrors& mirrors = runtime().mirrors;
  if (steps.size() == 1) return mirrors.sync(to, first, reach, stream);
  mirrors.resolve(to == Side::Device ? "to_device" : "to_host", first,
                  reach);  // so that a refusal copies nothing
  Box box;
  const std::size_t axes = fit_box(steps, box);
  for_each_start(first, std::span(steps).subspan(axes),
                 [&](const std::byte* start) { mirrors.sync(to, start, 1, box, stream); });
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
  void* const ptr = runtime().blocks.allocate(bytes, 1, options, {});
  runtime().blocks.expose(ptr);
  return ptr;
}

}  // namespace twinmem::detail
