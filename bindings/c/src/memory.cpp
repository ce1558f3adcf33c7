// Implements the C calls that allocate, adopt, look up and release blocks.
#include <array>

#include "base/sizes.hpp"
#include "front/private_api.hpp"
#include "memory_handles.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

AllocOptions options_from(const twinmem_alloc_options* given) {
  AllocOptions options;
  if (given == nullptr) return options;
  options.kind = from_c(given->kind);
  options.label = label_from(given->label);
  if (given->alignment != 0) options.alignment = given->alignment;
  options.stream = stream_from(given->stream);
  options.mirror = from_c(given->mirror);
  options.device = device_from(given->device);
  options.pool = pool_from(given->pool);
  options.present = directives_from(from_c(given->present));
  return options;
}

twinmem_scope scope_from(const twinmem_alloc_options* given) {
  return given == nullptr ? nullptr : given->scope;
}

AllocOptions adoption_options_from(const twinmem_alloc_options* given) {
  if (scope_from(given) != nullptr) throw Error("twinmem: a scope owns only what it allocates");
  return options_from(given);
}

void* allocate_block(std::size_t bytes, const AllocOptions& options, twinmem_scope scope) {
  return scope != nullptr ? scope->allocate<std::byte>(bytes, options, {})
                          : MemoryManager::instance().allocate<std::byte>(bytes, options, {});
}

}  // namespace

[[gnu::flatten]] twinmem_status twinmem_allocate(size_t count, size_t element_bytes,
                                                 const twinmem_alloc_options* options, void** result) {
  return catch_as_status([&] {
    void*& ptr = not_null(result, "result");
    const std::size_t bytes = checked_product(count, element_bytes);
    ptr = allocate_block(bytes, options_from(options), scope_from(options));
  });
}

twinmem_status twinmem_allocate_pitched(const size_t extents[3], size_t element_bytes,
                                        const twinmem_alloc_options* options, twinmem_pitched* result) {
  return catch_as_status([&] {
    twinmem_pitched& array = not_null(result, "result");
    const AllocOptions converted = options_from(options);
    const Axes<1> axes = {not_null(extents, "extents"), extents[1], extents[2]};
    const std::size_t pitch = pitch_of(axes, element_bytes, converted.alignment);
    array = {allocate_block(pitch * axes[1] * axes[2], converted, scope_from(options)),
             pitch,
             element_bytes,
             {axes[0], axes[1], axes[2]}};
  });
}

twinmem_status twinmem_adopt(void* host, size_t bytes, const twinmem_alloc_options* options) {
  return catch_as_status(
      [&] { MemoryManager::instance().adopt(host, bytes, adoption_options_from(options), {}); });
}

twinmem_status twinmem_adopt_pair(void* host, void* device, size_t bytes,
                                  const twinmem_alloc_options* options) {
  return catch_as_status(
      [&] { MemoryManager::instance().adopt(host, device, bytes, adoption_options_from(options), {}); });
}

twinmem_status twinmem_resize(void** ptr, size_t count, size_t element_bytes) {
  return catch_as_status([&] {
    void*& block = not_null(ptr, "ptr");
    block = MemoryManager::instance().resize(static_cast<std::byte*>(block),
                                             checked_product(count, element_bytes), {});
  });
}

[[gnu::flatten]] twinmem_status twinmem_release(const void* ptr, twinmem_stream stream) {
  return catch_as_status([&] {
    if (ptr != nullptr) runtime().blocks.release_or_throw(ptr, stream_from(stream));
  });
}

twinmem_status twinmem_trim() {
  return catch_as_status([] { MemoryManager::instance().trim(); });
}

void* twinmem_device_ptr(const void* ptr) { return side_ptr(ptr, Side::Device); }
void* twinmem_host_ptr(const void* ptr) { return side_ptr(ptr, Side::Host); }

twinmem_status twinmem_find(const void* ptr, twinmem_block* block) {
  return catch_as_status([&] {
    const std::optional<Block> found = MemoryManager::instance().find(ptr);
    if (!found) throw InvalidPointer(fmt::format("twinmem: find of {}: no live block is there", ptr));
    not_null(block, "block") = {found->host, found->device, found->bytes, to_c(found->kind),
                                found->device_id};
  });
}

twinmem_status twinmem_label(const void* ptr, const char** text) {
  return catch_as_status(
      [&] { not_null(text, "text") = store_c_string(MemoryManager::instance().label(ptr)); });
}

twinmem_status twinmem_classify(const void* ptr, twinmem_memory_type* type) {
  return catch_as_status([&] { not_null(type, "type") = to_c(classify(ptr)); });
}

twinmem_status twinmem_advise(const void* ptr, size_t bytes, twinmem_advice advice, const int* device) {
  return catch_as_status([&] { advise_bytes(ptr, bytes, from_c(advice), device_from(device)); });
}
