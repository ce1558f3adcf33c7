#include "comm/ucx_library.hpp"

#include <dlfcn.h>

#include <memory>

namespace twinmem::mpi::detail::ucx {
namespace {

struct CloseLibrary {
  void operator()(void* library) const { dlclose(library); }
};
using Library = std::unique_ptr<void, CloseLibrary>;

/// Returns a handle to UCX if it is already loaded. Open MPI loads UCX through a plug-in, which keeps its
/// symbols out of the global scope.
Library loaded_library() { return Library(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD)); }

template <class Function>
Function* find_symbol(const Library& library, const char* name) {
  return library ? reinterpret_cast<Function*>(dlsym(library.get(), name)) : nullptr;
}

}  // namespace

bool is_loaded() { return loaded_library() != nullptr; }

// MPI keeps its own UCX context private, so this function creates another context with the same settings.
bool takes_cuda_memory(const char* settings_prefix) {
  using Status = std::int8_t;
  constexpr Status ok = 0;
  const Library ucp = loaded_library();
  auto* const read_config = find_symbol<Status(const char*, const char*, void**)>(ucp, "ucp_config_read");
  auto* const release_config = find_symbol<void(void*)>(ucp, "ucp_config_release");
  auto* const init = find_symbol<Status(unsigned, unsigned, const Parameters*, const void*, void**)>(
      ucp, "ucp_init_version");
  auto* const query = find_symbol<Status(void*, Attributes*)>(ucp, "ucp_context_query");
  auto* const clean_up = find_symbol<void(void*)>(ucp, "ucp_cleanup");
  if (read_config == nullptr || release_config == nullptr || init == nullptr || query == nullptr ||
      clean_up == nullptr)
    return false;

  void* config = nullptr;
  if (read_config(settings_prefix, nullptr, &config) != ok) return false;
  const Parameters parameters;
  void* context = nullptr;
  const Status init_status = init(1, 0, &parameters, config, &context);
  release_config(config);
  if (init_status != ok) return false;
  Attributes attributes;
  const Status query_status = query(context, &attributes);
  clean_up(context);
  return query_status == ok && (attributes.memory_types & Attributes::cuda_memory) != 0;
}

}  // namespace twinmem::mpi::detail::ucx
