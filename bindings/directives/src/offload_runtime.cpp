#include "offload_runtime.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <string>

#include <twinmem/directives.hpp>
#include <twinmem/memory_manager.hpp>

#include "front/private_api.hpp"

namespace twinmem {
namespace detail {
namespace {

/// Tests an address by writing its byte to a pipe. A GPU's address then makes `write` fail, instead of
/// causing a segmentation fault.
bool host_can_read(const void* byte) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) throw Error("twinmem: make_present: the process has no file descriptors left");
  const bool readable = write(ends[1], byte, 1) == 1;
  for (const int end : ends) close(end);
  return readable;
}

std::byte* last_byte(void* first, std::size_t bytes) { return static_cast<std::byte*>(first) + bytes - 1; }

/// Wraps `work` so that it does nothing once the process is exiting. A runtime may shut down before the
/// program's last static objects are destroyed, and its mappings do not matter after that.
std::function<void()> skip_after_exit(std::function<void()> work) {
  static constinit std::atomic<bool> exiting = false;
  [[maybe_unused]] static const int registered = std::atexit([] { exiting = true; });
  return [work = std::move(work)] {
    if (!exiting) work();
  };
}

}  // namespace

void OffloadRuntime::throw_missing_function(std::string_view function) const {
  throw Error(
      fmt::format("twinmem: this program has no {0} runtime with {1}; compile and link it for {0} offload",
                  name_, function));
}

/// The runtimes number devices in their own ways, so this allocates one byte and asks twinmem where it lies.
OffloadRuntime::DeviceMemory OffloadRuntime::probe_device_memory(int device) const {
  if (const auto known = probed_devices_.find(device); known != probed_devices_.end()) return known->second;
  const auto free_sample = [this](void* ptr) { free(ptr); };
  const std::unique_ptr<void, decltype(free_sample)> sample(allocate(1), free_sample);
  if (!sample) throw OutOfMemory(fmt::format("twinmem: make_present: {}'s device {} is full", name_, device));
  const Operand found = runtime().lookup.operand("make_present", sample.get(), 1);
  const DeviceMemory memory = found.side == Side::Device ? DeviceMemory{found.device, false}
                                                         : DeviceMemory{{}, host_can_read(sample.get())};
  return probed_devices_[device] = memory;
}

/// Neither runtime says whether a range overlaps a mapping, so this tests both ends and 64 evenly spaced
/// bytes.
bool OffloadRuntime::is_any_mapped(void* host, std::size_t bytes) const {
  constexpr std::size_t samples = 64;
  for (std::size_t offset = 0; offset < bytes; offset += (bytes / samples) + 1) {
    if (is_mapped(static_cast<std::byte*>(host) + offset)) return true;
  }
  return is_mapped(last_byte(host, bytes));
}

void* OffloadRuntime::mirror_of(void* host, std::size_t bytes) const {
  if (!current_device()) return nullptr;
  std::byte* const last = last_byte(host, bytes);
  if (!is_any_mapped(host, bytes)) return nullptr;
  void* const mirror = is_mapped(host) && is_mapped(last) ? mapped_address(host) : nullptr;
  if (mirror == nullptr || mapped_address(last) != last_byte(mirror, bytes))
    throw Error(
        fmt::format("twinmem: adopt at {}: {} has mapped a part of it, but not all as one", host, name_));
  return mirror;
}

std::function<void()> OffloadRuntime::map(const Block& block) const {
  const auto fail = [&](std::string_view reason) {
    throw Error(fmt::format("twinmem: {} cannot be present for {}: {}",
                            runtime().blocks.queries().describe(runtime().registry.find(block.host)), name_,
                            reason));
  };
  const std::string_view backend = MemoryManager::instance().backend();
  const std::scoped_lock lock(mutex_);
  const std::optional<int> device = current_device();
  if (!device) {
    if (block.host == block.device) return {};
    fail(
        fmt::format("its regions run on the host, and the mirror is on {}; compile for offload, or set "
                    "TWINMEM_BACKEND=cpu",
                    backend));
  }
  const DeviceMemory memory = probe_device_memory(*device);
  if (!memory.device && (backend == "cuda" || !memory.host_readable))
    fail(fmt::format("its regions run on a device that the {} backend does not have", backend));
  if (memory.device && *memory.device != block.device_id && block.host != block.device) {
    fail(fmt::format(
        "its regions run on device {}, and the mirror is on device {}; select the same one in both",
        *memory.device, block.device_id));
  }
  if (is_any_mapped(block.host, block.bytes)) {
    if (is_mapped(block.host) && is_mapped(last_byte(block.host, block.bytes)) && maps_to_mirror(block))
      return {};
    fail("a directive has mapped it to other memory; end that first, or adopt the array with this option");
  }
  std::function<void()> undo = associate(block);
  if (!undo) fail("the runtime would not map it");
  if (backend != "cuda") runtime().blocks.observers().expose_to_host(block.host);
  if (BlockChecks* const checks = runtime().blocks.observers().checks_at(block.host)) {
    if (const auto syncs = checks->syncs()) syncs->set_style(SyncStyle::Directives);
  }
  return skip_after_exit(std::move(undo));
}

}  // namespace detail

void make_present(const void* ptr, const Directives* directives) {
  if (directives == nullptr) throw Error("twinmem: make_present needs OpenACC or OpenMP");
  if (ptr != nullptr) detail::runtime().present_blocks.make_present(ptr, *directives);
}

}  // namespace twinmem
