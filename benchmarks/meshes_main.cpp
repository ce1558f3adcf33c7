// These benchmarks time patches and walls on one rank.
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <twinmem/mpi.hpp>

#include "mesh_work.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using benchmark::State;

constexpr int side = 128;
constexpr int depth = 2;
const twinmem::AllocOptions on_device = {.kind = twinmem::AllocKind::Device};

mpi::Domain periodic_domain(int length = side) {
  return {.cells = {side, side, length}, .ghost = {depth, depth, depth}, .periodic = {true, true, true}};
}

std::vector<mpi::Patch> cubes_of(int width, int length = side) {
  std::vector<mpi::Patch> patches;
  for (int z = 0; z < length; z += width) {
    for (int y = 0; y < side; y += width) {
      for (int x = 0; x < side; x += width) patches.push_back({{x, y, z}, {width, width, width}});
    }
  }
  return patches;
}

/// The patches lie end to end in one array, which the floor needs and the plan does not know.
class PatchedCube {
 public:
  explicit PatchedCube(int width)
      : width_(width),
        extent_(width + (2 * depth)),
        plane_(static_cast<std::size_t>(extent_) * static_cast<std::size_t>(extent_ * extent_)),
        patches_(cubes_of(width)),
        values_(patches_.size() * plane_ * patch_components, on_device),
        plan_(MPI_COMM_SELF, periodic_domain(), patches_) {
    std::vector<double*> arrays;
    std::vector<IndexPair> pairs;
    for (std::size_t patch = 0; patch < patches_.size(); ++patch) {
      arrays.push_back(values_.data() + (patch * plane_ * patch_components));
      add_pairs(patch, pairs);
    }
    field_ = mpi::patch_field(arrays).components(patch_components, mpi::ComponentAxis::Last);
    bound_ = plan_.bind({field_});
    pairs_ = twinmem::Array<IndexPair>(pairs.size(), on_device);
    twinmem::copy(pairs_.data(), pairs.data(), pairs.size());
    const std::vector<double> expected = result_of(&PatchedCube::floor);
    if (result_of(&PatchedCube::bound) != expected || result_of(&PatchedCube::plain) != expected)
      throw std::runtime_error("the floor's ghosts differ from twinmem's");
  }

  void bound() { bound_.enqueue(stream_); }
  void plain() { plan_.exchange({field_}, {.stream = stream_}); }
  void floor() { copy_pairs(values_.data(), pairs_.data(), pairs_.size(), plane_, stream_.native()); }
  void wait() const { stream_.wait(); }

 private:
  void add_pairs(std::size_t patch, std::vector<IndexPair>& pairs) const {
    const std::size_t start = patch * plane_ * patch_components;
    for (int i = 0; i < extent_ * extent_ * extent_; ++i) {
      const std::array at = {i % extent_, i / extent_ % extent_, i / extent_ / extent_};
      if (std::ranges::all_of(at, [&](int index) { return index >= depth && index < depth + width_; }))
        continue;
      int owner = 0;
      int cell = 0;
      for (std::size_t axis = 3; axis-- > 0;) {
        const int global = (patches_[patch].first[axis] + at[axis] - depth + side) % side;
        owner = (owner * (side / width_)) + (global / width_);
        cell = (cell * extent_) + (global % width_) + depth;
      }
      pairs.push_back(
          {static_cast<std::uint32_t>(start + static_cast<std::size_t>(i)),
           static_cast<std::uint32_t>((static_cast<std::size_t>(owner) * plane_ * patch_components) +
                                      static_cast<std::size_t>(cell))});
    }
  }

  std::vector<double> result_of(void (PatchedCube::*exchange)()) {
    std::vector<double> values(values_.size());
    std::iota(values.begin(), values.end(), 0.0);
    twinmem::copy(values_.data(), values.data(), values.size());
    (this->*exchange)();
    twinmem::copy(values.data(), values_.data(), values.size());
    return values;
  }

  int width_;
  int extent_;
  std::size_t plane_;
  std::vector<mpi::Patch> patches_;
  twinmem::OwnedStream stream_;
  twinmem::Array<double> values_;
  twinmem::Array<IndexPair> pairs_;
  mpi::PatchPlan plan_;
  mpi::Field field_;
  mpi::BoundExchange bound_;
};

void add_patches(int width) {
  const auto cube = std::make_shared<PatchedCube>(width);
  const auto timed = [=](void (PatchedCube::*exchange)()) {
    return [=](State& state) {
      repeat(state, [&] {
        (*cube.*exchange)();
        cube->wait();
      });
    };
  };
  const auto against_floor = [&](std::string_view how, void (PatchedCube::*exchange)(),
                                 const std::string& target) {
    add({fmt::format("Ghosts of 128³ in patches of {}³, {}", width, how),
         50,
         {{"twinmem", timed(exchange)}, {"one kernel over index pairs", timed(&PatchedCube::floor), target}},
         1,
         9});
  };
  against_floor("bound", &PatchedCube::bound, "0.77");
  against_floor("plain", &PatchedCube::plain, "0.7");
}

/// The C library keeps a small plan's memory for the next one, and gives a large plan's back to the system.
/// With `fresh_memory`, both start as a program's first plan does.
void add_planning(bool fresh_memory) {
  const auto planning = [=](int length) {
    return [=, patches = cubes_of(8, length)](State& state) {
      repeat(state, [&] {
        {
          const mpi::PatchPlan plan(MPI_COMM_SELF, periodic_domain(length), patches);
        }
        if (fresh_memory) malloc_trim(0);
      });
    };
  };
  add({fmt::format("Making a plan for 4,096 patches, {}", fresh_memory ? "in fresh memory" : "again"),
       1,
       {{"twinmem", planning(side)}, {"ten times as many", planning(10 * side), "at most 12"}},
       1,
       9});
}

void add_walls() {
  const auto exchanging = [](bool walled) {
    return [=](State& state) {
      constexpr std::size_t extent = side + (2 * depth);
      const mpi::Neighbours ends = walled ? mpi::Neighbours{} : mpi::Neighbours{0, 0};
      mpi::HaloPlan plan(MPI_COMM_SELF, {{side, side, side}, {depth, depth, depth}}, std::vector(3, ends));
      twinmem::Array<double> values(extent * extent * extent * patch_components, on_device);
      mpi::Field field = mpi::field(values.data()).components(patch_components, mpi::ComponentAxis::Last);
      for (int axis = 0; axis < 3 && walled; ++axis)
        field = field.boundary(axis, mpi::Boundary::even(), mpi::Boundary::odd());
      const twinmem::OwnedStream stream;
      repeat(state, [&] {
        plan.exchange({field}, {.stream = stream});
        stream.wait();
      });
    };
  };
  add({"Halo, 128³ with six walls",
       100,
       {{"twinmem", exchanging(true)}, {"periodic", exchanging(false), "0.9"}},
       1,
       9});
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  int thread_level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &thread_level);
  const int status = bench::run(argc, argv, [] {
    for (const int width : {8, 16, 32, 64}) bench::add_patches(width);
    for (const bool fresh_memory : {true, false}) bench::add_planning(fresh_memory);
    bench::add_walls();
  });
  MPI_Finalize();
  return status;
}
