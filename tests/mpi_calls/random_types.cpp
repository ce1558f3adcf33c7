#include "mpi_calls/random_types.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace twinmem::test {

int size_of(MPI_Datatype type) {
  int size = 0;
  MPI_Type_size(type, &size);
  return size;
}

MPI_Aint extent_of(MPI_Datatype type) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  return extent;
}

std::pair<MPI_Aint, MPI_Aint> true_bounds(MPI_Datatype type, int count) {
  if (count == 0 || size_of(type) == 0) return {0, 0};
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_true_extent(type, &lower, &extent);
  const MPI_Aint last = (count - 1) * extent_of(type);
  return {lower + std::min<MPI_Aint>(last, 0), lower + extent + std::max<MPI_Aint>(last, 0)};
}

/// Some MPIs' own results on host buffers are wrong for some datatypes, so they cannot be the reference.
/// MPICH and Open MPI 5 misplace data next to a padded pair inside a derived type, and can fail when they
/// split a long message of a nested type. MPICH also takes some types with a negative extent inside to be
/// contiguous.
#ifdef MPICH
constexpr bool on_mpich = true;
#else
constexpr bool on_mpich = false;
#endif
#if OMPI_MAJOR_VERSION == 4
constexpr bool on_open_mpi_4 = true;
#else
constexpr bool on_open_mpi_4 = false;
#endif

class RandomTypes::Maker {
 public:
  Maker(RandomTypes& owner, unsigned signature, unsigned layout)
      : owner_(owner), signature_(signature), layout_(layout), unaligned_(layout_.one_in(3)) {}

  MPI_Datatype make() {
    const int depth = signature_.between(0, 4);
    allows_pairs_ = depth == 0 || on_open_mpi_4;
    return of_depth(depth);
  }

 private:
  MPI_Datatype of_depth(int depth) {
    if (depth == 0) {
      const std::array<MPI_Datatype, 8> types = {MPI_CHAR,      MPI_SHORT,     MPI_INT,
                                                 MPI_DOUBLE,    MPI_DOUBLE,    MPI_C_DOUBLE_COMPLEX,
                                                 MPI_SHORT_INT, MPI_DOUBLE_INT};
      const int chosen = signature_.between(0, allows_pairs_ ? 7 : 5);
      note("predefined", chosen);
      return types.at(static_cast<std::size_t>(chosen));
    }
    MPI_Datatype made = MPI_DATATYPE_NULL;
    const int constructor = signature_.between(0, 7);
    if (constructor < 2) {
      structure(depth, made);
    } else if (constructor < 4) {
      vector(of_depth(depth - 1), made);
    } else if (constructor < 6) {
      indexed(of_depth(depth - 1), made);
    } else if (constructor == 6) {
      subarray(resized(of_depth(depth - 1), false), made);
    } else {
      distributed_array(resized(of_depth(depth - 1), false), made);
    }
    MPI_Datatype type = owner_.keep(made);
    if (size_of(type) == 0) {
      MPI_Type_contiguous(0, MPI_INT, &made);
      return owner_.keep(made);
    }
    if (layout_.one_in(8)) {
      MPI_Type_dup(type, &made);
      type = owner_.keep(made);
    }
    const auto [lower, upper] = true_bounds(type, 1);
    return extent_of(type) < upper - lower || layout_.one_in(4) ? resized(type, true) : type;
  }

  template <class... Arguments>
  void note(std::string_view constructor, const Arguments&... arguments) {
    owner_.description_ += fmt::format("{}{} ", constructor, std::tuple(arguments...));
  }

  MPI_Aint gap() { return layout_.between(0, 2) * MPI_Aint{unaligned_ ? 3 : 16}; }
  int length() { return signature_.one_in(12) ? 0 : signature_.between(1, 3); }

