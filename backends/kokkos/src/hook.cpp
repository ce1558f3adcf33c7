#include <atomic>

#include <twinmem/kokkos/bridge.hpp>

#include "services/blocks.hpp"
#include "services/device.hpp"
#include "services/warnings.hpp"

namespace twinmem::kokkos::detail {
namespace {

namespace services = twinmem::detail::services;

/// None for twinmem's own spaces, which are in the registry already, and for spaces that it does not know.
std::optional<AllocKind> kind_in(std::string_view space) {
  if (space == "Host" || space == "CudaHostPinned") return AllocKind::HostAligned;
  if (space == "Cuda") return AllocKind::Device;
  if (space == "CudaUVM") return AllocKind::Unified;
  return std::nullopt;
}

}  // namespace

bool claim_hook() {
  services::settings();  // a bad setting is thrown here, and not warned of at every View
  static std::atomic<bool> claimed = false;
  return !claimed.exchange(true);
}

// A View is reported by its header's address and its data's size, raw memory by its own address and size, and
// an empty View by its header's size. Nothing says which of them this is, hence the block's loose tail.
void on_allocate(std::string_view space, std::string_view label, const void* ptr,
                 std::size_t bytes) noexcept {
  const std::optional<AllocKind> kind = kind_in(space);
  // Kokkos keeps its own scratch memory until it ends, which would pass for leaks.
  if (!kind || ptr == nullptr || label.starts_with("Kokkos::")) return;
  services::or_warn("a View was not entered in the registry", [&] {
    services::notice_block(const_cast<void*>(ptr), bytes, *kind, label);  // NOLINT(*-const-cast)
  });
}

void on_deallocate(std::string_view space, const void* ptr) noexcept {
  if (kind_in(space)) services::forget_block(ptr);
}

}  // namespace twinmem::kokkos::detail
