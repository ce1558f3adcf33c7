#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "crossing.hpp"
#include "services/blocks.hpp"
#include "services/sizes.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

// Not a string, so that it needs no memory when there is none, and outlives every destructor.
thread_local std::array<char, 2048> last_message = {};

MemoryManager& manager() { return MemoryManager::instance(); }

struct OwnedStreams {
  std::mutex mutex;
  std::map<twinmem_stream, OwnedStream> by_handle;
};

OwnedStreams& owned_streams() {
  static auto* const instance = new OwnedStreams;
  return *instance;
}

std::optional<AllocKind> kind_from(const twinmem_kind& kind) {
  const int number = enumerator(kind, int{TWINMEM_KIND_SYSTEM}, "twinmem_kind");
  if (number == TWINMEM_KIND_DEFAULT) return std::nullopt;
  if (number == TWINMEM_KIND_SYSTEM) return AllocKind::System;
  return static_cast<AllocKind>(enumerator(kind, int{TWINMEM_KIND_HOST_ONLY}, "twinmem_kind") - 1);
}

AllocOptions options_from(const twinmem_alloc_options* given) {
  AllocOptions options;
  if (given == nullptr) return options;
  options.kind = kind_from(given->kind);
  if (given->label != nullptr) options.label = given->label;
  if (given->alignment != 0) options.alignment = given->alignment;
  options.stream = given->stream;
  options.mirror = enumerator(given->mirror, Mirror::Evictable, "twinmem_mirror");
  return options;
}

Access access_from(const twinmem_access& access) {
  return enumerator(access, Access::ReadWrite, "twinmem_access");
}

std::vector<Region> regions_from(const twinmem_region* regions, std::size_t count) {
  std::vector<Region> converted;
  if (count != 0) required(regions, "regions");
  for (const twinmem_region& region : std::span(regions, count))
    converted.push_back({region.data, region.bytes});
  return converted;
}

Box box_from(const void* host, const twinmem_box* given) {
  const twinmem_box& box = required(given, "box");
  Box converted = {std::to_array(box.extents), std::to_array(box.first), std::to_array(box.count)};
  if (host == nullptr) return converted;  // an empty array, whose zeros are meant
  for (std::size_t axis = 2; axis > 0 && box.extents[axis] + box.first[axis] + box.count[axis] == 0; --axis) {
    converted.extents[axis] = converted.count[axis] = 1;
  }
  return converted;
}

}  // namespace

twinmem_status twinmem::detail::services::status_of_exception() noexcept {
  const auto failed = [](twinmem_status status, std::string_view text) {
    last_message[text.copy(last_message.data(), last_message.size() - 1)] = '\0';
    return status;
  };
  try {
    throw;
  } catch (const InvalidPointer& error) {
    return failed(TWINMEM_INVALID_POINTER, error.what());
  } catch (const std::bad_alloc& error) {
    return failed(TWINMEM_OUT_OF_MEMORY, error.what());
  } catch (const std::exception& error) {
    return failed(TWINMEM_ERROR, error.what());
  } catch (...) {
    return failed(TWINMEM_ERROR, "twinmem: an unknown exception");
  }
}

const char* twinmem_error_message() { return last_message.data(); }

twinmem_status twinmem_stream_create(twinmem_stream* stream) {
  return for_c([&] {
    twinmem_stream& result = required(stream, "stream");
    OwnedStream made;
    twinmem_stream handle = made.native();
    const std::scoped_lock lock(owned_streams().mutex);
    owned_streams().by_handle.emplace(handle, std::move(made));
    result = handle;
  });
}

twinmem_status twinmem_stream_destroy(twinmem_stream stream) {
  return for_c([&] {
    std::unique_lock lock(owned_streams().mutex);
    const auto owned = owned_streams().by_handle.extract(stream);
    lock.unlock();
    if (stream != nullptr && owned.empty()) {
      throw Error(fmt::format("twinmem: {} is not a live stream from twinmem_stream_create",
                              static_cast<void*>(stream)));
    }
  });
}

twinmem_status twinmem_stream_wait(twinmem_stream stream) {
  return for_c([&] { Stream(stream).wait(); });
}

twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument) {
  return for_c([&] {
    Stream(stream).enqueue([work = &required(host_work, "host_work"), argument] { work(argument); });
  });
}

twinmem_status twinmem_initialize() { return for_c(manager); }
twinmem_status twinmem_finalize() { return for_c(finalize); }

twinmem_status twinmem_backend(const char** name) {
  return for_c([&] { required(name, "name") = std::data(manager().backend()); });  // a literal
}

twinmem_status twinmem_device_count(int* count) {
  return for_c([&] { required(count, "count") = device_count(); });
}

twinmem_status twinmem_current_device(int* device) {
  return for_c([&] { required(device, "device") = current_device(); });
}

twinmem_status twinmem_set_device(int device) {
  return for_c([&] { set_device(device); });
}

