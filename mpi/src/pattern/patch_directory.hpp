// Finds the neighbours of every patch with a distributed directory, so that no rank needs to know all
// patches.
//
// The domain is cut into bins a few patches wide, and a hash assigns each bin to a directory rank. A patch is
// sent to each directory rank that has a bin within reach of its ghosts. Any two neighbours therefore both
// arrive at the directory rank of the first point that they share, and that rank links them.
//
// Any number of patches without cells may lie in one place. On each rank, all but the first of such equal
// patches are duplicates. Duplicates are not linked with each other, so that the number of links does not
// grow quadratically.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/grid.hpp>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Returns `domain` with one cell and no ghosts on each unused axis. Throws `Error` if the domain is invalid.
Domain checked_domain(Domain domain);
/// Returns the signature of `domain`, with one line for each property that ranks must agree on.
std::string describe(const Domain& domain);
/// Returns `patches` with one cell on each unused axis. Throws `Error` for a patch that leaves the domain, or
/// that no array could hold.
std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain);

/// Holds, for each axis, the sum of the base-2 logarithms of the patches' widths with ghosts. The last
/// element is the number of patches. The caller adds these up over all ranks.
using PatchSizes = std::array<std::int64_t, 4>;
PatchSizes sizes_of(std::span<const Patch> patches, const Domain& domain);

/// Tells a directory rank about one patch.
struct PatchRecord {
  Patch patch;
  int rank;
  std::uint32_t index;         ///< Indexes the patches of `rank`.
  std::uint32_t is_duplicate;  ///< `is_duplicate` is 1 if the patch has a `LinkedPatch::duplicate_of`.
};

/// Tells a rank about one link of one of its patches.
struct FoundLink {
  std::uint32_t patch_index;  ///< Indexes the patches of the rank that receives the link.
  Link link;
};

/// Runs one rank's part of the search. Call `list`, `link` and `finish` in that order, and deliver the
/// messages that each step returns to the next step on the destination ranks.
class PatchDirectory {
 public:
  PatchDirectory(const Domain& domain, std::span<const Patch> own_patches, const PatchSizes& global_sizes,
                 int own_rank, int ranks);

  /// Returns the records of this rank's patches, by directory rank.
  ByRank<PatchRecord> list() const;
  /// Links the patches that this directory rank received, and returns the links that belong to other ranks.
  /// Throws `Error` if two patches overlap.
  ByRank<FoundLink> link(const ByRank<PatchRecord>& received);
  /// Adds the links that other ranks found, and returns this rank's patches with all their links.
  Subgrid finish(const ByRank<FoundLink>& found);

 private:
  std::int64_t bin_at(std::size_t axis, std::int64_t index) const;
  int directory_rank_of(const Point& bin) const;
  std::vector<int> directory_ranks_near(const Patch& patch) const;
  void find_links(const PatchRecord& from, std::span<const PatchRecord> all, const BoundsTree& tree,
                  std::vector<Link>& links) const;
  /// Returns true if this directory rank must link `from` with `neighbour`, moved by `shift`. The shift is a
  /// whole number of periods.
  bool is_responsible_for(const Patch& from, const Patch& neighbour, const Point& shift) const;

  Domain domain_;
  std::span<const Patch> own_patches_;
  Subgrid grid_;
  Point bin_cells_ = {};
  int own_rank_;
  int ranks_;
};

}  // namespace twinmem::mpi::detail