  MPI_Datatype resized(MPI_Datatype type, bool may_run_backwards) {
    const auto [lower, upper] = true_bounds(type, 1);
    const bool backwards = may_run_backwards && !on_mpich && layout_.one_in(3);
    const MPI_Aint extent = (std::max<MPI_Aint>(upper - lower, 2) + gap()) * (backwards ? -1 : 1);
    const MPI_Aint new_lower = may_run_backwards ? lower - gap() : 0;
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(type, new_lower, extent, &made);
    note("resized", new_lower, extent);
    return owner_.keep(made);
  }

  void vector(MPI_Datatype old, MPI_Datatype& made) {
    const int count = length();
    const int block = length();
    // Open MPI takes a stride of -1 byte to mean the extent, so no stride here has that value.
    const int stride = std::max(block + layout_.between(0, 2), 2) * (layout_.one_in(3) ? -1 : 1);
    const int form = layout_.between(0, 2);
    const MPI_Aint bytes = (stride * std::abs(extent_of(old))) + (stride < 0 ? -gap() : gap());
    note("vector", form, count, block, stride, bytes);
    if (form == 0) MPI_Type_contiguous(count * block, old, &made);
    if (form == 1) MPI_Type_vector(count, block, stride, old, &made);
#if MPI_VERSION >= 4
    if (form == 2) MPI_Type_create_hvector_c(count, block, bytes, old, &made);
#else
    if (form == 2) MPI_Type_create_hvector(count, block, bytes, old, &made);
#endif
  }

  std::vector<std::size_t> order_of(std::size_t blocks) {
    std::vector<std::size_t> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    if (layout_.one_in(2)) std::ranges::shuffle(order, layout_.engine());
    return order;
  }

  /// Returns byte displacements at which the blocks do not overlap.
  std::vector<MPI_Aint> place(const std::vector<int>& lengths, const std::vector<MPI_Datatype>& types) {
    std::vector<MPI_Aint> displacements(lengths.size());
    MPI_Aint next = -gap();
    for (const std::size_t block : order_of(lengths.size())) {
      const auto [lower, upper] = true_bounds(types[block], lengths[block]);
      displacements[block] = next - lower;
      next += upper - lower + gap();
    }
    return displacements;
  }

  void indexed(MPI_Datatype old, MPI_Datatype& made) {
    const int count = signature_.between(1, 4);
    const bool has_one_length = signature_.one_in(2);
    std::vector<int> lengths(static_cast<std::size_t>(count), length());
    if (!has_one_length) std::ranges::generate(lengths, [&] { return length(); });
    if (layout_.one_in(2)) {
      const std::vector<MPI_Aint> at = place(lengths, std::vector(lengths.size(), old));
      note("hindexed", lengths, at);
      has_one_length ? MPI_Type_create_hindexed_block(count, lengths[0], at.data(), old, &made)
                     : MPI_Type_create_hindexed(count, lengths.data(), at.data(), old, &made);
      return;
    }
    std::vector<int> at(lengths.size());
    int next = layout_.between(-2, 2);
    for (const std::size_t block : order_of(lengths.size()))
      at[block] = std::exchange(next, next + lengths[block] + layout_.between(0, 1));
    note("indexed", lengths, at);
    has_one_length ? MPI_Type_create_indexed_block(count, lengths[0], at.data(), old, &made)
                   : MPI_Type_indexed(count, lengths.data(), at.data(), old, &made);
  }

  void structure(int depth, MPI_Datatype& made) {
    std::vector<int> lengths;
    std::vector<MPI_Datatype> types;
    for (int members = signature_.between(1, 3); members > 0; --members) {
      lengths.push_back(length());
      types.push_back(of_depth(signature_.between(0, depth - 1)));
      // Open MPI ignores the padding that an empty member adds to a struct's extent.
      if (size_of(types.back()) == 0) lengths.back() = 0;
    }
    const std::vector<MPI_Aint> at = place(lengths, types);
    note("struct", lengths, at);
    MPI_Type_create_struct(static_cast<int>(types.size()), lengths.data(), at.data(), types.data(), &made);
  }

