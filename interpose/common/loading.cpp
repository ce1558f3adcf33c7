#include "common/loading.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace twinmem::interpose {
namespace {

Dl_info object_at(const void* address) noexcept {
  Dl_info object = {};
  dladdr(address, &object);
  return object;
}

const void* own_address() noexcept { return reinterpret_cast<const void*>(&object_at); }

}  // namespace

PathInOwnFolder::PathInOwnFolder(const char* file) noexcept {
  const char* const own = library_of(own_address());
  const char* const last_slash = std::strrchr(own, '/');
  const int folder_length = last_slash == nullptr ? 0 : static_cast<int>(last_slash + 1 - own);
  static_cast<void>(std::snprintf(path_, sizeof path_, "%.*s%s", folder_length, own, file));
}

void* load_twinmem_library(const char* soname, int binding) noexcept {
  if (void* const loaded = dlopen(soname, binding | RTLD_NOLOAD)) return loaded;
  return dlopen(PathInOwnFolder(soname).c_str(), binding);
}

bool is_in_own_library(const void* address) noexcept {
  return object_at(address).dli_fbase == object_at(own_address()).dli_fbase;
}

const char* library_of(const void* address) noexcept {
  const char* const path = object_at(address).dli_fname;
  return path != nullptr ? path : "unknown";
}

void print_warning(const char* format, ...) noexcept {  // NOLINT(modernize-avoid-variadic-functions)
  // One write keeps the line whole among those of other ranks.
  std::array<char, 2048> line = {};
  va_list arguments;
  va_start(arguments, format);
  static_cast<void>(std::vsnprintf(line.data(), line.size(), format, arguments));
  va_end(arguments);
  static_cast<void>(std::fprintf(stderr, "twinmem: %s\n", line.data()));
}

}  // namespace twinmem::interpose
