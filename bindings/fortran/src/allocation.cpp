// Implements the Fortran calls that make blocks, pools, scopes and groups, whose options are optional
// arguments.
#include <algorithm>
#include <array>

#include "arguments.hpp"
#include "base/sizes.hpp"
#include "memory_handles.hpp"
#include "structure_sizes.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

/// Holds an array's bounds and address, with the layout of `c_allocation` in twinmem_arrays.f90. The Fortran
/// caller sets `element_bytes` and `dimensions`.
struct Allocation {
  void* memory;
  std::size_t element_bytes;
  std::size_t dimensions;
  std::size_t count;
  std::array<std::int64_t, 7> lower;
  std::array<std::int64_t, 7> upper;

  /// Sets `count` from the bounds, and returns the array's size in bytes.
  std::size_t bytes() {
    count = 1;
    for (std::size_t i = 0; i < dimensions; ++i) count = upper.at(i) < lower.at(i) ? 0 : count;
    for (std::size_t i = 0; i < dimensions && count != 0; ++i) {
      const std::size_t last = static_cast<std::size_t>(upper.at(i)) - static_cast<std::size_t>(lower.at(i));
      count = checked_product(count, std::min(last, max_bytes) + 1);
    }
    return checked_product(count, element_bytes);
  }

  /// Gives an empty array an address, because an associated Fortran pointer cannot be null.
  void replace_null_address() {
    static std::max_align_t placeholder;
    if (memory == nullptr) memory = &placeholder;
  }
};

template <class T>
T handle_or_null(const T* optional) {
  return optional == nullptr ? nullptr : *optional;
}

AllocOptions read_alloc_options(Argument kind, Argument label, const twinmem_stream* stream, Argument mirror,
                                Argument alignment, Argument device, const twinmem_pool* pool,
                                Argument present_for) {
  return {read_enumerator<twinmem_kind>(kind, "kind"),
          read_text(label),
          stream_from(handle_or_null(stream)),
          read_scalar<std::size_t>(alignment, "alignment").value_or(AllocOptions().alignment),
          read_scalar<int>(device, "device"),
          read_enumerator<twinmem_mirror>(mirror, "mirror"),
          pool == nullptr ? nullptr : &not_null(*pool, "pool").allocator,
          directives_from(read_enumerator<twinmem_directives>(present_for, "present_for"))};
}

/// Sets the bounds from Fortran's arguments, and returns the array's size in bytes.
[[gnu::noinline]] std::size_t read_bounds(Allocation& allocation, Argument lower, Argument upper) {
  if (size_of(*lower, "lower") != allocation.dimensions || size_of(*upper, "upper") != allocation.dimensions)
    throw Error("twinmem: twinmem_allocate takes a lower and an upper bound for each dimension");
  read_elements(*lower, std::span(allocation.lower).first(allocation.dimensions), "lower");
  read_elements(*upper, std::span(allocation.upper).first(allocation.dimensions), "upper");
  return allocation.bytes();
}

}  // namespace

