// This library is preloaded into an example, and stands in front of twinmem's syncs. It prints each sync with
// its array, and leaves out the one that TEST_DELETE_SYNC names. That deletes a sync without a new build.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include <twinmem/twinmem.h>
#include <twinmem/interop.hpp>
#include <twinmem/twinmem.hpp>

#include "base/program_lines.hpp"
#include "base/sizes.hpp"

namespace twinmem {
namespace {

/// Returns twinmem's own function of the same name as the caller.
[[gnu::noinline]] void* original() {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  return dlsym(RTLD_NEXT, caller.dli_sname);
}

/// A member function takes its object as its first argument, and a reference as a pointer.
template <class Result = void, class... Arguments>
Result call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

/// Returns false if the sync is the deleted one. Each region of a batch counts as a sync.
bool is_kept(std::string_view function, CallSite site, const void* ptr, std::size_t region = 0) {
  const std::optional<Block> block = MemoryManager::instance().find(ptr);
  if (!block) return true;
  if (site.file == nullptr) site = detail::program_line();
  const std::string name = fmt::format("{}:{}:{}:{}", site.file, site.line, function, region);
  const std::string label = MemoryManager::instance().label(ptr);
  const std::string array =
      label.empty() ? "an unlabelled block (" + detail::format_bytes(block->bytes) : "'" + label + "'";
  static std::set<std::string> printed;
  if (const auto [line, is_new] = printed.insert(fmt::format("sync {} of {}\n", name, array)); is_new)
    fmt::print(stderr, "{}", *line);
  const char* const deleted = std::getenv("TEST_DELETE_SYNC");
  return deleted == nullptr || deleted != name;
}

std::vector<Region> kept_regions(std::string_view function, CallSite site, std::span<const Region> regions) {
  std::vector<Region> kept;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    if (is_kept(function, site, regions[i].data, i)) kept.push_back(regions[i]);
  }
  return kept;
}

}  // namespace

void MemoryManager::to_device(const void* host, std::size_t bytes, Stream stream, CallSite site) {
  if (is_kept("to_device", site, host)) call(original(), this, host, bytes, stream, site);
}

void MemoryManager::to_device(std::span<const Region> regions, Stream stream, CallSite site) {
  const std::vector<Region> kept = kept_regions("to_device", site, regions);
  call(original(), this, std::span(kept), stream, site);
}

void MemoryManager::to_device(const void* host, std::size_t element_bytes, const Box& box, Stream stream,
                              CallSite site) {
  if (is_kept("to_device", site, host)) call(original(), this, host, element_bytes, &box, stream, site);
}

void MemoryManager::to_host(const void* host, std::size_t bytes, Stream stream, CallSite site) {
  if (is_kept("to_host", site, host)) call(original(), this, host, bytes, stream, site);
}

void MemoryManager::to_host(std::span<const Region> regions, Stream stream, CallSite site) {
  const std::vector<Region> kept = kept_regions("to_host", site, regions);
  call(original(), this, std::span(kept), stream, site);
}

void MemoryManager::to_host(const void* host, std::size_t element_bytes, const Box& box, Stream stream,
                            CallSite site) {
  if (is_kept("to_host", site, host)) call(original(), this, host, element_bytes, &box, stream, site);
}

void MemoryManager::prefetch(const void* ptr, std::size_t bytes, Side to, Stream stream, CallSite site) {
  if (is_kept("prefetch", site, ptr)) call(original(), this, ptr, bytes, to, stream, site);
}

void detail::sync_strided(Side to, const void* origin, std::size_t element_bytes,
                          std::span<const Dimension> dimensions, Stream stream, CallSite site) {
  if (is_kept(to == Side::Host ? "to_host" : "to_device", site, origin))
    call(original(), to, origin, element_bytes, dimensions, stream, site);
}

void detail::sync_pitched(Side to, const Pitched<const std::byte>& array, std::size_t element_bytes,
                          const Axes<0>& first, const Axes<1>& count, Stream stream, CallSite site) {
  if (is_kept(to == Side::Host ? "to_host" : "to_device", site, array.data))
    call(original(), to, &array, element_bytes, &first, &count, stream, site);
}

void* detail::access_host(const void* ptr, std::size_t bytes, Access access, CallSite site) {
  return is_kept("on_host", site, ptr) ? call<void*>(original(), ptr, bytes, access, site)
                                       : MemoryManager::instance().host_ptr(ptr);
}

// A mirror that can be evicted has no address but the one from this call, which therefore cannot be deleted.
detail::AccessGuard detail::access_device(const void* ptr, std::size_t bytes, Access access, Stream stream,
                                          CallSite site) {
  void* const mirror = MemoryManager::instance().device_ptr(ptr);
  if (!is_kept("on_device", site, ptr) && mirror != nullptr) return AccessGuard(mirror);
  return call<AccessGuard>(original(), ptr, bytes, access, stream, site);
}

}  // namespace twinmem

// The C functions reach the C++ ones inside the library, where no other library can stand in front of them.

twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream) {
  if (!twinmem::is_kept("to_device", {}, host)) return TWINMEM_SUCCESS;
  return twinmem::call<twinmem_status>(twinmem::original(), host, bytes, stream);
}

twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream) {
  if (!twinmem::is_kept("to_host", {}, host)) return TWINMEM_SUCCESS;
  return twinmem::call<twinmem_status>(twinmem::original(), host, bytes, stream);
}
