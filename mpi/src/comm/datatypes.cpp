#include "comm/datatypes.hpp"

#include <array>
#include <climits>
#include <cstdlib>

#include "core/types.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Describes how a datatype was constructed.
struct TypeContents {
  int combiner = MPI_COMBINER_NAMED;
  /// Holds the old type of a contiguous or duplicated datatype. The caller frees a derived old type.
  MPI_Datatype element = MPI_DATATYPE_NULL;

  bool predefined() const {
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
  }
};

TypeContents contents_of(MPI_Datatype type, bool with_element) {
  TypeContents contents;
  std::array<int, 1> count = {};
  std::array<MPI_Aint, 1> addresses = {};
#if MPI_VERSION >= 4
  // The calls that count in `int` abort for a datatype that was made with a large count.
  std::array<MPI_Count, 4> envelope = {};
  std::array<MPI_Count, 1> large_count = {};
  check(MPI_Type_get_envelope_c(type, envelope.data(), &envelope[1], &envelope[2], &envelope[3],
                                &contents.combiner),
        "MPI_Type_get_envelope_c");
  const auto get_contents = [&] {
    return MPI_Type_get_contents_c(type, envelope[0], 0, envelope[2], 1, count.data(), addresses.data(),
                                   large_count.data(), &contents.element);
  };
#else
  std::array<int, 3> envelope = {};
  check(MPI_Type_get_envelope(type, envelope.data(), &envelope[1], &envelope[2], &contents.combiner),
        "MPI_Type_get_envelope");
  const auto get_contents = [&] {
    return MPI_Type_get_contents(type, envelope[0], 0, 1, count.data(), addresses.data(), &contents.element);
  };
#endif
  if (with_element && (contents.combiner == MPI_COMBINER_CONTIGUOUS || contents.combiner == MPI_COMBINER_DUP))
    check(get_contents(), "MPI_Type_get_contents");
  return contents;
}

/// Returns true for a predefined datatype, and for a datatype built from a predefined datatype only by
/// `MPI_Type_contiguous` and `MPI_Type_dup`.
bool known_to_be_in_order(MPI_Datatype type) {
  TypeContents contents = contents_of(type, true);
  if (contents.element == MPI_DATATYPE_NULL) return contents.predefined();
  const bool in_order = known_to_be_in_order(contents.element);
  if (!contents_of(contents.element, false).predefined()) MPI_Type_free(&contents.element);
  return in_order;
}

}  // namespace

Footprint footprint_of(std::size_t count, MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL) throw Error("twinmem: a message's datatype is MPI_DATATYPE_NULL");
  MPI_Count size = 0;
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Count true_extent = 0;
  Footprint footprint;
  check(MPI_Type_size_x(type, &size), "MPI_Type_size_x");
  MPI_Type_get_extent_x(type, &lower, &extent);
  MPI_Type_get_true_extent_x(type, &footprint.offset, &true_extent);
  if (count == 0 || size == 0) return {};
  footprint.element_bytes = static_cast<std::size_t>(size);
  footprint.contiguous = size == true_extent && (count == 1 || extent == size);
  footprint.in_order = known_to_be_in_order(type);
  const std::size_t spread = checked_product(count - 1, static_cast<std::size_t>(std::abs(extent)));
  if (spread > max_bytes) throw_size_overflow(count, footprint.element_bytes);
  footprint.bytes = spread + static_cast<std::size_t>(true_extent);
  if (extent < 0) footprint.offset -= static_cast<MPI_Count>(spread);
  return footprint;
}

IntCount::IntCount(std::size_t count, MPI_Datatype type) : count_(static_cast<int>(count)), type_(type) {
  if (count <= INT_MAX) return;
  constexpr std::size_t block = std::size_t{1} << 30U;
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  std::array<MPI_Datatype, 2> types = {MPI_DATATYPE_NULL, type};
  const std::array<int, 2> lengths = {static_cast<int>(count / block), static_cast<int>(count % block)};
  const std::array<MPI_Aint, 2> offsets = {0, static_cast<MPI_Aint>(count / block * block) * extent};
  check(MPI_Type_contiguous(block, type, types.data()), "MPI_Type_contiguous");
  check(MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &type_),
        "MPI_Type_create_struct");
  MPI_Type_free(types.data());
  MPI_Type_commit(&type_);
  count_ = 1;
  derived_ = true;
}

}  // namespace twinmem::mpi::detail
