// Adds the allocations that Kokkos Tools reports to the registry, for `install_hook`.
#include <atomic>

#include <twinmem/kokkos/library_calls.hpp>

#include "services/blocks.hpp"
#include "services/device.hpp"
#include "services/warnings.hpp"

namespace twinmem::kokkos::detail {
namespace {

namespace services = twinmem::detail::services;

/// Returns the kind of the memory in the Kokkos space named `space`. Returns nothing for an unknown space,
/// and for twinmem's own spaces, whose blocks are already in the registry.
std::optional<AllocKind> kind_in(std::string_view space) {
  if (space == "Host" || space == "CudaHostPinned") return AllocKind::HostAligned;
  if (space == "Cuda") return AllocKind::Device;
  if (space == "CudaUVM") return AllocKind::Unified;
  return std::nullopt;
}

}  // namespace

bool claim_hook_installation() {
  // Starting twinmem here throws a bad setting once, instead of warning of it at every View.
  services::settings();
  static std::atomic<bool> claimed = false;
  return !claimed.exchange(true);
}

// Kokkos reports a View by its header's address and its data's size, raw memory by its own address and size,
// and an empty View by its header's size. The callback cannot tell these apart, so the block's last 128 bytes
// may or may not belong to it.
void on_allocate(std::string_view space, std::string_view label, const void* ptr,
                 std::size_t bytes) noexcept {
  const std::optional<AllocKind> kind = kind_in(space);
  // Kokkos keeps its own scratch memory until it is finalised, so that memory would be reported as leaks.
  if (!kind || ptr == nullptr || label.starts_with("Kokkos::")) return;
  services::or_warn("a View was not entered in the registry", [&] {
    services::notice_block(const_cast<void*>(ptr), bytes, *kind, label);  // NOLINT(*-const-cast)
  });
}

void on_deallocate(std::string_view space, const void* ptr) noexcept {
  if (kind_in(space)) services::forget_block(ptr);
}

}  // namespace twinmem::kokkos::detail
