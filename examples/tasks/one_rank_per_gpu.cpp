// Each rank selects a GPU, and exchanges a halo with its neighbours on a ring. Rank 0 prints where every rank
// runs, and which transport reaches each of its peers.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <exception>
#include <sstream>
#include <string>
#include <vector>

#include <twinmem/mpi.hpp>

namespace mpi = twinmem::mpi;

std::string describe(int rank, int device, const mpi::Routes& routes) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  std::ostringstream text;
  text << "rank " << rank << " on " << host.data() << ": " << twinmem::MemoryManager::instance().backend()
       << " device " << device << " of " << twinmem::device_count();
  for (const mpi::PeerRoutes& peer : routes.peers)
    text << "\n  to rank " << peer.rank << ": " << name_of(peer.bound->kind) << " (" << peer.bound->reason
         << ")";
  if (!routes.why_bound_exchanges_block.empty())
    text << "\n  bound exchanges block: " << routes.why_bound_exchanges_block;
  return text.str();
}

bool run(MPI_Comm ring, int rank, int ranks) {
  const int device = mpi::select_device(ring);  // Select the device before making any stream or array.
  const twinmem::OwnedStream stream;

  // The array has 8 cells, which hold the rank's number, and a ghost cell at each end.
  twinmem::Array<int> u(10);
  twinmem::fill(u.device_data() + 1, 8, rank, stream);
  mpi::HaloPlan plan(ring, {.cells = {8, 1, 1}, .ghost = {1, 0, 0}});
  mpi::BoundExchange ghosts = plan.bind({mpi::field(u.device_data())});
  ghosts.enqueue(stream);
  u.to_host(stream);
  stream.wait();

  constexpr int length = 2048;
  std::string text = describe(rank, device, plan.routes());
  text.resize(length - 1);
  std::vector<std::array<char, length>> texts(static_cast<std::size_t>(rank == 0 ? ranks : 0));
  MPI_Gather(text.c_str(), length, MPI_CHAR, texts.data(), length, MPI_CHAR, 0, ring);
  for (const auto& lines : texts) std::puts(lines.data());
  return u[0] == (rank + ranks - 1) % ranks && u[9] == (rank + 1) % ranks;
}

int main(int argc, char** argv) try {
  int thread_level = 0, rank = 0, ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int periodic = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  const bool ghosts_are_right = run(ring, rank, ranks);
  if (!ghosts_are_right) std::printf("rank %d received wrong ghost cells\n", rank);
  MPI_Comm_free(&ring);
  MPI_Finalize();
  return ghosts_are_right ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
