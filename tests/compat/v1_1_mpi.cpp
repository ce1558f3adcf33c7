// On two ranks.
#include <array>
#include <vector>

#include <twinmem/mpi.hpp>

#include "expect.h"

namespace {

namespace mpi = twinmem::mpi;
using mpi::Boundary;
using twinmem::Side;

static_assert(Boundary().rule() == Boundary::Rule::Keep && Boundary::constant(2).value() == 2);

void patches(int rank, twinmem::Stream stream) {
  const mpi::Domain line = {
      .axes = 1, .cells = {6, 1, 1}, .ghost = {1, 0, 0}, .periodic = {}, .corners = false};
  mpi::PatchPlan plan(MPI_COMM_WORLD, line, {});
  const std::array mine = {mpi::Patch{.first = {3 * rank, 0, 0}, .cells = {3, 1, 1}}};
  plan.rebuild(mine);
  plan.self_test();
  EXPECT(plan.interior(0).count[0] == 2 && plan.shell(0, 1).size() == 1 && !plan.explain().empty());

  std::vector<twinmem::Array<double>> u;
  u.emplace_back(5);
  for (std::size_t i = 0; i < 5; ++i) u[0][i] = 1 + rank;
  u[0].to_device(stream);
  mpi::BoundExchange halo;
  halo = plan.bind({mpi::patch_field(u, Side::Device).boundary(0, Boundary::odd(4), Boundary::nearest())});
  halo.start(stream);
  halo.finish(stream);
  u[0].to_host();
  halo.check();
  EXPECT(u[0][0] == (rank == 0 ? 7 : 1) && u[0][4] == 2);

  std::array<double, 5> v = {9, 5, 5, 5, 9};
  plan.exchange({mpi::patch_field(std::vector{v.data()}).boundary(0, Boundary::even(), Boundary::keep())});
  EXPECT(v[0] == 5 && v[4] == (rank == 0 ? 5 : 9) && Boundary::keep() == Boundary());
}

void reductions(int rank, twinmem::Stream stream) {
  twinmem::Array<float> value(1);
  for (const auto& [reduce, expected] :
       {std::pair{mpi::Reduce::Sum, 5.0F}, {mpi::Reduce::Min, 2.0F}, {mpi::Reduce::Max, 3.0F}}) {
    mpi::BoundExchange all = mpi::bind_allreduce(MPI_COMM_WORLD, value.device_data(), 1, reduce);
    value[0] = static_cast<float>(2 + rank);
    value.to_device(stream);
    all.enqueue(stream);
    value.to_host();
    EXPECT(value[0] == expected);
  }
}

void particles(int rank) {
  mpi::Migration migration(MPI_COMM_WORLD, {.transport = twinmem::Transport::Staged});
  const mpi::ParticleSpace space = {
      .axes = 1, .bounds = {.lower = {0}, .upper = {2}}, .periodic = {}, .drops_strays = true};
  migration.set_boxes(space, std::array{mpi::Bounds{{rank + 0.0}, {rank + 1.0}}});
  std::array<double, 2> x = {1.5 - rank, 8};
  EXPECT(migration.prepare({mpi::field(x.data())}, 2) == 1);
  migration.move({mpi::field(x.data())});
  EXPECT(x[0] == rank + 0.5);
  const int to = 1;
  EXPECT(migration.prepare(&to, 1) == 2 * static_cast<std::size_t>(rank));
  migration.move(std::vector{mpi::field(x.data())});
  EXPECT((rank == 0 || x[1] == 0.5) && !migration.explain().empty());
}

}  // namespace

int main(int argc, char** argv) try {
  int level = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  mpi::select_device(MPI_COMM_WORLD);
  const twinmem::OwnedStream stream;
  patches(rank, stream);
  reductions(rank, stream);
  particles(rank);
  return MPI_Finalize();
} catch (const std::exception& error) {
  puts(error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
