// Converts enumerators between C and C++, and stops the build if the two languages disagree.
#pragma once

#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

#include <twinmem/twinmem.h>
#include <twinmem/types.hpp>

#include "c_interface.hpp"

namespace twinmem::detail {

/// Describes a C enumeration whose values convert to `Cpp`. If `Cpp` is a `std::optional`, C's first value
/// means "use the default", and each other number is one more than in C++.
template <class Cpp>
struct Enumeration {
  using Converted = Cpp;
  std::string_view name;
  int count;
};

template <class CEnum>
inline constexpr auto enumeration = nullptr;

/// Converts a number that C or Fortran has passed as a `CEnum`. Throws `Error` if it is out of range.
template <class CEnum>
auto from_number(int number) {
  using Converted = typename decltype(enumeration<CEnum>)::Converted;
  constexpr auto description = enumeration<CEnum>;
  if (number < 0 || number >= description.count) throw_error("{} is not a {}", number, description.name);
  if constexpr (std::is_enum_v<Converted>) {
    return static_cast<Converted>(number);
  } else {
    return number == 0 ? Converted() : Converted(static_cast<typename Converted::value_type>(number - 1));
  }
}

/// Reads an enumerator as bytes, because C may store a number that C++ does not allow in the enumeration.
template <class CEnum>
int number_of(const CEnum& value) {
  int number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  return number;
}

/// Converts an enumerator from C. Throws `Error` if it is out of range.
template <class CEnum>
auto from_c(const CEnum& value) {
  return from_number<CEnum>(number_of(value));
}

/// Returns whether the C++ enumerators have the numbers 0 to `count - 1`, and C's are `offset` higher.
template <class Cpp, class CEnum>
constexpr bool numbers_match(CEnum (*to_c)(Cpp), int count, int offset) {
  for (int number = 0; number < count; ++number) {
    if (static_cast<int>(to_c(static_cast<Cpp>(number))) != number + offset) return false;
  }
  return true;
}

// A C++ enumerator that bindings/interface.toml lacks stops the build here, whatever the warning flags are.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
// clang-format off
// BEGIN GENERATED cpp_enumerations core

template <>
inline constexpr Enumeration<twinmem_status> enumeration<twinmem_status> = {"twinmem_status", 4};

template <>
inline constexpr Enumeration<std::optional<AllocKind>> enumeration<twinmem_kind> = {"twinmem_kind", 8};
constexpr twinmem_kind to_c(AllocKind value) {
  switch (value) {
    case AllocKind::HostAligned: return TWINMEM_KIND_HOST_ALIGNED;
    case AllocKind::HostPinned: return TWINMEM_KIND_HOST_PINNED;
    case AllocKind::Device: return TWINMEM_KIND_DEVICE;
    case AllocKind::Unified: return TWINMEM_KIND_UNIFIED;
    case AllocKind::Mapped: return TWINMEM_KIND_MAPPED;
    case AllocKind::HostOnly: return TWINMEM_KIND_HOST_ONLY;
    case AllocKind::System: return TWINMEM_KIND_SYSTEM;
  }
  return {};
}
static_assert(numbers_match<AllocKind>(to_c, 7, 1));

template <>
inline constexpr Enumeration<Mirror> enumeration<twinmem_mirror> = {"twinmem_mirror", 3};
constexpr twinmem_mirror to_c(Mirror value) {
  switch (value) {
    case Mirror::Eager: return TWINMEM_MIRROR_EAGER;
    case Mirror::Lazy: return TWINMEM_MIRROR_LAZY;
    case Mirror::Evictable: return TWINMEM_MIRROR_EVICTABLE;
  }
  return {};
}
static_assert(numbers_match<Mirror>(to_c, 3, 0));

template <>
inline constexpr Enumeration<Side> enumeration<twinmem_side> = {"twinmem_side", 2};
constexpr twinmem_side to_c(Side value) {
  switch (value) {
    case Side::Host: return TWINMEM_HOST;
    case Side::Device: return TWINMEM_DEVICE;
  }
  return {};
}
static_assert(numbers_match<Side>(to_c, 2, 0));

template <>
inline constexpr Enumeration<Access> enumeration<twinmem_access> = {"twinmem_access", 3};
constexpr twinmem_access to_c(Access value) {
  switch (value) {
    case Access::Read: return TWINMEM_READ;
    case Access::Write: return TWINMEM_WRITE;
    case Access::ReadWrite: return TWINMEM_READ_WRITE;
  }
  return {};
}
static_assert(numbers_match<Access>(to_c, 3, 0));

template <>
inline constexpr Enumeration<MemoryType> enumeration<twinmem_memory_type> = {"twinmem_memory_type", 5};
constexpr twinmem_memory_type to_c(MemoryType value) {
  switch (value) {
    case MemoryType::Null: return TWINMEM_MEMORY_NULL;
    case MemoryType::Pageable: return TWINMEM_MEMORY_PAGEABLE;
    case MemoryType::Pinned: return TWINMEM_MEMORY_PINNED;
    case MemoryType::Device: return TWINMEM_MEMORY_DEVICE;
    case MemoryType::Unified: return TWINMEM_MEMORY_UNIFIED;
  }
  return {};
}
static_assert(numbers_match<MemoryType>(to_c, 5, 0));

template <>
inline constexpr Enumeration<Advice> enumeration<twinmem_advice> = {"twinmem_advice", 6};
constexpr twinmem_advice to_c(Advice value) {
  switch (value) {
    case Advice::None: return TWINMEM_ADVICE_NONE;
    case Advice::PreferHost: return TWINMEM_PREFER_HOST;
    case Advice::PreferDevice: return TWINMEM_PREFER_DEVICE;
    case Advice::ReadMostly: return TWINMEM_READ_MOSTLY;
    case Advice::AccessedByHost: return TWINMEM_ACCESSED_BY_HOST;
    case Advice::AccessedByDevice: return TWINMEM_ACCESSED_BY_DEVICE;
  }
  return {};
}
static_assert(numbers_match<Advice>(to_c, 6, 0));

template <>
inline constexpr Enumeration<twinmem_directives> enumeration<twinmem_directives> = {"twinmem_directives", 3};

template <>
inline constexpr Enumeration<twinmem_format> enumeration<twinmem_format> = {"twinmem_format", 2};

// END GENERATED
// clang-format on
#pragma GCC diagnostic pop

/// Formats a `Report` or a `RanksReport`, and returns the result of `store_c_string`.
template <class AnyReport>
const char* format_report(const AnyReport& report, const twinmem_format& format) {
  return store_c_string(from_c(format) == TWINMEM_JSON ? to_json(report) : to_table(report));
}

}  // namespace twinmem::detail
