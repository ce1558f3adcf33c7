// Random collectives that move data must leave what the same calls leave in host buffers.
#include <algorithm>
#include <array>
#include <numeric>

#include "mpi_calls/collective_forms.hpp"

namespace twinmem::test {
namespace {

/// Holds a buffer with a part for each peer, in a random order and with gaps.
struct Parts {
  void* buffer = garbage_address();
  std::vector<int> counts;
  std::vector<int> displacements;  ///< They are in elements for a `v` form, and in bytes for a `w` form.
  std::vector<MPI_Datatype> types;
  std::vector<MPI_Aint> addresses;  ///< These are the displacements as `MPI_Neighbor_alltoallw` takes them.
};

/// `signatures` has one seed for a `v` form, and one for each part for a `w` form.
Parts random_parts(Trial& trial, const std::vector<int>& counts, const std::vector<unsigned>& signatures,
                   bool is_w) {
  Parts parts = {
      .counts = counts, .displacements = std::vector<int>(counts.size()), .types = {}, .addresses = {}};
  for (const unsigned signature : signatures) parts.types.push_back(trial.ordinary_type(signature));
  std::vector<std::size_t> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  if (trial.own().one_in(2)) std::ranges::shuffle(order, trial.own().engine());
  MPI_Aint next = 0;
  for (const std::size_t i : order) {
    const auto [lower, upper] =
        is_w ? true_bounds(parts.types[i], counts[i]) : std::pair<MPI_Aint, MPI_Aint>(0, counts[i]);
    parts.displacements[i] = static_cast<int>(next - lower);
    next += upper - lower + trial.own().between(0, 1);
  }
  parts.buffer = is_w ? trial.buffer_between(0, next) : trial.buffer(parts.types[0], static_cast<int>(next));
  if (is_w && counts.size() == 1) {  // On one rank, Open MPI multiplies this displacement by the extent.
    parts.displacements = {0};
    parts.buffer = trial.buffer(parts.types[0], counts[0]);
  }
  parts.addresses.assign(parts.displacements.begin(), parts.displacements.end());
  // MPI refuses a null array even if it has no elements.
  parts.counts.push_back(0);
  parts.displacements.push_back(0);
  parts.addresses.push_back(0);
  parts.types.push_back(MPI_INT);
  return parts;
}

/// Gives the count and the signature of the data between any two ranks, which is the same in both directions.
class PairSizes {
 public:
  /// In a non-blocking all-to-all that is in place, Open MPI hangs on a count of 0, and MPICH 4.0 fails on
  /// types of different sizes.
  explicit PairSizes(Trial& trial, bool is_in_place = false)
      : seed_(trial.signature()), is_in_place_(is_in_place) {}

  unsigned signature(int a, int b) const { return seed_ + static_cast<unsigned>(((a + b) * 50) + (a * b)); }
  int count(int a, int b) const { return Random(signature(a, b)).between(is_in_place_ ? 1 : 0, 3); }

  /// Returns a buffer for the data between `own` and each of `peers`.
  Parts parts(Trial& trial, int own, const std::vector<int>& peers, bool is_w) const {
    std::vector<int> counts;
    std::vector<unsigned> signatures;
    for (const int peer : peers) {
      counts.push_back(count(own, peer));
      signatures.push_back(is_in_place_ ? seed_ : signature(own, peer));
    }
    return random_parts(trial, counts, is_w ? signatures : std::vector{seed_}, is_w);
  }
  unsigned common_signature() const { return seed_; }

