// Particles on walls and between boxes, and the floating-point flags that calls leave.
#include <algorithm>
#include <array>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <limits>
#include <vector>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

/// Collective. How many of all ranks' particles a migration keeps; it checks the host against the device.
template <class Position>
std::size_t particles_kept(mpi::Migration& migration, std::vector<Position> positions) {
  Array<Position> on_device = on_the_device(positions);
  std::size_t count = migration.prepare({mpi::field(positions.data())}, positions.size());
  EXPECT_EQ(migration.prepare({mpi::field(on_device.data())}, positions.size()), count);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return count / static_cast<std::size_t>(world_size());
}

/// The ranks take the boxes in turn.
mpi::Migration migration_among(const mpi::ParticleSpace& space, const std::vector<mpi::Bounds>& boxes) {
  std::vector<mpi::Bounds> mine;
  for (int i = 0; const mpi::Bounds& box : boxes) {
    if (i++ % world_size() == world_rank()) mine.push_back(box);
  }
  mpi::Migration migration(MPI_COMM_WORLD);
  migration.set_boxes(space, mine);
  return migration;
}

TEST(Rounding, ARunningSumOfFloatWidthsReachesTheWall) {
  mpi::Migration migration(MPI_COMM_SELF);
  for (int count = 100; count <= 256; count += 4) {
    std::vector<mpi::Bounds> boxes;
    const float width = 1.0F / static_cast<float>(count);
    for (float face = 0; std::ssize(boxes) < count;) {
      boxes.push_back({{face}, {face + width}});
      face += width;
    }
    migration.set_boxes({.axes = 1, .bounds = {{0}, {1}}, .drops_strays = true}, boxes);
    float on_the_wall = 1;
    EXPECT_EQ(migration.prepare({mpi::field(&on_the_wall)}, 1), 1U) << count << " boxes";
  }
}

TEST(Rounding, KeepsAFloatOnAWallAndNoneBeyondIt) {
  for (const double wall : {0.1, 0.7}) {  // the nearest float lies outside the first, and inside the second
    mpi::Migration migration =
        migration_among({1, {{-wall}, {wall}}, {}, true}, {{{-wall}, {0}}, {{0}, {wall}}});
    const auto on_wall = static_cast<float>(wall);
    const float beyond = std::nextafter(on_wall, 1.0F);
    EXPECT_EQ(particles_kept<float>(migration, {-on_wall, on_wall}), 2U);
    EXPECT_EQ(particles_kept<float>(migration, {-beyond, beyond}), 0U);
    EXPECT_EQ(particles_kept<double>(migration, {-wall, wall}), 2U);
    EXPECT_EQ(particles_kept<double>(migration, {std::nextafter(-wall, -1), std::nextafter(wall, 1)}), 0U);
  }
}

TEST(Rounding, KeepsAParticleThatWrapsOntoTheUpperEnd) {
  mpi::Migration migration = migration_among({1, {{0}, {0.1}}, {true}}, {{{0}, {0.05}}, {{0.05}, {0.1}}});
  EXPECT_EQ(particles_kept<float>(migration, {-1e-30F, -1e-10F, 0.1F, -0.1F}), 4U);
  EXPECT_EQ(particles_kept<double>(migration, {-1e-300, -1e-20, 0.1, -0.1}), 4U);
}

/// Each box of a square ends at its start plus its width, which often is not where the next one starts.
template <class Real>
void expect_no_particle_lost_between_boxes(bool periodic) {
  constexpr int across = 14;
  constexpr double first = -0.7;
  constexpr double last = 0.7;
  const auto width = static_cast<Real>((last - first) / across);
  std::vector<std::array<double, 2>> spans;
  std::vector<double> places = {first, last};
  for (int i = 0; i < across; ++i) {
    const Real start = static_cast<Real>(first) + (static_cast<Real>(i) * width);
    spans.push_back({start, start + width});
    if (i != 0)
      places.insert(places.end(), {start, spans[spans.size() - 2][1], std::nextafter(double{start}, first)});
  }
  EXPECT_NE(std::ranges::adjacent_find(spans, [](auto one, auto next) { return one[1] < next[0]; }),
            spans.end());
  EXPECT_NE(std::ranges::adjacent_find(spans, [](auto one, auto next) { return one[1] > next[0]; }),
            spans.end());

  std::vector<mpi::Bounds> boxes;
  for (const auto& [bottom, top] : spans) {
    for (const auto& [left, right] : spans) boxes.push_back({{left, bottom}, {right, top}});
  }
  std::vector<std::array<double, 2>> positions;
  for (const double y : places) {
    for (const double x : places) positions.push_back({x, y});
  }
  mpi::Migration migration =
      migration_among({2, {{first, first}, {last, last}}, {periodic, false}, true}, boxes);
  EXPECT_EQ(particles_kept(migration, positions), positions.size());
}

