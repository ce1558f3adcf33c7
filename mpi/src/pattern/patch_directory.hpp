// Finds the neighbours of every patch with the distributed directory of directory_bins.hpp. A patch reaches
// as far as its ghosts, and patches that only touch are neighbours too, since they share staggered values.
//
// Any number of patches without cells may lie in one place. On each rank, all but the first of such equal
// patches are duplicates. Duplicates are not linked with each other, so that the number of links does not
// grow quadratically.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pattern/directory_bins.hpp"
#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

BoxSizes sizes_of(std::span<const Patch> patches, const Domain& domain);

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
  PatchDirectory(const Domain& domain, std::span<const Patch> own_patches, const BoxSizes& global_sizes,
                 int own_rank, int ranks);

  /// Returns the records of this rank's patches, by directory rank.
  ByRank<PatchRecord> list() const;
  /// Links the patches that this directory rank received, and returns the links that belong to other ranks.
  /// Throws `Error` if two patches overlap.
  ByRank<FoundLink> link(const ByRank<PatchRecord>& received);
  /// Adds the links that other ranks found, and returns this rank's patches with all their links.
  Subgrid finish(const ByRank<FoundLink>& found);

 private:
  void find_links(const PatchRecord& from, std::span<const PatchRecord> all, const BoundsTree& tree,
                  std::vector<Link>& links) const;
  /// Returns true if this directory rank must link `from` with `neighbour`, moved by `shift`. The shift is a
  /// whole number of periods.
  bool is_responsible_for(const Patch& from, const Patch& neighbour, const Point& shift) const;

  Domain domain_;
  std::span<const Patch> own_patches_;
  Subgrid grid_;
  DirectoryBins bins_;
  int own_rank_;
};

}  // namespace twinmem::mpi::detail
