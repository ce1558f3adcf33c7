// Reads gfortran's own descriptor of a `class(*)` argument. The C descriptor that gfortran makes of one has
// the wrong element size and strides.
#include <ISO_Fortran_binding.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "c_interface.hpp"
#include "descriptors.hpp"
#include "structure_sizes.hpp"

namespace twinmem::fortran {
namespace {

/// Mirrors libgfortran's enumeration `bt`. Polymorphic arguments and `c_ptr` have higher numbers.
enum class BasicType : std::uint8_t { Integer = 1, Logical, Real, Complex, Derived, Character };

/// Mirrors the layout that gfortran 8 and later give to a `class(*)` argument of assumed rank.
struct ClassArgument {
  struct Bounds {
    std::ptrdiff_t stride, lower, upper;
  };
  struct TypeTable {
    std::int32_t hash;  ///< The hash is zero for `c_ptr`.
    std::size_t size;
  };

  void* data;
  std::size_t offset;
  std::size_t declared_bytes;  ///< For `p%x`, `declared_bytes` and `type` describe `p`.
  std::int32_t version;
  std::uint8_t rank;
  BasicType type;
  std::int16_t attribute;
  std::size_t span;  ///< Holds the strides' unit in bytes, but only for arrays of intrinsic types.
  std::array<Bounds, DescribedArray::max_rank> bounds;
  const TypeTable* dynamic_type;
  std::size_t characters;  ///< Holds a string's length, and is zero for other types.

