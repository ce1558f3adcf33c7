// Communicates over `MPI_COMM_WORLD` with plain MPI, because twinmem may be what has failed.
#pragma once

#include <mpi.h>

#include <numeric>
#include <string>
#include <vector>

#include "findings.hpp"

namespace twinmem::info {

inline int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

inline bool true_on_all_ranks(bool holds) {
  int all = holds ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return all != 0;
}

/// Returns every rank's value on rank 0, and an empty vector on the other ranks.
template <class T>
std::vector<T> gather_to_root(const T& mine) {
  const std::string text = json_text(mine);
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(static_cast<std::size_t>(world_rank() == 0 ? world_size() : 0));
  MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<int> starts(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  std::string all(static_cast<std::size_t>(starts.back()), ' ');
  MPI_Gatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR, 0,
              MPI_COMM_WORLD);
  std::vector<T> values(lengths.size());
  for (std::size_t rank = 0; rank < values.size(); ++rank)
    nlohmann::json::parse(all.begin() + starts[rank], all.begin() + starts[rank + 1]).get_to(values[rank]);
  return values;
}

}  // namespace twinmem::info
