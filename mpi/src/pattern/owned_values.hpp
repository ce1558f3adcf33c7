// Says which values a rank contributes to a reduction over a field, so that every value counts once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pattern/index_pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Describes values that lie in one box of one of a field's arrays.
struct CountedBox {
  std::size_t patch;
  IndexBox box;  ///< Its indices count from the array's first ghost.
  Point origin;  ///< This is the index in the whole domain of the array's first ghost.
};

/// Finds the values that a rank counts, for one kind of plan.
class Ownership {
 public:
  /// Says how a value's index in the whole domain gives its position, by which a minimum breaks ties.
  struct Positions {
    /// The indices lie below these extents. They are 0 if `ids` gives the positions.
    std::array<std::int64_t, 3> extents;
    std::span<const GlobalId> ids = {};
  };

  Ownership() = default;
  Ownership(const Ownership&) = delete;
  Ownership& operator=(const Ownership&) = delete;
  virtual ~Ownership() = default;

  virtual std::vector<CountedBox> boxes_of(const FieldLayout& field) const = 0;
  virtual Positions positions() const = 0;
  /// Returns a bit for each entry of a list, if only some of the entries in its box count.
  virtual std::span<const std::uint32_t> counted_entries() const { return {}; }
  /// Throws `Error` if the plan cannot count each of the field's values once, or cannot give a value's place
  /// although `needs_place` is true.
  virtual void check(const FieldLayout& /*field*/, FieldName /*name*/, bool /*needs_place*/) const {}
  /// Returns false if the rank has no arrays, and so need not know the types of the fields.
  virtual bool has_arrays() const { return true; }
};

/// Places a rank's patches in the whole domain.
struct GridPlacement {
  struct PlacedPatch {
    Point first;
    /// These are the cells of the patches that touch this one, counted from its first cell.
    std::vector<IndexBox> touching = {};
    /// The patch has a wall with cells behind it. Those cells are not in `touching`.
    bool has_inner_wall = false;
  };

  std::vector<PlacedPatch> patches;
  Point domain_cells = {};
  bool is_consistent = true;  ///< It is false if the neighbours that the program listed fit no one domain.
  /// Counts the groups of a `HaloPlan`'s ranks that have cells, and that no neighbours join to each other.
  int separate_grids = 0;
};

/// Places the patches of a `PatchPlan`, which know their first cells.
GridPlacement placement_of(const Subgrid& grid);

/// A staggered value counts for the patch that has the cell above it, or else for one that has a cell below
/// it. A surface field counts for the patches that have index 0 of its missing axes.
class GridOwnership final : public Ownership {
 public:
  /// `grid` must outlive this object.
  GridOwnership(const Subgrid& grid, GridPlacement placement)
      : grid_(grid), placement_(std::move(placement)) {}

  std::vector<CountedBox> boxes_of(const FieldLayout& field) const override;
  Positions positions() const override;
  void check(const FieldLayout& field, FieldName name, bool needs_place) const override;
  bool has_arrays() const override { return !placement_.patches.empty(); }

 private:
  const Subgrid& grid_;
  GridPlacement placement_;
};

/// An entry counts unless it is a ghost. A shared node counts for the first entry of the lowest rank that has
/// it.
class EntryOwnership final : public Ownership {
 public:
  /// `lists` must outlive this object.
  EntryOwnership(const IndexLists& lists, int own_rank, int ranks);

  std::vector<CountedBox> boxes_of(const FieldLayout& field) const override;
  Positions positions() const override;
  std::span<const std::uint32_t> counted_entries() const override { return counted_; }

 private:
  const IndexLists& lists_;
  int own_rank_;
  int ranks_;
  std::int64_t end_ = 0;                // No entry from this one on counts.
  std::vector<std::uint32_t> counted_;  // It is empty if all entries before `end_` count.
};

}  // namespace twinmem::mpi::detail