twinmem_status twinmem_allocate(size_t count, size_t element_bytes, const twinmem_alloc_options* options,
                                void** result) {
  return for_c([&] {
    void*& ptr = required(result, "result");
    ptr = manager().allocate<std::byte>(services::checked_product(count, element_bytes),
                                        options_from(options), {});
  });
}

twinmem_status twinmem_adopt(void* host, size_t bytes, const twinmem_alloc_options* options) {
  return for_c([&] { manager().adopt(host, bytes, options_from(options), {}); });
}

twinmem_status twinmem_release(const void* ptr, twinmem_stream stream) {
  return for_c([&] {
    if (ptr != nullptr) services::release_or_throw(ptr, stream);
  });
}

twinmem_status twinmem_trim() {
  return for_c([] { manager().trim(); });
}

void* twinmem_device_ptr(const void* ptr) { return side_ptr(ptr, Side::Device); }
void* twinmem_host_ptr(const void* ptr) { return side_ptr(ptr, Side::Host); }

twinmem_status twinmem_find(const void* ptr, twinmem_block* block) {
  return for_c([&] {
    const std::optional<Block> found = manager().find(ptr);
    if (!found) throw InvalidPointer(fmt::format("twinmem: find of {}: no live block is there", ptr));
    required(block, "block") = {found->host, found->device, found->bytes,
                                static_cast<twinmem_kind>(static_cast<int>(found->kind) + 1),
                                found->device_id};
  });
}

twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream) {
  return for_c([&] { manager().to_device(host, bytes, stream, {}); });
}

twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream) {
  return for_c([&] { manager().to_host(host, bytes, stream, {}); });
}

twinmem_status twinmem_to_device_batch(const twinmem_region* regions, size_t count, twinmem_stream stream) {
  return for_c([&] { manager().to_device(regions_from(regions, count), stream, {}); });
}

twinmem_status twinmem_to_host_batch(const twinmem_region* regions, size_t count, twinmem_stream stream) {
  return for_c([&] { manager().to_host(regions_from(regions, count), stream, {}); });
}

twinmem_status twinmem_to_device_box(const void* host, size_t element_bytes, const twinmem_box* box,
                                     twinmem_stream stream) {
  return for_c([&] { manager().to_device(host, element_bytes, box_from(host, box), stream, {}); });
}

twinmem_status twinmem_to_host_box(void* host, size_t element_bytes, const twinmem_box* box,
                                   twinmem_stream stream) {
  return for_c([&] { manager().to_host(host, element_bytes, box_from(host, box), stream, {}); });
}

twinmem_status twinmem_prefetch(const void* ptr, size_t bytes, twinmem_side to, twinmem_stream stream) {
  return for_c([&] { manager().prefetch(ptr, bytes, side_from(to), stream, {}); });
}

twinmem_status twinmem_copy(void* to, const void* from, size_t bytes, twinmem_stream stream) {
  return for_c([&] { copy_bytes(to, from, bytes, stream, {}); });
}

twinmem_status twinmem_fill(void* to, size_t count, size_t element_bytes, const void* value,
                            twinmem_stream stream) {
  return for_c([&] {
    if (element_bytes > max_fill_bytes) {
      throw Error(fmt::format("twinmem: fill takes elements of up to {} bytes, not {}", max_fill_bytes,
                              element_bytes));
    }
    const std::byte& first = required(static_cast<const std::byte*>(value), "value");
    fill_bytes(to, services::checked_product(count, element_bytes), {&first, element_bytes}, stream, {});
  });
}

twinmem_status twinmem_on_device(const void* host, size_t bytes, twinmem_access access, twinmem_stream stream,
                                 twinmem_device_access* opened) {
  return for_c([&] {
    twinmem_device_access& result = required(opened, "opened");
    auto lease = std::make_unique<Lease>();
    *lease = access_device(host, bytes, access_from(access), stream, {});
    result.data = lease->data();
    result.handle = lease.release();
  });
}

void twinmem_end_access(twinmem_device_access* opened) {
  if (opened != nullptr) delete static_cast<Lease*>(std::exchange(*opened, {}).handle);
}

twinmem_status twinmem_on_host(void* host, size_t bytes, twinmem_access access) {
  return for_c([&] { access_host(host, bytes, access_from(access), {}); });
}

twinmem_status twinmem_mark_modified(const void* host, size_t bytes, twinmem_side side) {
  return for_c([&] { mark_bytes_modified(host, bytes, side_from(side), {}); });
}

twinmem_status twinmem_is_current(const void* ptr, size_t bytes, twinmem_side side, int* current) {
  return for_c(
      [&] { required(current, "current") = bytes_are_current(ptr, bytes, side_from(side)) ? 1 : 0; });
}

twinmem_status twinmem_get_stats(twinmem_stats* stats) {
  return for_c([&] {
    const Stats now = manager().stats();
    required(stats, "stats") = {now.live_bytes,           now.peak_bytes,      now.reserved_bytes,
                                now.upstream_allocations, now.bytes_to_device, now.bytes_to_host,
                                now.pinned_fallbacks,     now.evictions,       now.live_blocks};
  });
}
