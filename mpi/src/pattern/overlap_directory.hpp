// Finds where the source patches of a redistribution overlap its target patches, with the distributed
// directory of directory_bins.hpp. The caller sends the messages between the steps; nothing here
// communicates.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pattern/directory_bins.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Describes cells that lie in one patch, and in one periodic image of the domain.
struct PatchPart {
  Patch in_domain;
  std::array<int, 3> in_patch;  ///< This is the index of the part's first cell in its patch.
  int rank;
  std::uint32_t patch;
  std::uint32_t is_target;
};

/// Describes the cells that one source patch gives to one target patch. Both parts have the same `in_domain`.
struct Overlap {
  PatchPart from;
  PatchPart to;
};

/// Cuts a rank's patches at the periodic edges, and returns the parts that have cells.
std::vector<PatchPart> parts_of(const Domain& domain, std::span<const Patch> sources,
                                std::span<const Patch> targets, int own_rank);
BoxSizes sizes_of(std::span<const PatchPart> parts);

/// Returns the parts by directory rank.
ByRank<PatchPart> list_parts(std::span<const PatchPart> parts, const DirectoryBins& bins);

/// Returns the overlaps that the directory rank `own_rank` must report, once for the rank of each end. Throws
/// `Error` if two sources overlap.
ByRank<Overlap> find_overlaps(const ByRank<PatchPart>& received, const Domain& domain,
                              const DirectoryBins& bins, int own_rank);

}  // namespace twinmem::mpi::detail