extern "C" {

/// Allocates an array with the given bounds. If `lower` is absent, it allocates `upper` bytes for a `c_ptr`.
[[gnu::flatten]] twinmem_status twinmem_fortran_allocate(Allocation* allocation, Argument lower,
                                                         Argument upper, Argument kind, Argument label,
                                                         const twinmem_stream* stream, Argument mirror,
                                                         Argument alignment, Argument device,
                                                         const twinmem_pool* pool, const twinmem_scope* scope,
                                                         const twinmem_group* group, Argument present_for) {
  return catch_as_status([&] {
    const std::size_t bytes =
        lower != nullptr ? read_bounds(*allocation, lower, upper) : *read_scalar<std::size_t>(upper, "bytes");
    const AllocOptions options =
        read_alloc_options(kind, label, stream, mirror, alignment, device, pool, present_for);
    if (group != nullptr) {
      if (kind != nullptr || label != nullptr || mirror != nullptr || device != nullptr || pool != nullptr ||
          scope != nullptr || present_for != nullptr)
        throw Error("twinmem: an array in a group takes an alignment, and its other options from the group");
      allocation->memory = not_null(*group, "group")
                               .allocate<std::byte>(bytes, alignment != nullptr ? options.alignment
                                                                                : alignof(std::max_align_t));
    } else {
      allocation->memory = scope != nullptr
                               ? not_null(*scope, "scope").allocate<std::byte>(bytes, options, {})
                               : MemoryManager::instance().allocate<std::byte>(bytes, options, {});
    }
    if (lower != nullptr) allocation->replace_null_address();
  });
}

twinmem_status twinmem_fortran_resize(Allocation* allocation, Argument upper) {
  return catch_as_status([&] {
    if (allocation->bytes() == 0)
      throw Error("twinmem: twinmem_resize of an empty array, which has lost its bounds; allocate it again");
    const std::optional<Block> block = MemoryManager::instance().find(allocation->memory);
    if (block && block->bytes != allocation->bytes())
      throw Error("twinmem: twinmem_resize takes a whole array, not a part of one");
    allocation->upper.at(allocation->dimensions - 1) = *read_scalar<std::int64_t>(upper, "upper");
    allocation->memory = MemoryManager::instance().resize(static_cast<std::byte*>(allocation->memory),
                                                          allocation->bytes(), {});
    allocation->replace_null_address();
  });
}

twinmem_status twinmem_fortran_adopt(void* host, Argument bytes, void* const* pair, Argument kind,
                                     Argument label, const twinmem_stream* stream, Argument mirror,
                                     Argument alignment, Argument device, const twinmem_pool* pool,
                                     Argument present_for) {
  return catch_as_status([&] {
    const AllocOptions options =
        read_alloc_options(kind, label, stream, mirror, alignment, device, pool, present_for);
    const std::size_t size = *read_scalar<std::size_t>(bytes, "bytes");
    MemoryManager& manager = MemoryManager::instance();
    pair == nullptr ? manager.adopt(host, size, options, {}) : manager.adopt(host, *pair, size, options, {});
    erase_structure_size(host);
  });
}

twinmem_status twinmem_fortran_release(const void* memory, const twinmem_stream* stream,
                                       const twinmem_scope* scope, const twinmem_group* group) {
  if (memory == nullptr) return TWINMEM_SUCCESS;
  erase_structure_size(memory);
  if (group != nullptr) return twinmem_group_release(*group, memory);
  return scope != nullptr ? twinmem_scope_release(*scope, memory, handle_or_null(stream))
                          : twinmem_release(memory, handle_or_null(stream));
}

twinmem_status twinmem_fortran_create_pool(twinmem_pool* pool, Argument label, Argument budget) {
  return catch_as_status([&] {
    create_handle(pool, PoolOptions{read_text(label), read_scalar<std::size_t>(budget, "budget")});
  });
}

twinmem_status twinmem_fortran_create_scope(twinmem_scope* scope, Argument label,
                                            Argument reports_leftovers) {
  return catch_as_status([&] {
    const bool reports = read_scalar<bool>(reports_leftovers, "reports_leftovers").value_or(false);
    create_handle(scope, ScopeOptions{read_text(label), reports ? Leftovers::Report : Leftovers::Release});
  });
}

twinmem_status twinmem_fortran_create_group(twinmem_group* group, Argument kind, Argument label,
                                            Argument page_size, Argument alignment, Argument device,
                                            const twinmem_pool* pool) {
  return catch_as_status([&] {
    const AllocOptions options =
        read_alloc_options(kind, label, nullptr, nullptr, nullptr, device, pool, nullptr);
    create_handle(
        group,
        GroupOptions{options.kind,
                     read_scalar<std::size_t>(page_size, "page_size").value_or(GroupOptions().page_size),
                     options.label, read_scalar<std::size_t>(alignment, "alignment").value_or(1),
                     options.device, options.pool},
        CallSite{});
  });
}

twinmem_status twinmem_fortran_advise_group(twinmem_group group, twinmem_advice advice, Argument device) {
  return catch_as_status(
      [&] { not_null(group, "group").advise(from_c(advice), read_scalar<int>(device, "device")); });
}

twinmem_status twinmem_fortran_advise(const twinmem_region* region, twinmem_advice advice, Argument device) {
  return catch_as_status(
      [&] { advise_bytes(region->data, region->bytes, from_c(advice), read_scalar<int>(device, "device")); });
}
}
