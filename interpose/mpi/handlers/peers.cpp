#include "mpi/handlers/peers.hpp"

#include <algorithm>

namespace twinmem::interpose {
namespace {

int topology_of(MPI_Comm comm) {
  int topology = MPI_UNDEFINED;
  MPI_Topo_test(comm, &topology);
  return topology;
}

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

}  // namespace

Role role_in(const Arguments& arguments) {
  const auto comm = arguments.get<MPI_Comm>(Parameter::Comm);
  Role role = {rank_in(comm)};
  int is_inter = 0;
  MPI_Comm_test_inter(comm, &is_inter);
  is_inter != 0 ? MPI_Comm_remote_size(comm, &role.peers) : MPI_Comm_size(comm, &role.peers);
  if (!arguments.has(Parameter::Root)) return role;
  const int root = arguments.get<int>(Parameter::Root);
  role.has_root_side = root == (is_inter != 0 ? MPI_ROOT : role.rank);
  role.has_non_root_side = root >= 0 && root < role.peers;
  return role;
}

Degrees degrees_of(MPI_Comm comm) {
  Degrees degrees;
  const int topology = topology_of(comm);
  if (topology == MPI_CART) {
    MPI_Cartdim_get(comm, &degrees.in);
    degrees.out = degrees.in *= 2;
  } else if (topology == MPI_GRAPH) {
    MPI_Graph_neighbors_count(comm, rank_in(comm), &degrees.in);
    degrees.out = degrees.in;
  } else if (topology == MPI_DIST_GRAPH) {
    int is_weighted = 0;
    MPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &is_weighted);
  }
  return degrees;
}

Neighbours neighbours_of(MPI_Comm comm) {
  const Degrees degrees = degrees_of(comm);
  const auto in = static_cast<std::size_t>(degrees.in);
  const auto out = static_cast<std::size_t>(degrees.out);
  Neighbours neighbours = {std::vector<int>(in), std::vector<int>(out)};
  const int topology = topology_of(comm);
  if (topology == MPI_DIST_GRAPH) {
    std::vector<int> weights(std::max(in, out) + 1);
    MPI_Dist_graph_neighbors(comm, degrees.in, neighbours.sources.data(), weights.data(), degrees.out,
                             neighbours.destinations.data(), weights.data());
    return neighbours;
  }
  if (topology == MPI_GRAPH && in != 0)
    MPI_Graph_neighbors(comm, rank_in(comm), degrees.in, neighbours.sources.data());
  for (std::size_t axis = 0; topology == MPI_CART && axis < in / 2; ++axis)
    MPI_Cart_shift(comm, static_cast<int>(axis), 1, &neighbours.sources[2 * axis],
                   &neighbours.sources[(2 * axis) + 1]);
  neighbours.destinations = neighbours.sources;
  return neighbours;
}

}  // namespace twinmem::interpose
