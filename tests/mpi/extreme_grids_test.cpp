// Grids whose cost would be out of all proportion if it grew with the square of a depth or of a count.
#include <algorithm>
#include <vector>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

TEST(DeepWalls, AreRefusedOnlyIfTheyReflectTheDomainTooOften) {
  using mpi::Boundary;
  constexpr int ghost = 2'000'000;
  mpi::HaloPlan plan(MPI_COMM_SELF, {.cells = {2}, .ghost = {ghost}}, {mpi::Neighbours{}});
  std::vector<int> row(2 + (2 * ghost));
  row[ghost] = 1;
  row[ghost + 1] = 2;
  const mpi::Field reflected = mpi::field(row.data()).boundary(0, Boundary::even(), Boundary::odd());
  EXPECT_TRUE(
      throws<Error>([&] { plan.exchange({reflected}); }, {"2000000 ghost layers", "2 cell(s) apart"}));

  plan.exchange({reflected}, {.depth = 1000});
  EXPECT_EQ(row[ghost - 1000], 1);
  EXPECT_EQ(row[ghost + 997], -2);
  plan.exchange({reflected.boundary(0, Boundary::even(), Boundary::constant(7))});
  EXPECT_EQ(std::ranges::count(row, 7), (2 * ghost) - 2);
}

TEST(DeepWalls, AreRefusedForTheProductOfTheirAxes) {
  const mpi::Patch cell;
  mpi::PatchPlan plan(MPI_COMM_SELF, {.ghost = {30, 30, 30}}, {&cell, 1});
  std::vector<char> cube(std::size_t{61} * 61 * 61);
  mpi::Field field = mpi::field(cube.data());
  for (const int axis : {0, 1, 2}) field = field.boundary(axis, mpi::Boundary::even(), mpi::Boundary::even());
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({field}); }, {"too many reflections of the domain"}));
}

TEST(EmptyPatches, MayLieInOnePlaceInTheirThousands) {
  constexpr std::size_t count = 20000;
  std::vector patches(world_rank() == 0 ? count : 1, mpi::Patch{{0}, {0}});
  mpi::PatchPlan plan(MPI_COMM_WORLD, {.axes = 1, .cells = {8}}, patches);
  std::vector values(patches.size(), 1.0);
  std::vector<double*> arrays;
  for (double& value : values) arrays.push_back(&value);
  plan.exchange({mpi::patch_field(arrays).centred(mpi::Centring::FaceX)},
                {.operation = mpi::Operation::ReverseSum});
  EXPECT_TRUE(values == std::vector(values.size(), static_cast<double>(count) + world_size() - 1));
}

}  // namespace
}  // namespace twinmem::test
