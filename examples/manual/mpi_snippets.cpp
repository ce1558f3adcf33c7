// This program runs the snippets of the manual's pages on MPI, on a ring of ranks.
#include <array>
#include <cstddef>
#include <vector>

#include "common/ranks.hpp"

namespace {

/// Returns true if an exchange on the periodic 3D communicator `cartesian` brings the value of rank `left`.
bool ghosts_are_filled(const example::World& world, MPI_Comm cartesian, int left, twinmem::Stream stream) {
  namespace mpi = twinmem::mpi;
  mpi::HaloPlan plan(cartesian, {.cells = {16, 16, 16}, .ghost = {1, 1, 1}});
  twinmem::Array<double> u(std::size_t{18} * 18 * 18);  // The array includes the ghosts.
  twinmem::fill(u.device_data(), u.size(), 1.0 * world.rank, stream);
  plan.exchange({mpi::field(u.device_data())}, {.stream = stream});

  u.to_host();
  return u[0] == left;
}

/// Returns true if a ghost of an unstructured mesh gets the value of the next rank's first entry.
bool mesh_ghost_is_filled(const example::World& world, twinmem::Stream stream) {
  namespace mpi = twinmem::mpi;
  const int next = (world.rank + 1) % world.size;
  const mpi::GlobalId first = mpi::GlobalId{2} * world.rank, first_of_next = mpi::GlobalId{2} * next;
  twinmem::Array<double> u(3);
  twinmem::fill(u.device_data(), 2, 1.0 * world.rank, stream);

  const std::vector<mpi::GlobalId> ids = {first, first + 1, first_of_next};  // The last entry is a ghost.
  mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::GhostIds{.ids = ids, .owned = 2});
  plan.exchange({mpi::field(u.device_data())}, {.stream = stream});

  u.to_host();
  return u[2] == next;
}

bool walls_are_filled(const example::World& world, twinmem::Stream stream) {
  namespace mpi = twinmem::mpi;
  std::vector<mpi::Patch> mine;
  std::vector<twinmem::Array<double>> arrays;
  for (int x = 16 * world.rank; x < 64; x += 16 * world.size) {
    mine.push_back({.first = {x, 0}, .cells = {16, 64}});
    twinmem::Array<double>& array = arrays.emplace_back(std::size_t{20} * 68);
    twinmem::fill(array.device_data(), array.size(), 1.0, stream);
  }

  const mpi::Domain domain = {.axes = 2, .cells = {64, 64}, .ghost = {2, 2}, .periodic = {true, false}};
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine);  // `mine` is a std::vector<mpi::Patch>.

  const mpi::Field rho = mpi::patch_field(arrays, twinmem::Side::Device)
                             .boundary(1, mpi::Boundary::even(), mpi::Boundary::constant(0));
  plan.exchange({rho}, {.stream = stream});

  twinmem::Array<double>& first = arrays.front();
  first.to_host();
  return first[0] == 1 && first[first.size() - 1] == 0;
}

int run(const example::World& world) {
  constexpr int nx = 6, ny = 5, nz = 4, count = 1, tag = 0;
  const std::array<int, 3> ranks = {world.size, 1, 1};
  const std::array<int, 3> periodic = {1, 1, 1};
  MPI_Comm cartesian = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), 0, &cartesian);
  int left = 0, right = 0;
  MPI_Cart_shift(cartesian, 0, 1, &left, &right);
  const twinmem::OwnedStream stream;
  twinmem::Array<double> rho(std::size_t{nx + 4} * (ny + 4) * (nz + 4));
  twinmem::Array<double> vx(std::size_t{nx + 5} * (ny + 4) * (nz + 4));

  namespace mpi = twinmem::mpi;
  mpi::Request in = mpi::irecv(rho.device_data(), count, MPI_DOUBLE, left, tag, cartesian, stream);
  mpi::Request out = mpi::isend(vx.device_data(), count, MPI_DOUBLE, right, tag, cartesian, stream);
  in.wait();  // The call blocks for MPI, and then enqueues the upload on the stream.
  out.wait();

  std::size_t updated = 0;
  const auto update = [&](const twinmem::Box& box) { updated += box.count[0] * box.count[1] * box.count[2]; };
  mpi::HaloPlan plan(cartesian, {.cells = {nx, ny, nz}, .ghost = {2, 2, 2}});

  mpi::Exchange halo =
      plan.begin({mpi::field(rho.device_data()), mpi::field(vx.device_data()).centred(mpi::Centring::FaceX)},
                 {.depth = 1, .stream = stream});
  update(plan.interior(1));
  halo.end();
  for (const twinmem::Box& box : plan.shell(1)) update(box);

  twinmem::Array<double> mass(1);
  const auto advance = [&](twinmem::Stream on) { twinmem::fill(mass.device_data(), 1, 1.0, on); };
  mpi::BoundExchange ghosts = plan.bind({mpi::field(rho.device_data())});
  mpi::BoundExchange sum = mpi::bind_allreduce(cartesian, mass.device_data(), 1, mpi::Reduce::Sum);
  twinmem::Graph step(stream, [&] {
    ghosts.enqueue(stream);
    advance(stream);  // your kernels
    sum.enqueue(stream);
    mass.to_host(stream);
  });
  for (int i = 0; i < 100; ++i) step.launch(stream);
  stream.wait();  // throws if an exchange has failed

  // Each check is collective, so every rank runs all three.
  const bool ghosts_right = ghosts_are_filled(world, cartesian, left, stream);
  const bool mesh_right = mesh_ghost_is_filled(world, stream);
  const bool walls_right = walls_are_filled(world, stream);
  const bool step_right = updated == std::size_t{nx} * ny * nz && mass[0] == world.size;
  MPI_Comm_free(&cartesian);
  return ghosts_right && mesh_right && walls_right && step_right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, run); }
