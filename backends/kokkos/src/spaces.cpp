// Implements the allocation and the lookups behind twinmem's Kokkos spaces and `DualView`.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include <twinmem/interop.hpp>
#include <twinmem/kokkos/library_calls.hpp>
#include <twinmem/twinmem.hpp>

#include "front/private_api.hpp"

namespace twinmem::kokkos::detail {
namespace {

using twinmem::detail::runtime;

/// Throws `Error` if Kokkos and twinmem use different backends or devices. Kokkos changes the current device
/// as it works, so the comparison is meaningful only at the first use.
void check_backend_once(const KernelDevices& devices) {
  static std::atomic<bool> checked = false;
  if (checked.load(std::memory_order_relaxed)) return;
  twinmem::detail::require_backend_for("Kokkos", devices.of_default_instance);
  checked = true;
}

std::optional<AllocKind> kind_of(Memory memory) {
  if (memory == Memory::Device) return AllocKind::Device;
  if (memory == Memory::Pinned) return AllocKind::Mapped;
  if (memory == Memory::Unified) return AllocKind::Unified;
  if (memory == Memory::OneArrayDualView && runtime().backend->traits().discrete) return AllocKind::Unified;
  return std::nullopt;
}

constinit std::atomic<bool> side_chosen_by_space = false;

struct Records {
  std::mutex mutex;
  std::unordered_map<const void*, void*> by_data;
};

Records& records() {
  static auto* const instance = new Records;
  return *instance;
}

}  // namespace

void* allocate(Memory memory, std::size_t bytes, std::string_view label, const KernelDevices& devices) {
  // Host kernels can use pinned memory on any backend.
  if (memory != Memory::Pinned || devices.of_default_instance) check_backend_once(devices);
  runtime().pools.expect_releases_with_no_stream();
  bytes = std::max<std::size_t>(bytes, 1);
  MemoryManager& manager = MemoryManager::instance();
  void* const ptr = manager.allocate<std::byte>(
      bytes, {.kind = kind_of(memory), .label = label, .device = devices.of_instance}, {});
  runtime().blocks.observers().expose_to_host(ptr);
  if (memory != Memory::Mirrored) return ptr;
  try {
    runtime().accesses.start_on_device(ptr);
  } catch (...) {
    manager.release(ptr);
    throw;
  }
  return manager.device_ptr(ptr);
}

void* address_on_side(Side side, const void* ptr, std::size_t bytes) {
  const std::string_view operation = side == Side::Host ? "host_view" : "device_view";
  const auto block = runtime().lookup.operand(operation, ptr, bytes).block;
  if (void* const address = twinmem::detail::side_ptr(ptr, side)) return address;
  if (!block) {
    throw InvalidPointer(
        fmt::format("twinmem: {} of {}: no live block is there; use one of twinmem's spaces, or "
                    "call install_hook before the View is made",
                    operation, ptr));
  }
  throw InvalidPointer(fmt::format("twinmem: {}: {} has no {}", operation,
                                   runtime().blocks.queries().describe(block),
                                   block.one_sided() ? "such side" : "fixed mirror; use on_device"));
}

void prepare_for_kernels(const void* ptr, const KernelDevices& devices) {
  check_backend_once(devices);
  runtime().blocks.observers().expose_to_host(ptr);
  const auto block = runtime().registry.find(ptr);
  const int device = block.placement.device_id;
  if (block && !block.one_address() && devices.of_instance && device != devices.of_instance) {
    throw Error(fmt::format("twinmem: {} is on device {}, but the Kokkos instance is on device {}",
                            runtime().blocks.queries().describe(block), device, *devices.of_instance));
  }
}

constinit std::atomic<bool> check_mode_is_off = false;

bool is_checked(DualViewEvent event, const void* host) noexcept {
  const twinmem::detail::Runtime* const started = twinmem::detail::running();
  if (started == nullptr) return false;
  if (!started->config.check) check_mode_is_off = true;
  twinmem::detail::BlockChecks* const checks = started->blocks.observers().checks_at(host);
  const auto syncs = checks != nullptr ? checks->syncs() : nullptr;
  const bool skipped =
      event == DualViewEvent::SyncToHostSkipped || event == DualViewEvent::SyncToDeviceSkipped;
  return syncs && (!skipped || syncs->has_time_for_skipped_sync());
}

void tell_check_mode(DualViewEvent event, const void* host, std::size_t bytes, CallSite site) {
  twinmem::detail::protect_checked_blocks();
  const auto checked = runtime().blocks.observers().checks_at(host)->syncs();
  if (!checked || bytes == 0) return;
  const std::size_t offset = runtime().registry.find(host).offset_of(host);
  const twinmem::detail::Range range = {offset, offset + bytes};
  checked->set_style(twinmem::detail::SyncStyle::DualView);
  if (event == DualViewEvent::Initialised) {
    checked->forget(range);
  } else if (event == DualViewEvent::MarksCleared) {
    checked->allow_loss(range);
  } else if (event != DualViewEvent::Marked) {
    checked->check_skipped_sync(event == DualViewEvent::SyncToHostSkipped ? Side::Host : Side::Device, range,
                                site);
  }
}

bool note_side_chosen_by_space() noexcept {
  side_chosen_by_space = true;
  return true;
}

bool side_is_chosen_by_space() noexcept { return side_chosen_by_space; }

void register_record(const void* data, void* record) {
  const std::scoped_lock lock(records().mutex);
  records().by_data[data] = record;
}

void* find_record(const void* data) {
  const std::scoped_lock lock(records().mutex);
  const auto found = records().by_data.find(data);
  if (found != records().by_data.end()) return found->second;
  throw InvalidPointer(
      fmt::format("twinmem: {} is not live memory from kokkos_malloc in one of twinmem's spaces", data));
}

void unregister_record(const void* data) noexcept {
  const std::scoped_lock lock(records().mutex);
  records().by_data.erase(data);
}

}  // namespace twinmem::kokkos::detail