 private:
  unsigned seed_;
  bool is_in_place_;
};

std::vector<int> world_ranks_of_peers(const AnyCommunicator& on) {
  std::vector<int> peers(static_cast<std::size_t>(on.peers));
  std::iota(peers.begin(), peers.end(), on.first_peer);
  return peers;
}

TEST(Collectives, Bcast) {
  expect_same_as_on_host(30, [](Trial& trial) {
    const AnyCommunicator on(trial);
    MPI_Datatype type = trial.type(trial.signature());
    const int count = trial.shared().between(0, 4);
    ANY_FORM(trial, Bcast, Ibcast, on.is_root || on.is_member ? trial.buffer(type, count) : garbage_address(),
             count, type, on.root, on.comm);
  });
}

/// Holds the buffers of a gather or a scatter: one for this rank's part, and one for all the parts.
struct OwnAndAll {
  OwnAndAll(Trial& trial, const AnyCommunicator& on, bool has_all, bool has_own)
      : is_v(trial.shared().one_in(2)) {
    const PairSizes sizes(trial);
    const bool is_in_place = trial.shared().one_in(3) && !on.is_inter && has_all;
    count = sizes.count(0, is_v ? own_rank() : 0);
    type = trial.ordinary_type(sizes.common_signature());
    own = is_in_place ? MPI_IN_PLACE : has_own ? trial.buffer(type, count) : garbage_address();
    all = sizes.parts(trial, 0, world_ranks_of_peers(on), false);
    if (!is_v) all.buffer = trial.buffer(all.types[0], count * on.peers);
    if (!has_all) all.buffer = garbage_address();
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  bool is_v;
  int count;
  MPI_Datatype type;
  void* own;
  Parts all;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

TEST(Collectives, Gather) {
  expect_same_as_on_host(40, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const auto [is_v, count, type, own, all] = OwnAndAll(trial, on, on.is_root, on.is_member);
    if (is_v) {
      ANY_FORM(trial, Gatherv, Igatherv, own, count, type, all.buffer, all.counts.data(),
               all.displacements.data(), all.types[0], on.root, on.comm);
    } else {
      ANY_FORM(trial, Gather, Igather, own, count, type, all.buffer, count, all.types[0], on.root, on.comm);
    }
  });
}

TEST(Collectives, Scatter) {
  expect_same_as_on_host(40, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const auto [is_v, count, type, own, all] = OwnAndAll(trial, on, on.is_root, on.is_member);
    if (is_v) {
      ANY_FORM(trial, Scatterv, Iscatterv, all.buffer, all.counts.data(), all.displacements.data(),
               all.types[0], own, count, type, on.root, on.comm);
    } else {
      ANY_FORM(trial, Scatter, Iscatter, all.buffer, count, all.types[0], own, count, type, on.root, on.comm);
    }
  });
}

TEST(Collectives, Allgather) {
  expect_same_as_on_host(40, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const auto [is_v, count, type, own, all] = OwnAndAll(trial, on, true, true);
    if (is_v) {
      ANY_FORM(trial, Allgatherv, Iallgatherv, own, count, type, all.buffer, all.counts.data(),
               all.displacements.data(), all.types[0], on.comm);
    } else {
      ANY_FORM(trial, Allgather, Iallgather, own, count, type, all.buffer, count, all.types[0], on.comm);
    }
  });
}

TEST(Collectives, Alltoall) {
  expect_same_as_on_host(60, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const int form = trial.shared().between(0, 2);
    const bool is_in_place = trial.shared().one_in(3) && !on.is_inter;
    const PairSizes sizes(trial, is_in_place);
    const int count = sizes.count(0, 0);
    Parts out = sizes.parts(trial, own_rank(), world_ranks_of_peers(on), form == 2);
    Parts in = sizes.parts(trial, own_rank(), world_ranks_of_peers(on), form == 2);
    if (form == 0) out.buffer = trial.buffer(out.types[0], count * on.peers);
    if (form == 0) in.buffer = trial.buffer(in.types[0], count * on.peers);
    if (is_in_place) out.buffer = MPI_IN_PLACE;
    if (form == 0) {
      ANY_FORM(trial, Alltoall, Ialltoall, out.buffer, count, out.types[0], in.buffer, count, in.types[0],
               on.comm);
    } else if (form == 1) {
      ANY_FORM(trial, Alltoallv, Ialltoallv, out.buffer, out.counts.data(), out.displacements.data(),
               out.types[0], in.buffer, in.counts.data(), in.displacements.data(), in.types[0], on.comm);
    } else {
      ANY_FORM(trial, Alltoallw, Ialltoallw, out.buffer, out.counts.data(), out.displacements.data(),
               out.types.data(), in.buffer, in.counts.data(), in.displacements.data(), in.types.data(),
               on.comm);
    }
  });
}

#if MPI_VERSION >= 4
TEST(Collectives, WithLargeCounts) {
  expect_same_as_on_host(10, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const PairSizes sizes(trial);
    const Parts out = sizes.parts(trial, own_rank(), world_ranks_of_peers(on), false);
    const Parts in = sizes.parts(trial, own_rank(), world_ranks_of_peers(on), false);
    const std::vector<MPI_Count> counts(out.counts.begin(), out.counts.end());
    MPI_Alltoallv_c(out.buffer, counts.data(), out.addresses.data(), out.types[0], in.buffer, counts.data(),
                    in.addresses.data(), in.types[0], on.comm);
  });
}
#endif

struct Neighbourhood {
  MPI_Comm comm = MPI_COMM_NULL;
  std::vector<int> sources;
  std::vector<int> destinations;
};

