// Blocks and their owners, from Fortran's optional arguments.
#include <algorithm>
#include <array>

#include "arguments.hpp"
#include "memory_objects.hpp"
#include "services/sizes.hpp"
#include "structure_sizes.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

/// An array's shape and memory. The module gives its element size and its rank.
struct Allocation {
  void* memory;
  std::size_t element_bytes;
  std::size_t dimensions;
  std::size_t count;
  std::array<std::int64_t, 7> lower;
  std::array<std::int64_t, 7> upper;

  /// Also sets the count.
  std::size_t bytes() {
    count = 1;
    for (std::size_t i = 0; i < dimensions; ++i) count = upper.at(i) < lower.at(i) ? 0 : count;
    for (std::size_t i = 0; i < dimensions && count != 0; ++i) {
      const std::size_t last = static_cast<std::size_t>(upper.at(i)) - static_cast<std::size_t>(lower.at(i));
      count = services::checked_product(count, std::min(last, services::max_bytes) + 1);
    }
    return services::checked_product(count, element_bytes);
  }

  /// An associated pointer cannot be null.
  void point_somewhere() {
    static std::max_align_t nothing;
    if (memory == nullptr) memory = &nothing;
  }
};

template <class T>
T or_null(const T* optional) {
  return optional == nullptr ? nullptr : *optional;
}

std::optional<AllocKind> kind_in(Argument kind) {
  return kind_from(scalar_in<int>(kind, "kind").value_or(0));
}

AllocOptions options_in(Argument kind, Argument label, const twinmem_stream* stream, Argument mirror,
                        Argument alignment, Argument device, const twinmem_pool* pool, Argument present_for) {
  return {kind_in(kind),
          text_in(label),
          stream_from(or_null(stream)),
          scalar_in<std::size_t>(alignment, "alignment").value_or(AllocOptions().alignment),
          scalar_in<int>(device, "device"),
          enumerator(scalar_in<int>(mirror, "mirror").value_or(0), Mirror::Evictable, "twinmem_mirror"),
          pool == nullptr ? nullptr : &required(*pool, "pool").allocator,
          directives_from(scalar_in<int>(present_for, "present_for").value_or(0))};
}

void read_bounds(Allocation& made, Argument lower, Argument upper) {
  if (lower == nullptr) {
    made.lower[0] = 1;
    made.upper[0] = static_cast<std::int64_t>(*scalar_in<std::size_t>(upper, "bytes"));
    return;
  }
  const std::vector<std::int64_t> firsts = array_in<std::int64_t>(lower, "lower");
  const std::vector<std::int64_t> lasts = array_in<std::int64_t>(upper, "upper");
  if (firsts.size() != made.dimensions || lasts.size() != made.dimensions)
    throw Error("twinmem: twinmem_allocate takes a lower and an upper bound for each dimension");
  std::ranges::copy(firsts, made.lower.begin());
  std::ranges::copy(lasts, made.upper.begin());
}

}  // namespace

