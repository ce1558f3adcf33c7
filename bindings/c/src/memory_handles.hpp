// Defines the objects behind pool, scope and group handles, and converts the members of option structs.
#pragma once

#include <optional>

#include <twinmem/directives.hpp>

#include "c_interface.hpp"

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

template <class CEnum>
std::optional<AllocKind> kind_from(const CEnum& kind) {
  const int number = enumerator(kind, int{TWINMEM_KIND_SYSTEM}, "twinmem_kind");
  if (number == TWINMEM_KIND_DEFAULT) return std::nullopt;
  return static_cast<AllocKind>(number - 1);
}

inline twinmem_kind kind_for_c(AllocKind kind) {
  return static_cast<twinmem_kind>(static_cast<int>(kind) + 1);
}

inline std::string_view label_from(const char* label) {
  return label == nullptr ? std::string_view() : label;
}

inline std::optional<int> device_from(const int* device) {
  return device == nullptr ? std::nullopt : std::optional(*device);
}

inline PoolAllocator* pool_from(twinmem_pool pool) { return pool == nullptr ? nullptr : &pool->allocator; }

template <class CEnum>
const Directives* directives_from(const CEnum& directives) {
  const int number = enumerator(directives, int{TWINMEM_OPENMP}, "twinmem_directives");
  if (number == TWINMEM_NO_DIRECTIVES) return nullptr;
  return number == TWINMEM_OPENACC ? openacc() : openmp();
}

inline Advice advice_from(const twinmem_advice& advice) {
  return enumerator(advice, Advice::AccessedByDevice, "twinmem_advice");
}

}  // namespace twinmem::detail
