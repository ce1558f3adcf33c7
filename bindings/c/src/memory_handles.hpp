// Defines the objects behind pool, scope and group handles, and converts the members of option structs.
#pragma once

#include <optional>

#include <twinmem/directives.hpp>

#include "enumerations.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_pool_object {
  explicit twinmem_pool_object(const twinmem::PoolOptions& options) : allocator(options) {}
  twinmem::PoolAllocator allocator;
};
struct twinmem_scope_object : twinmem::Scope {
  using Scope::Scope;
};
struct twinmem_group_object : twinmem::Group {
  using Group::Group;
};
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

inline std::string_view label_from(const char* label) {
  return label == nullptr ? std::string_view() : label;
}

inline std::optional<int> device_from(const int* device) {
  return device == nullptr ? std::nullopt : std::optional(*device);
}

inline PoolAllocator* pool_from(twinmem_pool pool) { return pool == nullptr ? nullptr : &pool->allocator; }

/// Returns the runtime that a validated enumerator names, or null for `TWINMEM_NO_DIRECTIVES`.
inline const Directives* directives_from(twinmem_directives directives) {
  if (directives == TWINMEM_NO_DIRECTIVES) return nullptr;
  return directives == TWINMEM_OPENACC ? openacc() : openmp();
}

}  // namespace twinmem::detail
