// This file follows a datatype's constructors down to the predefined types, and builds its layout and its
// packed type on the way back.
#include "datatype/analysis.hpp"

#include <fmt/core.h>

#include <deque>

#include "datatype/int_count.hpp"

namespace twinmem::mpi::detail {
namespace {

using Numbers = std::span<const MPI_Count>;

std::size_t unsigned_count(MPI_Count count) { return static_cast<std::size_t>(count); }

std::size_t size_of_type(MPI_Datatype type) {
  MPI_Count size = 0;
  check(MPI_Type_size_x(type, &size), "MPI_Type_size_x");
  return unsigned_count(size);
}

std::int64_t extent_of_type(MPI_Datatype type) {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  check(MPI_Type_get_extent_x(type, &lower, &extent), "MPI_Type_get_extent_x");
  return extent;
}

/// Returns the type of the value in a pair for `MPI_MINLOC` that may have padding, or else a null type.
MPI_Datatype value_of_padded_pair(MPI_Datatype type) {
  if (type == MPI_SHORT_INT) return MPI_SHORT;
  if (type == MPI_LONG_INT) return MPI_LONG;
  if (type == MPI_DOUBLE_INT) return MPI_DOUBLE;
  return type == MPI_LONG_DOUBLE_INT ? MPI_LONG_DOUBLE : MPI_DATATYPE_NULL;
}

class TypeAnalyser {
 public:
  TypeAnalysis analyse(MPI_Datatype type) && {
    const TypedSubtree whole = part_of(type);
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    check(MPI_Type_get_extent_x(type, &lower, &extent), "MPI_Type_get_extent_x");
    TypeAnalysis analysis = {whole.tree.bytes, extent, whole.tree.bounds, whole.tree.is_run(), true, {}, {}};
    if (analysis.size == 0) return analysis;
    analysis.is_dense =
        analysis.is_run && lower == 0 && analysis.bounds.lower == 0 && analysis.bounds.upper == extent;
    analysis.layout = std::move(builder_).finish(whole.tree, extent);
    analysis.packed = whole.unit == type ? OwnedType(type) : committed(packed_struct_of({whole}));
    return analysis;
  }

 private:
  /// Describes a sequence of bytes, whose type signature is that of `unit` repeated. `unit` has no gaps.
  struct TypedSubtree {
    Subtree tree;
    MPI_Datatype unit = MPI_DATATYPE_NULL;
  };

  TypedSubtree part_of(MPI_Datatype type) {
    const std::size_t size = size_of_type(type);
    if (size == 0) return {};
    if (++depth_ > deepest_nesting)
      throw Error(fmt::format("twinmem: a datatype is nested more than {} deep", deepest_nesting));
    const TypedSubtree part = is_predefined(type) ? predefined(type, size) : derived(constructor_of(type));
    --depth_;
    if (part.tree.bytes != size) {
      throw Error(fmt::format("twinmem: a datatype's constructor gives {} bytes, but MPI says that it has {}",
                              part.tree.bytes, size));
    }
    return part;
  }

  TypedSubtree predefined(MPI_Datatype type, std::size_t size) {
    MPI_Datatype value = value_of_padded_pair(type);
    if (value == MPI_DATATYPE_NULL) return {Subtree::run(size), type};
    const std::size_t value_bytes = size - sizeof(int);
    const auto index_at = static_cast<std::int64_t>(round_up(value_bytes, alignof(int)));
    return sequence(
        {{Subtree::run(value_bytes), value}, {Subtree::run(sizeof(int)).shifted(index_at), MPI_INT}});
  }

  TypedSubtree derived(const Constructor& constructor) {
    const Numbers numbers = constructor.numbers;
    if (constructor.combiner == MPI_COMBINER_STRUCT) return structure(numbers, constructor.types);
    MPI_Datatype old_type = constructor.types.at(0).get();
    const TypedSubtree old = part_of(old_type);
    return {arrange(constructor.combiner, numbers, old.tree, extent_of_type(old_type)), old.unit};
  }

  /// Applies a constructor that takes one old type, whose elements lie `extent` apart.
  Subtree arrange(int combiner, Numbers numbers, const Subtree& old, std::int64_t extent) {
    const auto block = [&](MPI_Count length) { return builder_.repeat(old, unsigned_count(length), extent); };
    const auto indexed = [&](bool has_one_length, std::int64_t displacement_unit) {
      const Numbers displacements = numbers.last(unsigned_count(numbers[0]));
      std::vector<Subtree> blocks;
      blocks.reserve(displacements.size());
      for (std::size_t i = 0; i < displacements.size(); ++i)
        blocks.push_back(
            block(numbers[has_one_length ? 1 : 1 + i]).shifted(displacements[i] * displacement_unit));
      return builder_.concatenate(std::move(blocks));
    };
    switch (combiner) {
      case MPI_COMBINER_DUP:
      case MPI_COMBINER_RESIZED:
        return old;
      case MPI_COMBINER_CONTIGUOUS:
        return block(numbers[0]);
      case MPI_COMBINER_VECTOR:
        return builder_.repeat(block(numbers[1]), unsigned_count(numbers[0]), numbers[2] * extent);
      case MPI_COMBINER_HVECTOR:
        return builder_.repeat(block(numbers[1]), unsigned_count(numbers[0]), numbers[2]);
      case MPI_COMBINER_INDEXED:
        return indexed(false, extent);
      case MPI_COMBINER_HINDEXED:
        return indexed(false, 1);
      case MPI_COMBINER_INDEXED_BLOCK:
        return indexed(true, extent);
      case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed(true, 1);
      case MPI_COMBINER_SUBARRAY:
        return subarray(numbers, old, extent);
      case MPI_COMBINER_DARRAY:
        return distributed_array(numbers, old, extent);
      default:
        throw Error(fmt::format("twinmem: a datatype has the unknown combiner {}", combiner));
    }
  }

