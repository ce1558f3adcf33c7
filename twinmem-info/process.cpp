#include "process.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include <twinmem/twinmem.hpp>

#include "base/sizes.hpp"
#include "front/private_api.hpp"

namespace twinmem::info {
namespace {

std::string why_this_backend() {
  if (config().backend != BackendKind::Auto) return "TWINMEM_BACKEND asks for it";
  const std::string_view missing = detail::runtime().backend->traits().missing;
  return missing.empty() ? "there is a CUDA device" : fmt::format("there is no {}", missing);
}

Device describe_device() {
  const int index = current_device();
  const auto identity =
      std::bit_cast<std::array<std::uint8_t, 16>>(detail::runtime().backend->devices().identity(index));
  return {.index = index,
          .count = device_count(),
          .model = detail::runtime().backend->devices().model(index),
          .identity = detail::runtime().backend->traits().discrete
                          ? fmt::format("{:02x}", fmt::join(identity, ""))
                          : "",
          .bytes = detail::runtime().backend->devices().capacity(index)};
}

CopySpeed measure(const char* memory, AllocKind kind) {
  constexpr std::size_t bytes = 32 * detail::mib;
  constexpr int runs = 5;
  const OwnedStream stream;
  const auto wait = [&] { stream.wait(); };
  Array<std::uint32_t> values(bytes / sizeof(std::uint32_t), {.kind = kind, .label = "twinmem-info"});
  std::iota(values.begin(), values.end(), 0U);
  const double up = mean_seconds(runs, [&] { values.to_device(stream); }, wait);
  std::ranges::fill(values, 0U);
  const double down = mean_seconds(runs, [&] { values.to_host(stream); }, wait);
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    if (values[i] != i)
      throw Error(fmt::format("element {} of {} memory came back wrong from the device", i, memory));
  }
  return {memory, bytes / up, bytes / down};
}

}  // namespace

Build describe_build() {
  return {
      .version = fmt::format("{}.{}.{}", TWINMEM_VERSION_MAJOR, TWINMEM_VERSION_MINOR, TWINMEM_VERSION_PATCH),
      .compiler = TWINMEM_COMPILER,
      .parts = {TWINMEM_PARTS}};
}

Process start_process() {
  Process process;
  utsname machine = {};
  if (uname(&machine) == 0) process.host = machine.nodename;
  set_warning_handler([&](std::string_view line) { process.warnings.emplace_back(line); });
  run_and_keep_error(process.error, [] { initialize(); });
  set_warning_handler({});
  return process;
}

void describe(Process& process) {
  run_and_keep_error(process.error, [&] {
    process.backend = MemoryManager::instance().backend();
    process.why = why_this_backend();
    process.settings = detail::as_text(detail::runtime().config);
    process.copy_threads = detail::copy_threads(detail::runtime().config);
    process.host_bytes = detail::host_capacity();
    process.pinned_budget_bytes = config().pinned_budget.bytes_of(process.host_bytes);
    process.device = describe_device();
  });
}

void measure_copy_speeds(Process& process) {
  run_and_keep_error(process.error, [&] {
    if (!detail::runtime().backend->traits().discrete) return;
    process.links.push_back(measure("pageable", AllocKind::HostAligned));
    process.links.push_back(measure("pinned", AllocKind::HostPinned));
  });
}

}  // namespace twinmem::info