TEST(Rounding, OfFacesLosesNoParticle) {
  for (const bool periodic : {false, true}) {
    expect_no_particle_lost_between_boxes<double>(periodic);
    expect_no_particle_lost_between_boxes<float>(periodic);
  }
}

TEST(Rounding, DoesNotExplainAWiderGapOrOverlap) {
  const mpi::ParticleSpace line = {1, {{0}, {1}}};
  mpi::Migration migration = migration_among(line, {{{0}, {0.3}}, {{0.30000001}, {1}}});
  EXPECT_TRUE(throws<Error>([&] { particles_kept<double>(migration, {0, 0.300000005}); },
                            {"entry 1, (0.300000005)", "no rank's box"}));
  EXPECT_TRUE(
      throws<Error>([&] { migration_among(line, {{{0}, {0.30000001}}, {{0.3}, {1}}}); }, {"overlaps"}));
  migration = migration_among({1, {{-1e9}, {1e9}}, {}, true}, {{{-1e9}, {0}}, {{1}, {1e9}}});
  EXPECT_EQ(particles_kept<double>(migration, {0.5}), 0U);
}

TEST(BadMigrations, GiveThePositionOfTheParticle) {
  const mpi::Bounds square = {{0, 0}, {1, 1}};
  mpi::Migration migration = migration_among({2, square, {true, false}}, {square});
  const auto refused = [&](std::array<float, 2> position, std::string_view text) {
    auto positions =
        on_the_device<std::array<float, 2>>({{0, 0}, odd_one_out() ? position : std::array{0.F, 0.F}});
    return throws<Error>([&] { migration.prepare({mpi::field(positions.data())}, 2); }, {text});
  };
  EXPECT_TRUE(refused({7.1F, 1.3F}, "entry 1, (7.1, 1.3)"));
  EXPECT_TRUE(refused({0.25F, -std::numeric_limits<float>::infinity()}, "entry 1, (0.25, -inf)"));
}

int flags_raised_by(const std::function<void()>& work) {
  std::feclearexcept(FE_ALL_EXCEPT);
  work();
  return std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO);
}

TEST(FloatingPointFlags, StayClearInAMigration) {
  using Limits = std::numeric_limits<double>;
  for (const double wall : {1.0, Limits::max(), Limits::infinity()}) {
    const auto migrate = [&] {
      mpi::Migration migration = migration_among({1, {{-wall}, {wall}}}, {{{-wall}, {0}}, {{0}, {wall}}});
      EXPECT_EQ(particles_kept<float>(migration, {-0.5F, 0, 0.5F}), 3U);
      EXPECT_EQ(particles_kept<double>(migration, {-0.5, 0, 0.5}), 3U);
    };
    EXPECT_EQ(flags_raised_by(migrate), 0) << wall;
  }
}

TEST(FloatingPointFlags, StayClearInExchangesOfAQuietNanAndInReports) {
  const auto run = [] {
    using mpi::Boundary;
    const Cartesian comm({world_size(), 1}, {1, 0});
    mpi::HaloPlan plan(comm, {{2, 2}, {1, 1}}, {.timeout = std::chrono::duration<double>::max()});
    std::array<double, 25> values = {};
    values.fill(std::numeric_limits<double>::quiet_NaN());
    const mpi::Field field = mpi::field(values.data()).centred(mpi::Centring::Vertex);
    using enum mpi::Operation;
    for (const mpi::Operation operation : {Forward, ReverseSum, ReverseMin, ReverseMax})
      plan.exchange({field.boundary(1, Boundary::constant(values[0]), Boundary::odd())},
                    {.operation = operation});
    EXPECT_TRUE(std::isnan(values[12]));
    const RanksReport all = mpi::report(comm);
    EXPECT_FALSE(to_table(all).empty() || to_json(all).empty() || to_table(report()).empty() ||
                 to_json(report()).empty());
  };
  EXPECT_EQ(flags_raised_by(run), 0);
}

TEST(BadCalls, WithATimeoutOfNanAreRefused) {
  const std::chrono::duration<double> timeout(odd_one_out() ? std::numeric_limits<double>::quiet_NaN() : 60);
  EXPECT_TRUE(
      throws<Error>([&] { mpi::Migration(MPI_COMM_WORLD, {.timeout = timeout}); }, {"timeout is NaN"}));
}

}  // namespace
}  // namespace twinmem::test
