#include "descriptors.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "crossing.hpp"

namespace twinmem::fortran {
namespace {

struct Position {
  std::size_t offset;
  std::size_t block_bytes;
};

std::optional<Position> position_in_block(const void* address) {
  const auto* const host = static_cast<const std::byte*>(twinmem_host_ptr(address));
  const auto* const first =
      host != nullptr ? host : static_cast<const std::byte*>(twinmem_device_ptr(address));
  twinmem_block block;
  if (first == nullptr || twinmem_find(first, &block) != TWINMEM_SUCCESS) return std::nullopt;
  return Position{static_cast<std::size_t>(
                      first - static_cast<const std::byte*>(host != nullptr ? block.host : block.device)),
                  block.bytes};
}

/// For an array whose last extent is given as -1.
Verdict judge_unknown_extent(const CFI_cdesc_t& array, const CFI_dim_t& last) {
  if (last.extent != -1) return Verdict::AssumedSize;  // a section's lower bound is 1, and this one's is not
  const std::optional<Position> position = position_in_block(array.base_addr);
  if (!position) return Verdict::Empty;
  return position->offset == 0 ? Verdict::AssumedSize : Verdict::EmptyOrAssumedSize;
}

}  // namespace

Verdict judge(const CFI_cdesc_t& array, const Facts& facts) {
  const std::span dimensions(&array.dim[0], static_cast<std::size_t>(array.rank));
  if (dimensions.empty()) return Verdict::Sound;
  const auto empty = [](const CFI_dim_t& dimension) { return dimension.extent <= 0; };
  if (std::ranges::any_of(dimensions.first(dimensions.size() - 1), empty)) return Verdict::Empty;
  if (facts.last_extent == -1) return judge_unknown_extent(array, dimensions.back());
  if (facts.span == 0 && dimensions.back().extent == -1) return Verdict::AssumedSize;
  if (empty(dimensions.back()) || array.elem_len == 0) return Verdict::Empty;
  if (facts.span <= array.elem_len) return Verdict::Sound;

  // The elements are parts of larger ones: either their declared type is shorter than their dynamic one, or
  // the array is a pointer to a component. gfortran 12 gives a section of such a pointer the wrong first
  // address, so only one that has a part of every structure in its block is known to be right.
  if (array.type == CFI_type_struct) return Verdict::Polymorphic;
  std::size_t elements = 1;
  for (const CFI_dim_t& dimension : dimensions) elements *= static_cast<std::size_t>(dimension.extent);
  const std::optional<Position> position = position_in_block(array.base_addr);
  const bool whole =
      !position || (position->offset < facts.span && elements * facts.span == position->block_bytes);
  return whole ? Verdict::Sound : Verdict::ComponentSection;
}

void* address_on(int side, const void* first, bool empty) {
  constexpr int in_place = 2;
  if (detail::enumerator(side, in_place, "side") == in_place && !empty)
    return const_cast<void*>(first);  // NOLINT(*-const-cast)
  if (empty) return nullptr;
  void* const address = detail::side_ptr(first, static_cast<Side>(side));
  if (address != nullptr) return address;
  throw InvalidPointer(
      "twinmem: an array has no such side; allocate it with twinmem, adopt it, or give TWINMEM_IN_PLACE");
}

std::string_view objection_to(Verdict verdict) {
  if (verdict == Verdict::Polymorphic) {
    return "its elements are longer than their declared type, as a polymorphic array's are; pass it inside "
           "'select type', or pass the whole structures";
  }
  if (verdict == Verdict::ComponentSection) {
    return "it is part of a pointer to a component, whose address gfortran can get wrong; pass that section "
           "of the whole structures";
  }
  return "an assumed-size array has no known end; pass a section of it. (If this is an empty section, give "
         "it an upper bound one below its lower.)";
}

}  // namespace twinmem::fortran

/// The module calls this without `bind(c)`, and so passes gfortran's own descriptor, which has begun this way
/// since gfortran 8.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t twinmem_fortran_span_(const void* descriptor) {
  struct Head {
    void* first;
    std::size_t offset;
    std::size_t element_bytes;
    std::uint64_t version_rank_and_type;
    std::size_t span;
  };
  return static_cast<const Head*>(descriptor)->span;
}
