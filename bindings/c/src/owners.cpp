// Implements the C calls for named pools, scopes and groups.
#include <algorithm>
#include <cstddef>

#include "base/sizes.hpp"
#include "memory_handles.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

twinmem_status twinmem_pool_create(const char* label, size_t budget, twinmem_pool* pool) {
  return catch_as_status([&] {
    create_handle(pool,
                  PoolOptions{label_from(label), budget == 0 ? std::nullopt : std::optional<Budget>(budget)});
  });
}

// BEGIN GENERATED c_definitions pool

void twinmem_pool_destroy(twinmem_pool* pool) { destroy_handle(pool); }

twinmem_status twinmem_pool_trim(twinmem_pool pool) {
  return catch_as_status([&] { not_null(pool, "pool").allocator.trim(); });
}

// END GENERATED

twinmem_status twinmem_pool_get_usage(twinmem_pool pool, twinmem_memory_type type,
                                      twinmem_pool_usage* usage) {
  return catch_as_status([&] {
    const PoolUsage now = not_null(pool, "pool").allocator.usage(from_c(type));
    not_null(usage, "usage") = {now.reserved_bytes, now.free_bytes, now.largest_free_bytes, now.blocks,
                                now.free_blocks};
  });
}

twinmem_status twinmem_scope_create(const char* label, int reports_leftovers, twinmem_scope* scope) {
  return catch_as_status([&] {
    create_handle(scope, ScopeOptions{label_from(label),
                                      reports_leftovers != 0 ? Leftovers::Report : Leftovers::Release});
  });
}

// BEGIN GENERATED c_definitions scope

void twinmem_scope_destroy(twinmem_scope* scope) { destroy_handle(scope); }

twinmem_status twinmem_scope_size(twinmem_scope scope, size_t* blocks) {
  return catch_as_status([&] { not_null(blocks, "blocks") = not_null(scope, "scope").size(); });
}

// END GENERATED

twinmem_status twinmem_scope_release(twinmem_scope scope, const void* ptr, twinmem_stream stream) {
  return catch_as_status([&] { not_null(scope, "scope").release(ptr, stream_from(stream)); });
}

twinmem_status twinmem_group_create(const twinmem_group_options* options, twinmem_group* group) {
  return catch_as_status([&] {
    const twinmem_group_options given = options == nullptr ? twinmem_group_options{} : *options;
    create_handle(
        group,
        GroupOptions{from_c(given.kind), given.page_size == 0 ? GroupOptions().page_size : given.page_size,
                     label_from(given.label), std::max<std::size_t>(given.alignment, 1),
                     device_from(given.device), pool_from(given.pool)},
        CallSite{});
  });
}

// BEGIN GENERATED c_definitions group

void twinmem_group_destroy(twinmem_group* group) { destroy_handle(group); }

twinmem_status twinmem_group_clear(twinmem_group group) {
  return catch_as_status([&] { not_null(group, "group").clear(); });
}

twinmem_status twinmem_group_pages(twinmem_group group, size_t* pages) {
  return catch_as_status([&] { not_null(pages, "pages") = not_null(group, "group").pages(); });
}

// END GENERATED

twinmem_status twinmem_group_allocate(twinmem_group group, size_t count, size_t element_bytes,
                                      size_t alignment, void** result) {
  return catch_as_status([&] {
    void*& ptr = not_null(result, "result");
    const std::size_t natural =
        std::clamp<std::size_t>(element_bytes & (0 - element_bytes), 1, alignof(std::max_align_t));
    ptr =
        not_null(group, "group")
            .allocate<std::byte>(checked_product(count, element_bytes), alignment == 0 ? natural : alignment);
  });
}

twinmem_status twinmem_group_release(twinmem_group group, const void* ptr) {
  return catch_as_status([&] { not_null(group, "group").release(ptr); });
}

twinmem_status twinmem_group_move_to(twinmem_group group, twinmem_side side, twinmem_stream stream) {
  return catch_as_status([&] { not_null(group, "group").move_to(from_c(side), stream_from(stream), {}); });
}

twinmem_status twinmem_group_move_to_device(twinmem_group group, int device, twinmem_stream stream) {
  return catch_as_status([&] { not_null(group, "group").move_to(device, stream_from(stream), {}); });
}

twinmem_status twinmem_group_advise(twinmem_group group, twinmem_advice advice, const int* device) {
  return catch_as_status([&] { not_null(group, "group").advise(from_c(advice), device_from(device)); });
}