  void subarray(MPI_Datatype old, MPI_Datatype& made) {
    const int axes = signature_.between(1, 3);
    std::vector<int> sizes;
    std::vector<int> subsizes;
    std::vector<int> starts;
    for (int axis = 0; axis < axes; ++axis) {
      subsizes.push_back(signature_.between(1, 2));
      starts.push_back(layout_.between(0, 1));
      sizes.push_back(subsizes.back() + starts.back() + layout_.between(0, 1));
    }
    const int order = layout_.one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    note("subarray", sizes, subsizes, starts, order);
#if MPI_VERSION >= 4
    const auto large = [](const std::vector<int>& values) {
      return std::vector<MPI_Count>(values.begin(), values.end());
    };
    if (layout_.one_in(2)) {
      MPI_Type_create_subarray_c(axes, large(sizes).data(), large(subsizes).data(), large(starts).data(),
                                 order, old, &made);
      return;
    }
#endif
    MPI_Type_create_subarray(axes, sizes.data(), subsizes.data(), starts.data(), order, old, &made);
  }

  void distributed_array(MPI_Datatype old, MPI_Datatype& made) {
    const int axes = signature_.between(1, 2);
    std::vector<int> sizes;
    std::vector<int> distributions;
    std::vector<int> blocks;
    std::vector<int> ranks_along;
    int ranks = 1;
    for (int axis = 0; axis < axes; ++axis) {
      const int kind = signature_.between(0, 3);
      sizes.push_back(signature_.between(2, 7));
      ranks_along.push_back(kind == 0 ? 1 : signature_.between(1, 3));
      ranks *= ranks_along.back();
      distributions.push_back(kind == 0   ? MPI_DISTRIBUTE_NONE
                              : kind == 1 ? MPI_DISTRIBUTE_BLOCK
                                          : MPI_DISTRIBUTE_CYCLIC);
      const int shortest = kind == 1 ? (sizes.back() + ranks_along.back() - 1) / ranks_along.back() : 1;
      blocks.push_back(kind == 0 || signature_.one_in(2) ? MPI_DISTRIBUTE_DFLT_DARG
                                                         : shortest + signature_.between(0, 2));
    }
    const int rank = signature_.between(0, ranks - 1);
    const int order = layout_.one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    if (size_of(old) == 0) {  // Open MPI refuses this old type.
      MPI_Type_dup(old, &made);
      return;
    }
    note("darray", rank, sizes, distributions, blocks, ranks_along, order);
#if MPI_VERSION >= 4
    if (layout_.one_in(2)) {
      MPI_Type_create_darray_c(ranks, rank, axes, std::vector<MPI_Count>(sizes.begin(), sizes.end()).data(),
                               distributions.data(), blocks.data(), ranks_along.data(), order, old, &made);
      return;
    }
#endif
    MPI_Type_create_darray(ranks, rank, axes, sizes.data(), distributions.data(), blocks.data(),
                           ranks_along.data(), order, old, &made);
  }

  RandomTypes& owner_;
  Random signature_;
  Random layout_;
  bool unaligned_;
  bool allows_pairs_ = true;
};

RandomTypes::~RandomTypes() {
  for (MPI_Datatype& type : types_) MPI_Type_free(&type);
}

MPI_Datatype RandomTypes::keep(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return types_.emplace_back(type);
}

MPI_Datatype RandomTypes::make(unsigned signature, unsigned layout) {
  description_ += "\n  ";
  MPI_Datatype type = Maker(*this, signature, layout).make();
  return !on_open_mpi_4 && size_of(type) > 150 ? make(signature + 1, layout) : type;
}

MPI_Datatype RandomTypes::make_ordinary(unsigned signature, unsigned layout) {
  MPI_Datatype type = make(signature, layout);
  if (size_of(type) == 0) return MPI_INT;
  const auto [lower, upper] = true_bounds(type, 1);
  const MPI_Aint extent = std::max(std::abs(extent_of(type)), upper - lower);
  const MPI_Aint shift = -lower;
  MPI_Type_create_hindexed_block(1, 1, &shift, type, &type);
  MPI_Type_create_resized(keep(type), 0, extent, &type);
  return keep(type);
}

}  // namespace twinmem::test
