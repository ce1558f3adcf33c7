// Kokkos names a View only to its tools, so while diagnostics are on, this library offers itself as one.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <twinmem/export.hpp>

#include "services/loans.hpp"
#include "services/warnings.hpp"

namespace {

struct SpaceHandle {
  std::array<char, 64> name;
};

[[gnu::constructor]] void offer_as_tool() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  Dl_info self = {};
  if ((is_set("TWINMEM_REPORT") || is_set("TWINMEM_TRACE")) && !is_set("KOKKOS_PROFILE_LIBRARY") &&
      dladdr(reinterpret_cast<const void*>(&offer_as_tool), &self) != 0) {
    setenv("KOKKOS_TOOLS_LIBS", self.dli_fname, 0);  // a tool of the user's stays
  }
}

}  // namespace

extern "C" TWINMEM_EXPORT void kokkosp_allocate_data(SpaceHandle /*space*/, const char* label,
                                                     const void* memory, std::uint64_t /*bytes*/) {
  namespace services = twinmem::detail::services;
  services::or_warn("labelling a View", [&] { services::label_loan(memory, label); });
}