  bool has_declared_type() const { return type <= BasicType::Character; }
  /// gfortran gives a character literal the type of an integer.
  bool is_text() const { return type == BasicType::Character || characters != 0; }
  bool is_intrinsic() const { return has_declared_type() && type != BasicType::Derived; }
};

std::size_t element_bytes_of(const ClassArgument& given) {
  return given.dynamic_type->size * (given.is_text() ? given.characters : 1);
}

int type_code_of(const ClassArgument& given) {
  const auto with_kind = [](int type, std::size_t bytes) {
    return type + static_cast<int>(bytes << CFI_type_kind_shift);
  };
  const std::size_t bytes = given.dynamic_type->size;
  switch (given.is_text() ? BasicType::Character : given.type) {
    case BasicType::Integer:
      return with_kind(CFI_type_Integer, bytes);
    case BasicType::Logical:
      return with_kind(CFI_type_Logical, bytes);
    case BasicType::Real:
      return with_kind(CFI_type_Real, bytes);
    case BasicType::Complex:
      return with_kind(CFI_type_Complex, bytes / 2);
    case BasicType::Character:
      return with_kind(CFI_type_Character, bytes);
    default:
      return CFI_type_struct;
  }
}

/// Returns whether the dynamic type is a number or a logical. gfortran identifies such a type by a hash of
/// its name.
bool has_intrinsic_dynamic_type(const ClassArgument& given) {
  const auto is_named = [&](std::string_view type, std::size_t kind) {
    std::uint32_t hash = 0;
    for (const char letter : fmt::format("{}({})", type, kind))
      hash = (hash * 65599U) + static_cast<std::uint32_t>(letter);
    return std::cmp_equal(hash % 100'000'000U, given.dynamic_type->hash);
  };
  const std::size_t bytes = given.dynamic_type->size;
  return is_named("INTEGER", bytes) || is_named("LOGICAL", bytes) || is_named("REAL", bytes) ||
         is_named("COMPLEX", bytes / 2);
}

struct Position {
  std::size_t offset;
  twinmem_block block;
};

std::optional<Position> position_in_block(const void* address) {
  const auto* const host = static_cast<const std::byte*>(twinmem_host_ptr(address));
  const auto* const first =
      host != nullptr ? host : static_cast<const std::byte*>(twinmem_device_ptr(address));
  twinmem_block block;
  if (first == nullptr || twinmem_find(first, &block) != TWINMEM_SUCCESS) return std::nullopt;
  return Position{static_cast<std::size_t>(
                      first - static_cast<const std::byte*>(host != nullptr ? block.host : block.device)),
                  block};
}

/// Classifies an array whose last upper bound is -1, which is also how gfortran marks an assumed size.
DescriptorState classify_ambiguous_size(const DescribedArray& array, std::ptrdiff_t last_extent) {
  const std::optional<Position> position = position_in_block(array.data);
  if (!position) return last_extent <= 0 ? DescriptorState::EmptyOrAssumedSize : DescriptorState::AssumedSize;
  // An assumed-size array cannot go on past the end of its block.
  const bool ends_with_block =
      last_extent > 0 && std::cmp_equal(array.contiguous_bytes(), position->block.bytes - position->offset);
  return ends_with_block ? DescriptorState::Valid : DescriptorState::AssumedSize;
}

std::size_t element_count(const DescribedArray& array) {
  std::size_t count = 1;
  for (const std::ptrdiff_t extent : std::span(array.extents).first(static_cast<std::size_t>(array.rank)))
    count *= static_cast<std::size_t>(extent);
  return count;
}

/// Classifies a pointer to a component of an intrinsic type. gfortran 12 gives a section of a pointer to a
/// component the wrong first address. Only a pointer that has a part of every structure in its block is known
/// to be right.
DescriptorState classify_component_pointer(const DescribedArray& array, std::size_t span) {
  const std::optional<Position> position = position_in_block(array.data);
  const bool whole =
      position && position->offset < span && element_count(array) * span == position->block.bytes;
  return whole ? DescriptorState::Valid : DescriptorState::ComponentPointer;
}

/// Returns whether the array's elements lie in more than one of a block's structures.
bool spans_structures(const DescribedArray& array, std::size_t offset, std::size_t structure_bytes) {
  auto first = static_cast<std::ptrdiff_t>(offset % structure_bytes);
  std::ptrdiff_t last = first + static_cast<std::ptrdiff_t>(array.element_bytes) - 1;
  for (std::size_t i = 0; std::cmp_less(i, array.rank); ++i) {
    const std::ptrdiff_t reach = (array.extents.at(i) - 1) * array.stride_bytes.at(i);
    (reach < 0 ? first : last) += reach;
  }
  return first < 0 || std::cmp_greater_equal(last, structure_bytes);
}

/// Classifies an array of a derived type. gfortran drops the stride of a pointer to a component of a derived
/// type, so the pointer looks like a contiguous array. Such a pointer is detected if the block is known to
/// hold longer structures. It is also detected if the block cannot be an array of this type, but divides into
/// one longer structure for each element.
DescriptorState classify_structures(const DescribedArray& array) {
  const std::size_t count = element_count(array);
  const std::optional<Position> position = count > 1 ? position_in_block(array.data) : std::nullopt;
  if (!position) return DescriptorState::Valid;
  const std::size_t offset = position->offset;
  const std::size_t block_bytes = position->block.bytes;
  if (offset == 0 && std::cmp_equal(array.contiguous_bytes(), block_bytes)) {
    record_structure_size(position->block, array.element_bytes);
    return DescriptorState::Valid;
  }
  const std::size_t structure_bytes = structure_size_of(position->block).value_or(0);
  if (structure_bytes > array.element_bytes && spans_structures(array, offset, structure_bytes))
    return DescriptorState::ComponentPointer;
  if (structure_bytes == array.element_bytes || array.contiguous_bytes() < 0) return DescriptorState::Valid;
  const bool block_of_this_type = offset % array.element_bytes == 0 && block_bytes % array.element_bytes == 0;
  const std::size_t alignment = std::gcd(array.element_bytes, alignof(double));
  const bool fits_as_component =
      block_bytes % (count * alignment) == 0 && offset + array.element_bytes <= block_bytes / count;
  return !block_of_this_type && fits_as_component ? DescriptorState::ComponentPointer
                                                  : DescriptorState::Valid;
}

DescriptorState classify(const ClassArgument& given, const DescribedArray& array, std::size_t span) {
  const std::span bounds = std::span(given.bounds).first(given.rank);
  if (array.element_bytes == 0) return DescriptorState::Empty;
  if (bounds.empty())
    return !given.has_declared_type() && given.dynamic_type->hash == 0 ? DescriptorState::Address
                                                                       : DescriptorState::Valid;
  const auto empty = [](const ClassArgument::Bounds& each) { return each.upper < each.lower; };
  if (std::ranges::any_of(bounds.first(bounds.size() - 1), empty)) return DescriptorState::Empty;
  const bool ambiguous_size = bounds.back().upper == -1;
  if (!ambiguous_size && empty(bounds.back())) return DescriptorState::Empty;
  if (given.has_declared_type() && array.element_bytes < given.declared_bytes)
    return DescriptorState::Component;
  // A component of a polymorphic array can be as long as the declared type.
  if (given.type == BasicType::Derived && has_intrinsic_dynamic_type(given))
    return DescriptorState::Component;
  if (ambiguous_size) return classify_ambiguous_size(array, -bounds.back().lower);
  if (span > array.element_bytes) return classify_component_pointer(array, span);
  return given.type == BasicType::Derived ? classify_structures(array) : DescriptorState::Valid;
}

}  // namespace
}  // namespace twinmem::fortran

/// Describes a `class(*)` argument. The module calls this function without `bind(c)`, so that gfortran passes
/// its own descriptor.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void twinmem_fortran_describe_class_(const void* argument,
                                                twinmem::fortran::DescribedArray* array) {
  using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)
  const auto& given = *static_cast<const ClassArgument*>(argument);
  const std::size_t element_bytes = element_bytes_of(given);
  const std::size_t span =
      given.rank != 0 && given.is_intrinsic() ? std::max(given.span, element_bytes) : element_bytes;
  *array = {given.data, element_bytes, {}, {}, given.rank, type_code_of(given), DescriptorState::Valid};
  for (std::size_t i = 0; i < given.rank; ++i) {
    const auto [stride, lower, upper] = given.bounds.at(i);
    array->extents.at(i) = std::max<std::ptrdiff_t>(upper - lower + 1, 0);
    array->stride_bytes.at(i) = static_cast<std::ptrdiff_t>(static_cast<std::size_t>(stride) * span);
  }
  array->state = classify(given, *array, span);
}
