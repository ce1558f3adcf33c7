// Finding every patch's neighbours, with no rank that knows all patches.
//
// The domain is cut into bins a few patches wide, which are scattered over the ranks. A patch is listed with
// each rank that has a bin within reach of its ghosts. So any two neighbours are both listed with the rank
// that has the first point that they share, and that rank links them.
//
// Any number of patches without cells may lie in one place. Only each rank's first is linked with the others
// there, so that links do not grow with the square of their number.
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

/// Throws `Error` if there can be no such domain. In the result, axes that are ignored have one cell.
Domain checked_domain(Domain domain);
/// A line for each thing that ranks must agree on.
std::string describe(const Domain& domain);
/// Throws `Error` for a patch that leaves the domain, or that no array could hold.
std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain);

/// What ranks learn of each other's patches.
struct PatchSizes {
  std::array<std::int64_t, 4> sums =
      {};  ///< of the logarithms of their widths on each axis; then their count
  std::array<int, 3> fewest_cells = {};
};
PatchSizes sizes_of(std::span<const Patch> patches, const Domain& domain);

struct Listing {
  Patch patch;
  int rank;
  std::uint32_t index;    ///< among that rank's
  std::uint32_t repeats;  ///< 1 if the patch has a `LinkedPatch::same_as`
};

struct FoundLink {
  std::uint32_t observer;  ///< among the patches of the rank that is told
  Link link;
};

/// One rank's part. Its three steps have an exchange of letters between them.
class PatchDirectory {
 public:
  PatchDirectory(const Domain& domain, std::span<const Patch> mine, const PatchSizes& of_all_ranks,
                 int own_rank, int ranks);

  ByRank<Listing> list() const;
  /// Gives what it finds for other ranks. Throws `Error` if two patches overlap.
  ByRank<FoundLink> link(const ByRank<Listing>& listed);
  Subgrid finish(const ByRank<FoundLink>& found);

 private:
  std::int64_t bin_at(std::size_t axis, std::int64_t index) const;
  int keeper_of(const Point& bin) const;
  std::vector<int> keepers_near(const Patch& patch) const;
  void find_links(const Listing& observer, std::span<const Listing> all, const BoundsTree& tree,
                  std::vector<Link>& links) const;
  /// Whether this rank is the one to link the two, with `seen` moved by whole periods.
  bool links_here(const Patch& observer, const Patch& seen, const Point& shift) const;

  Domain domain_;
  std::span<const Patch> mine_;
  Subgrid grid_;
  Point bin_cells_ = {};
  int own_rank_;
  int ranks_;
};

}  // namespace twinmem::mpi::detail
