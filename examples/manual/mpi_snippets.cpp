// The snippets of the manual's pages on MPI, on a ring of ranks.
#include <array>
#include <vector>

#include "common/ranks.hpp"

namespace {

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
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine);  // each has its first cell and its size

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
  in.wait();  // blocks for MPI, then puts the upload of the bytes received on the stream
  out.wait();

  std::size_t updated = 0;
  const auto update = [&](const twinmem::Box& box) { updated += box.count[0] * box.count[1] * box.count[2]; };
  mpi::HaloPlan plan(cartesian, {.cells = {nx, ny, nz}, .ghost = {2, 2, 2}});  // these are ints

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

  MPI_Comm_free(&cartesian);
  return updated == std::size_t{nx} * ny * nz && mass[0] == world.size && walls_are_filled(world, stream) ? 0
                                                                                                          : 1;
}

}  // namespace

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, run); }
