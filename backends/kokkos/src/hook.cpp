// Adds the allocations that Kokkos Tools reports to the registry, for `install_hook`.
#include <atomic>

#include <twinmem/kokkos/library_calls.hpp>

#include "base/warnings.hpp"
#include "front/private_api.hpp"

namespace twinmem::kokkos::detail {
namespace {

using twinmem::detail::runtime;

/// This is the size of Kokkos's `SharedAllocationHeader`.
constexpr std::uint8_t view_header_bytes = 128;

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
  runtime();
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
  twinmem::detail::or_warn("a View was not entered in the registry", [&] {
    // NOLINTNEXTLINE(*-const-cast)
    runtime().adopter.adopt_from_other_allocator(const_cast<void*>(ptr), bytes, view_header_bytes, *kind,
                                                 label);
  });
}

void on_deallocate(std::string_view space, const void* ptr) noexcept {
  if (kind_in(space)) runtime().adopter.release_from_other_allocator(ptr);
}

}  // namespace twinmem::kokkos::detail