  /// Returns the axis that is the `nth` fastest in memory.
  static std::size_t axis_in_order(std::size_t nth, std::size_t axes, MPI_Count order) {
    return order == MPI_ORDER_FORTRAN ? nth : axes - 1 - nth;
  }

  Subtree subarray(Numbers numbers, Subtree tree, std::int64_t stride) {
    const std::size_t axes = unsigned_count(numbers[0]);
    const Numbers sizes = numbers.subspan(1, axes);
    const Numbers subsizes = numbers.subspan(1 + axes, axes);
    const Numbers starts = numbers.subspan(1 + (2 * axes), axes);
    for (std::size_t nth = 0; nth < axes; ++nth) {
      const std::size_t axis = axis_in_order(nth, axes, numbers.back());
      tree = builder_.repeat(tree, unsigned_count(subsizes[axis]), stride).shifted(starts[axis] * stride);
      stride *= sizes[axis];
    }
    return tree;
  }

  /// Treats each distribution as block-cyclic: a rank has some whole blocks, and perhaps part of another.
  Subtree distributed_array(Numbers numbers, Subtree tree, std::int64_t stride) {
    const std::size_t axes = unsigned_count(numbers[2]);
    const Numbers sizes = numbers.subspan(3, axes);
    const Numbers distributions = numbers.subspan(3 + axes, axes);
    const Numbers block_lengths = numbers.subspan(3 + (2 * axes), axes);
    const Numbers ranks_along = numbers.subspan(3 + (3 * axes), axes);
    for (std::size_t nth = 0; nth < axes; ++nth) {
      const std::size_t axis = axis_in_order(nth, axes, numbers.back());
      const MPI_Count ranks = ranks_along[axis];
      MPI_Count coordinate = numbers[1];  // The grid of ranks is row-major, whatever the array's order.
      for (const MPI_Count later : ranks_along.subspan(axis + 1)) coordinate /= later;
      MPI_Count length = block_lengths[axis];
      if (length == MPI_DISTRIBUTE_DFLT_DARG || distributions[axis] == MPI_DISTRIBUTE_NONE)
        length = distributions[axis] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[axis] + ranks - 1) / ranks;
      const MPI_Count first = coordinate % ranks * length;
      const MPI_Count period = ranks * length;
      const MPI_Count whole_blocks = std::max<MPI_Count>(sizes[axis] - first + period - length, 0) / period;
      const MPI_Count rest_at = first + (whole_blocks * period);
      const auto block = [&](MPI_Count from, MPI_Count count) {
        return builder_.repeat(tree, unsigned_count(std::max<MPI_Count>(count, 0)), stride)
            .shifted(from * stride);
      };
      tree = builder_.concatenate({builder_.repeat(block(first, whole_blocks == 0 ? 0 : length),
                                                   unsigned_count(whole_blocks), period * stride),
                                   block(rest_at, sizes[axis] - rest_at)});
      stride *= sizes[axis];
    }
    return tree;
  }

  TypedSubtree structure(Numbers numbers, const std::vector<OwnedType>& types) {
    const Numbers lengths = numbers.subspan(1, types.size());
    const Numbers displacements = numbers.last(types.size());
    std::vector<TypedSubtree> members;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const TypedSubtree member = lengths[i] == 0 ? TypedSubtree() : part_of(types[i].get());
      if (member.tree.bytes == 0) continue;
      const Subtree block =
          builder_.repeat(member.tree, unsigned_count(lengths[i]), extent_of_type(types[i].get()));
      members.push_back({block.shifted(displacements[i]), member.unit});
    }
    return sequence(members);
  }

  /// Returns the parts one after the other. There is at least one, and none is empty.
  TypedSubtree sequence(const std::vector<TypedSubtree>& parts) {
    std::vector<Subtree> trees;
    trees.reserve(parts.size());
    for (const TypedSubtree& part : parts) trees.push_back(part.tree);
    MPI_Datatype unit = parts.front().unit;
    if (!std::ranges::all_of(parts, [&](const TypedSubtree& part) { return part.unit == unit; }))
      unit = units_.emplace_back(packed_struct_of(parts)).get();
    return {builder_.concatenate(std::move(trees)), unit};
  }

  static OwnedType packed_struct_of(const std::vector<TypedSubtree>& parts) {
    std::deque<IntCount> counted;
    std::vector<int> lengths;
    std::vector<MPI_Aint> displacements;
    std::vector<MPI_Datatype> types;
    MPI_Aint bytes = 0;
    for (const TypedSubtree& part : parts) {
      const IntCount& member = counted.emplace_back(part.tree.bytes / size_of_type(part.unit), part.unit);
      lengths.push_back(member.count());
      types.push_back(member.type());
      displacements.push_back(std::exchange(bytes, bytes + static_cast<MPI_Aint>(part.tree.bytes)));
    }
    MPI_Datatype made = MPI_DATATYPE_NULL;
    check(MPI_Type_create_struct(static_cast<int>(types.size()), lengths.data(), displacements.data(),
                                 types.data(), &made),
          "MPI_Type_create_struct");
    return placed_at(OwnedType(made).get(), 0, bytes);
  }

  /// Each level takes about 1 KiB of the stack.
  static constexpr int deepest_nesting = 2000;

  int depth_ = 0;
  LayoutBuilder builder_;
  std::vector<OwnedType> units_;
};

}  // namespace

TypeAnalysis analyse(MPI_Datatype type) { return TypeAnalyser().analyse(type); }

}  // namespace twinmem::mpi::detail
