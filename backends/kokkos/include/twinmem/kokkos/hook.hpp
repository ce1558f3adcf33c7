#pragma once

#include <Kokkos_Core.hpp>

#include <cstdint>

#include <twinmem/error.hpp>
#include <twinmem/kokkos/bridge.hpp>

namespace twinmem::kokkos {

/// From now on, Views in Kokkos's own spaces are entered in the registry under their labels. A host View gets
/// a mirror when it is first synced. Call it after `Kokkos::initialize`; a loaded tool keeps its events.
/// Throws `Error` if it comes before that.
inline void install_hook() {
  namespace tools = Kokkos::Tools::Experimental;
  if (!Kokkos::is_initialized()) {
    throw Error("twinmem: install_hook comes after Kokkos::initialize, where a loaded tool would replace it");
  }
  if (!detail::claim_hook()) return;
  static const tools::EventSet earlier = tools::get_callbacks();
  tools::set_allocate_data_callback([](const Kokkos::Tools::SpaceHandle space, const char* label,
                                       const void* ptr, const std::uint64_t bytes) {
    detail::on_allocate(std::data(space.name), label, ptr, bytes);
    if (earlier.allocate_data != nullptr) earlier.allocate_data(space, label, ptr, bytes);
  });
  tools::set_deallocate_data_callback([](const Kokkos::Tools::SpaceHandle space, const char* label,
                                         const void* ptr, const std::uint64_t bytes) {
    if (earlier.deallocate_data != nullptr) earlier.deallocate_data(space, label, ptr, bytes);
    detail::on_deallocate(std::data(space.name), ptr);
  });
}

}  // namespace twinmem::kokkos