extern "C" {

/// With no `lower`, `upper` is the bytes behind a bare address.
[[gnu::flatten]] twinmem_status twinmem_fortran_allocate(Allocation* made, Argument lower, Argument upper,
                                                         Argument kind, Argument label,
                                                         const twinmem_stream* stream, Argument mirror,
                                                         Argument alignment, Argument device,
                                                         const twinmem_pool* pool, const twinmem_scope* scope,
                                                         const twinmem_group* group, Argument present_for) {
  return for_c([&] {
    read_bounds(*made, lower, upper);
    const std::size_t bytes = made->bytes();
    const AllocOptions options =
        options_in(kind, label, stream, mirror, alignment, device, pool, present_for);
    if (group != nullptr) {
      if (kind != nullptr || label != nullptr || mirror != nullptr || device != nullptr || pool != nullptr ||
          scope != nullptr || present_for != nullptr)
        throw Error("twinmem: an array in a group takes an alignment, and its other options from the group");
      made->memory = required(*group, "group")
                         .allocate<std::byte>(
                             bytes, alignment != nullptr ? options.alignment : alignof(std::max_align_t));
    } else {
      made->memory = scope != nullptr ? required(*scope, "scope").allocate<std::byte>(bytes, options, {})
                                      : MemoryManager::instance().allocate<std::byte>(bytes, options, {});
    }
    if (lower != nullptr) made->point_somewhere();
  });
}

twinmem_status twinmem_fortran_resize(Allocation* made, Argument upper) {
  return for_c([&] {
    if (made->bytes() == 0)
      throw Error("twinmem: twinmem_resize of an empty array, which has lost its bounds; allocate it anew");
    const std::optional<Block> block = MemoryManager::instance().find(made->memory);
    if (block && block->bytes != made->bytes())
      throw Error("twinmem: twinmem_resize takes a whole array, not a part of one");
    made->upper.at(made->dimensions - 1) = *scalar_in<std::int64_t>(upper, "upper");
    made->memory = MemoryManager::instance().resize(static_cast<std::byte*>(made->memory), made->bytes(), {});
    made->point_somewhere();
  });
}

twinmem_status twinmem_fortran_adopt(void* host, Argument bytes, void* const* pair, Argument kind,
                                     Argument label, const twinmem_stream* stream, Argument mirror,
                                     Argument alignment, Argument device, const twinmem_pool* pool,
                                     Argument present_for) {
  return for_c([&] {
    const AllocOptions options =
        options_in(kind, label, stream, mirror, alignment, device, pool, present_for);
    const std::size_t size = *scalar_in<std::size_t>(bytes, "bytes");
    MemoryManager& manager = MemoryManager::instance();
    pair == nullptr ? manager.adopt(host, size, options, {}) : manager.adopt(host, *pair, size, options, {});
    forget_structure_size(host);
  });
}

twinmem_status twinmem_fortran_release(const void* memory, const twinmem_stream* stream,
                                       const twinmem_scope* scope, const twinmem_group* group) {
  if (memory == nullptr) return TWINMEM_SUCCESS;
  forget_structure_size(memory);
  if (group != nullptr) return twinmem_group_release(*group, memory);
  return scope != nullptr ? twinmem_scope_release(*scope, memory, or_null(stream))
                          : twinmem_release(memory, or_null(stream));
}

twinmem_status twinmem_fortran_create_pool(twinmem_pool* pool, Argument label, Argument budget) {
  return for_c([&] { create(pool, PoolOptions{text_in(label), scalar_in<std::size_t>(budget, "budget")}); });
}

twinmem_status twinmem_fortran_create_scope(twinmem_scope* scope, Argument label,
                                            Argument reports_leftovers) {
  return for_c([&] {
    const bool reports = scalar_in<bool>(reports_leftovers, "reports_leftovers").value_or(false);
    create(scope, ScopeOptions{text_in(label), reports ? Leftovers::Report : Leftovers::Release});
  });
}

twinmem_status twinmem_fortran_create_group(twinmem_group* group, Argument kind, Argument label,
                                            Argument page_size, Argument alignment, Argument device,
                                            const twinmem_pool* pool) {
  return for_c([&] {
    const AllocOptions options = options_in(kind, label, nullptr, nullptr, nullptr, device, pool, nullptr);
    create(group,
           GroupOptions{options.kind,
                        scalar_in<std::size_t>(page_size, "page_size").value_or(GroupOptions().page_size),
                        options.label, scalar_in<std::size_t>(alignment, "alignment").value_or(1),
                        options.device, options.pool},
           CallSite{});
  });
}

twinmem_status twinmem_fortran_advise_group(twinmem_group group, twinmem_advice advice, Argument device) {
  return for_c(
      [&] { required(group, "group").advise(advice_from(advice), scalar_in<int>(device, "device")); });
}

twinmem_status twinmem_fortran_advise(const twinmem_region* region, twinmem_advice advice, Argument device) {
  return for_c([&] {
    advise_bytes(region->data, region->bytes, advice_from(advice), scalar_in<int>(device, "device"));
  });
}
}