/// Returns a line whose ends have `MPI_PROC_NULL` for a neighbour, a graph of that line, or a directed graph
/// in which each rank sends to all that come after it.
Neighbourhood make_neighbourhood(int kind) {
  Neighbourhood made;
  const int ranks = rank_count();
  if (kind == 0) {
    MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, std::array{0}.data(), 0, &made.comm);
    made.sources.resize(2);
    MPI_Cart_shift(made.comm, 0, 1, made.sources.data(), &made.sources[1]);
  } else if (kind == 1) {
    std::vector<int> index;
    std::vector<int> edges;
    edges.reserve(1);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const int neighbour : {rank - 1, rank + 1}) {
        if (neighbour < 0 || neighbour == ranks) continue;
        edges.push_back(neighbour);
        if (rank == own_rank()) made.sources.push_back(neighbour);
      }
      index.push_back(static_cast<int>(edges.size()));
    }
    MPI_Graph_create(MPI_COMM_WORLD, ranks, index.data(), edges.data(), 0, &made.comm);
  } else {
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank != own_rank()) (rank < own_rank() ? made.sources : made.destinations).push_back(rank);
    }
    const std::vector<int> weights(static_cast<std::size_t>(ranks), 1);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, own_rank(), made.sources.data(), weights.data(),
                                   ranks - 1 - own_rank(), made.destinations.data(), weights.data(),
                                   MPI_INFO_NULL, 0, &made.comm);
  }
  if (kind != 2) made.destinations = made.sources;
  return made;
}

TEST(Collectives, APartForNoNeighbourMayLieOutsideTheArray) {
  Neighbourhood line = make_neighbourhood(0);
  expect_same_as_on_host(8, [&](Trial& trial) {
    const std::array counts = {1, 1};
    const std::array displacements = {own_rank() == 0 ? -(1 << 30) : 0, 1};
    void* const out = trial.buffer(MPI_DOUBLE, 2);
    MPI_Neighbor_alltoallv(out, counts.data(), displacements.data(), MPI_DOUBLE, trial.buffer(MPI_DOUBLE, 2),
                           counts.data(), displacements.data(), MPI_DOUBLE, line.comm);
  });
  MPI_Comm_free(&line.comm);
}

TEST(Collectives, OnNeighbourhoods) {
  std::array kinds = {make_neighbourhood(0), make_neighbourhood(1), make_neighbourhood(2)};
  expect_same_as_on_host(80, [&](Trial& trial) {
    const int form = trial.shared().between(0, 4);
    // MPICH 4.0's MPI_Neighbor_alltoallw loses data unless a rank has as many sources as destinations.
    const auto& [comm, sources, destinations] =
        kinds.at(static_cast<std::size_t>(trial.shared().between(0, form == 4 ? 1 : 2)));
    const PairSizes sizes(trial);
    const int count = sizes.count(0, form == 1 ? own_rank() : 0);
    Parts out = sizes.parts(trial, own_rank(), destinations, form == 4);
    Parts in = sizes.parts(trial, form == 1 ? 0 : own_rank(), sources, form == 4);
    if (form <= 2)
      out.buffer =
          trial.buffer(out.types[0], count * (form == 2 ? static_cast<int>(destinations.size()) : 1));
    if (form == 0 || form == 2)
      in.buffer = trial.buffer(in.types[0], count * static_cast<int>(sources.size()));
    if (form == 0) {
      ANY_FORM(trial, Neighbor_allgather, Ineighbor_allgather, out.buffer, count, out.types[0], in.buffer,
               count, in.types[0], comm);
    } else if (form == 1) {
      ANY_FORM(trial, Neighbor_allgatherv, Ineighbor_allgatherv, out.buffer, count, out.types[0], in.buffer,
               in.counts.data(), in.displacements.data(), in.types[0], comm);
    } else if (form == 2) {
      ANY_FORM(trial, Neighbor_alltoall, Ineighbor_alltoall, out.buffer, count, out.types[0], in.buffer,
               count, in.types[0], comm);
    } else if (form == 3) {
      ANY_FORM(trial, Neighbor_alltoallv, Ineighbor_alltoallv, out.buffer, out.counts.data(),
               out.displacements.data(), out.types[0], in.buffer, in.counts.data(), in.displacements.data(),
               in.types[0], comm);
    } else {
      ANY_FORM(trial, Neighbor_alltoallw, Ineighbor_alltoallw, out.buffer, out.counts.data(),
               out.addresses.data(), out.types.data(), in.buffer, in.counts.data(), in.addresses.data(),
               in.types.data(), comm);
    }
  });
  for (Neighbourhood& neighbourhood : kinds) MPI_Comm_free(&neighbourhood.comm);
}

}  // namespace
}  // namespace twinmem::test
