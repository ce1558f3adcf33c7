// Implements the C calls for syncs, copies and tracked access.
#include <array>
#include <memory>
#include <vector>

#include "base/sizes.hpp"
#include "enumerations.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

std::vector<Region> regions_from(const twinmem_region* regions, std::size_t count) {
  std::vector<Region> converted;
  for (const twinmem_region& region : not_null(regions, count, "regions"))
    converted.push_back({region.data, region.bytes});
  return converted;
}

Box box_from(const void* host, const twinmem_box* given) {
  const twinmem_box& box = not_null(given, "box");
  Box converted = {std::to_array(box.extents), std::to_array(box.first), std::to_array(box.count)};
  if (host == nullptr) return converted;  // An empty array really has extents of zero.
  for (std::size_t axis = 2; axis > 0 && box.extents[axis] + box.first[axis] + box.count[axis] == 0; --axis) {
    converted.extents[axis] = converted.count[axis] = 1;
  }
  return converted;
}

}  // namespace

twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream) {
  return catch_as_status([&] { MemoryManager::instance().to_device(host, bytes, stream_from(stream), {}); });
}

twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream) {
  return catch_as_status([&] { MemoryManager::instance().to_host(host, bytes, stream_from(stream), {}); });
}

twinmem_status twinmem_to_device_batch(const twinmem_region* regions, size_t count, twinmem_stream stream) {
  return catch_as_status(
      [&] { MemoryManager::instance().to_device(regions_from(regions, count), stream_from(stream), {}); });
}

twinmem_status twinmem_to_host_batch(const twinmem_region* regions, size_t count, twinmem_stream stream) {
  return catch_as_status(
      [&] { MemoryManager::instance().to_host(regions_from(regions, count), stream_from(stream), {}); });
}

twinmem_status twinmem_to_device_box(const void* host, size_t element_bytes, const twinmem_box* box,
                                     twinmem_stream stream) {
  return catch_as_status([&] {
    MemoryManager::instance().to_device(host, element_bytes, box_from(host, box), stream_from(stream), {});
  });
}

twinmem_status twinmem_to_host_box(void* host, size_t element_bytes, const twinmem_box* box,
                                   twinmem_stream stream) {
  return catch_as_status([&] {
    MemoryManager::instance().to_host(host, element_bytes, box_from(host, box), stream_from(stream), {});
  });
}

twinmem_status twinmem_prefetch(const void* ptr, size_t bytes, twinmem_side to, twinmem_stream stream) {
  return catch_as_status(
      [&] { MemoryManager::instance().prefetch(ptr, bytes, from_c(to), stream_from(stream), {}); });
}

twinmem_status twinmem_copy(void* to, const void* from, size_t bytes, twinmem_stream stream) {
  return catch_as_status([&] { copy_bytes(to, from, bytes, stream_from(stream), {}); });
}

twinmem_status twinmem_fill(void* to, size_t count, size_t element_bytes, const void* value,
                            twinmem_stream stream) {
  return catch_as_status([&] {
    if (element_bytes > max_fill_bytes) {
      throw Error(fmt::format("twinmem: fill takes elements of up to {} bytes, not {}", max_fill_bytes,
                              element_bytes));
    }
    const std::byte& first = not_null(static_cast<const std::byte*>(value), "value");
    fill_bytes(to, checked_product(count, element_bytes), {&first, element_bytes}, stream_from(stream), {});
  });
}

twinmem_status twinmem_on_device(const void* host, size_t bytes, twinmem_access access, twinmem_stream stream,
                                 twinmem_device_access* opened) {
  return catch_as_status([&] {
    twinmem_device_access& result = not_null(opened, "opened");
    auto guard = std::make_unique<AccessGuard>();
    *guard = access_device(host, bytes, from_c(access), stream_from(stream), {});
    result.data = guard->data();
    result.handle = guard.release();
  });
}

void twinmem_end_access(twinmem_device_access* opened) {
  if (opened != nullptr) delete static_cast<AccessGuard*>(std::exchange(*opened, {}).handle);
}

twinmem_status twinmem_on_host(void* host, size_t bytes, twinmem_access access) {
  return catch_as_status([&] { access_host(host, bytes, from_c(access), {}); });
}

twinmem_status twinmem_mark_modified(const void* host, size_t bytes, twinmem_side side) {
  return catch_as_status([&] { mark_bytes_modified(host, bytes, from_c(side), {}); });
}

twinmem_status twinmem_is_current(const void* ptr, size_t bytes, twinmem_side side, int* current) {
  return catch_as_status(
      [&] { not_null(current, "current") = bytes_are_current(ptr, bytes, from_c(side)) ? 1 : 0; });
}

twinmem_status twinmem_sync_pitched(const twinmem_pitched* array, twinmem_side to, const size_t* first,
                                    const size_t* count, twinmem_stream stream) {
  return catch_as_status([&] {
    const auto& [data, pitch, element_bytes, extents] = not_null(array, "array");
    const auto axes = [](const size_t* given) {
      return std::array{not_null(given, "first or count"), given[1], given[2]};
    };
    const bool whole = first == nullptr && count == nullptr;
    sync_pitched(from_c(to), {static_cast<const std::byte*>(data), pitch, extents[0], extents[1], extents[2]},
                 element_bytes, whole ? Axes<0>() : axes(first), whole ? std::to_array(extents) : axes(count),
                 stream_from(stream), {});
  });
}

twinmem_status twinmem_attach(const void* member) {
  return catch_as_status([&] { attach_member(member); });
}

twinmem_status twinmem_detach(const void* member) {
  return catch_as_status([&] { detach_member(member); });
}

twinmem_status twinmem_let_sides_differ(const void* ptr) {
  return catch_as_status([&] { twinmem::let_sides_differ(ptr); });
}
