// Gives intercepted allocations the labels of their Kokkos Views. Kokkos tells labels only to its tools, so
// this library registers itself as a tool while the report or the timeline is on.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <twinmem/export.hpp>

#include "base/warnings.hpp"
#include "front/intercepted_memory.hpp"

namespace {

struct SpaceHandle {
  std::array<char, 64> name;
};

[[gnu::constructor]] void register_as_kokkos_tool() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  Dl_info self = {};
  if ((is_set("TWINMEM_REPORT") || is_set("TWINMEM_TRACE")) && !is_set("KOKKOS_PROFILE_LIBRARY") &&
      dladdr(reinterpret_cast<const void*>(&register_as_kokkos_tool), &self) != 0) {
    // The last argument keeps a tool that the user has named.
    setenv("KOKKOS_TOOLS_LIBS", self.dli_fname, 0);
  }
}

}  // namespace

extern "C" TWINMEM_EXPORT void kokkosp_allocate_data(SpaceHandle /*space*/, const char* label,
                                                     const void* memory, std::uint64_t /*bytes*/) {
  namespace intercepted = twinmem::detail::intercepted;
  twinmem::detail::or_warn("labelling a View", [&] { intercepted::set_label(memory, label); });
}
