// Declares `install_hook`, which makes Views of Kokkos's own spaces known to twinmem.
#pragma once

#include <Kokkos_Core.hpp>

#include <cstdint>

#include <twinmem/error.hpp>
#include <twinmem/kokkos/library_calls.hpp>

namespace twinmem::kokkos {

/// Adds every later View of Kokkos's own spaces to the registry, under its label. Those Views are not pooled,
/// and a host View gets a mirror when it is first used on the device. A Kokkos tool that is loaded still
/// receives its events. Calling the function again does nothing. Throws `Error` if `Kokkos::initialize` has
/// not been called.
inline void install_hook() {
  namespace tools = Kokkos::Tools::Experimental;
  if (!Kokkos::is_initialized()) {
    throw Error("twinmem: install_hook comes after Kokkos::initialize, where a loaded tool would replace it");
  }
  if (!detail::claim_hook_installation()) return;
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
