#include <algorithm>
#include <cstdlib>
#include <random>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

using Point = std::array<int, 3>;
using Value = std::int64_t;

/// Every rank draws the same one.
struct Decomposition {
  explicit Decomposition(std::mt19937& random) {
    const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
    axes = static_cast<std::size_t>(below(5) < 3 ? 3 : 1 + below(2));
    sizes.assign(axes, 1);
    for (int left = world_size(), factor = 2, turn = below(3); left > 1;) {
      if (left % factor != 0) {
        ++factor;
        continue;
      }
      sizes[static_cast<std::size_t>(below(4) == 0 ? below(3) : turn++) % axes] *= factor;
      left /= factor;
    }
    corners = below(3) != 0;
    for (std::size_t axis = 0; axis < axes; ++axis) {
      periodic.push_back(below(3) != 0 ? 1 : 0);
      ghost[axis] = below(6) == 0 ? 0 : 1 + below(3);
      starts[axis] = {0};
      const bool thin = ghost[axis] != 0 && below(3) == 0;  // and some ranks are empty
      for (int i = 0; i < sizes[axis]; ++i)
        starts[axis].push_back(starts[axis].back() + (thin ? below(3) : ghost[axis] + 1 + below(4)));
      if (total(axis) == 0) starts[axis].back() = 1;
    }
  }

  int total(std::size_t axis) const { return starts[axis].back(); }
  bool wraps(std::size_t axis) const { return axis < axes && periodic[axis] != 0; }

  std::size_t axes;
  std::vector<int> sizes;
  std::vector<int> periodic;
  std::array<std::vector<int>, 3> starts = {{{0, 1}, {0, 1}, {0, 1}}};
  Point ghost = {};
  bool corners;
};

/// One field with a random layout, and what the exchange should do to it, worked out from global coordinates.
class RandomField {
 public:
  RandomField(const Decomposition& mesh, const Point& here, const mpi::ExchangeOptions& options, bool on_host,
              std::mt19937& random)
      : mesh_(mesh), options_(options), components_(1 + (random() % 3)) {
    const bool forward = options.operation == mpi::Operation::Forward;
    unsigned staggering = forward || mesh.corners ? random() % 8 : 0;
    for (std::size_t axis = 0; axis < 3 && !forward; ++axis)
      staggering &= mesh.ghost[axis] == 0 ? ~(1U << axis) : 7U;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const auto at = static_cast<std::size_t>(here[axis]);
      first_[axis] = mesh.starts[axis][at];
      extra_[axis] = axis < mesh.axes && (staggering >> axis) % 2 == 1 ? 1 : 0;
      owned_[axis] = mesh.starts[axis][at + 1] - first_[axis] + extra_[axis];
    }
    const std::size_t form = random() % 4;
    std::array<std::size_t, 4> order = {3, 0, 1, 2};
    if (form == 1) order = {0, 1, 2, 3};
    if (form == 3) std::ranges::shuffle(order, random);
    std::size_t size = form == 3 ? 1 + (random() % 2) : 1;
    for (const std::size_t axis : order) {
      strides_[axis] = size;
      size *= axis == 3 ? components_ : static_cast<std::size_t>(owned_[axis] + (2 * mesh.ghost[axis]));
      if (form >= 2 && axis == 0) size += 3;
    }
    prepare(size);
    if (on_host) {
      memory_ = Array<Value>(size, {.kind = AllocKind::HostOnly});
      std::ranges::copy(before_, memory_.begin());
    } else {
      memory_ = on_the_device(before_);
    }
    field_ = mpi::field(memory_.data())
                 .centred(static_cast<mpi::Centring>(staggering))
                 .components(components_, form == 1 ? mpi::ComponentAxis::Last : mpi::ComponentAxis::First);
    if (form == 2) field_ = field_.pitch(strides_[1] * sizeof(Value));
    if (form == 3) field_ = field_.strides({strides_[0], strides_[1], strides_[2]}, strides_[3]);
  }

  const mpi::Field& field() const { return field_; }
  void check() const { EXPECT_TRUE(values_of(memory_) == after_); }

 private:
  enum class Role : std::uint8_t { Owned, Ghost, Untouched };

  /// Calls `visit(role, local index, global index)` for each value.
  template <class Visit>
  void for_each_value(const Visit& visit) const {
    const Point& ghost = mesh_.ghost;
    for (int z = -ghost[2]; z < owned_[2] + ghost[2]; ++z) {
      for (int y = -ghost[1]; y < owned_[1] + ghost[1]; ++y) {
        for (int x = -ghost[0]; x < owned_[0] + ghost[0]; ++x) visit_point({x, y, z}, visit);
      }
    }
  }

  template <class Visit>
  void visit_point(const Point& point, const Visit& visit) const {
    int outside = 0;
    bool reached = true;
    std::size_t local = 0;
    std::size_t global = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const int layer = std::max(-point[axis], point[axis] - owned_[axis] + 1);
      const int total = mesh_.total(axis);
      int at = first_[axis] + point[axis];
      if (mesh_.wraps(axis)) at = ((at % total) + total) % total;
      outside += layer > 0 ? 1 : 0;
      reached = reached && layer <= options_.depth.value_or(99) && at >= 0 && at < total + extra_[axis];
      local += static_cast<std::size_t>(point[axis] + mesh_.ghost[axis]) * strides_[axis];
      global = (global * static_cast<std::size_t>(total + 1)) + static_cast<std::size_t>(at);
    }
    Role role = reached && (mesh_.corners || outside == 1) ? Role::Ghost : Role::Untouched;
    if (outside == 0) role = Role::Owned;
    for (std::size_t c = 0; c < components_; ++c)
      visit(role, local + (c * strides_[3]), (global * components_) + c);
  }

  void prepare(std::size_t size) {
    before_.resize(size);
    for (std::size_t i = 0; i < size; ++i)
      before_[i] = -static_cast<Value>((i * 7919 % 1009) + 1) * (world_rank() + 1);
    after_ = before_;
    if (options_.operation == mpi::Operation::Forward) {
      for_each_value([&](Role role, std::size_t local, std::size_t global) {
        if (role == Role::Owned) before_[local] = static_cast<Value>(global);
        if (role != Role::Untouched) after_[local] = static_cast<Value>(global);
      });
      return;
    }
    const bool sums = options_.operation == mpi::Operation::ReverseSum;
    std::vector<Value> all(
        static_cast<std::size_t>((mesh_.total(0) + 1) * (mesh_.total(1) + 1) * (mesh_.total(2) + 1)) *
        components_);
    for_each_value([&](Role role, std::size_t local, std::size_t global) {
      if (role != Role::Untouched)
        all[global] = sums ? all[global] + before_[local] : std::min(all[global], before_[local]);
    });
    MPI_Allreduce(MPI_IN_PLACE, all.data(), static_cast<int>(all.size()), MPI_INT64_T,
                  sums ? MPI_SUM : MPI_MIN, MPI_COMM_WORLD);
    for_each_value([&](Role role, std::size_t local, std::size_t global) {
      if (role == Role::Owned) after_[local] = all[global];
    });
  }

  const Decomposition& mesh_;
  mpi::ExchangeOptions options_;
  std::size_t components_;
  Point first_ = {};
  Point extra_ = {};
  Point owned_ = {};
  std::array<std::size_t, 4> strides_ = {};
  std::vector<Value> before_;
  std::vector<Value> after_;
  Array<Value> memory_;
  mpi::Field field_;
};

mpi::HaloPlan make_plan(const Cartesian& comm, const Decomposition& mesh, Transport transport,
                        bool own_neighbours) {
  mpi::Grid grid = {{7, 7, 7}, {1, 1, 1}, mesh.corners};  // further axes are ignored
  std::vector<mpi::Neighbours> neighbours(mesh.axes);
  for (std::size_t axis = 0; axis < mesh.axes; ++axis) {
    const auto at = static_cast<std::size_t>(comm.coordinates()[axis]);
    grid.cells[axis] = mesh.starts[axis][at + 1] - mesh.starts[axis][at];
    grid.ghost[axis] = mesh.ghost[axis];
    MPI_Cart_shift(comm, static_cast<int>(axis), 1, &neighbours[axis].lower, &neighbours[axis].upper);
  }
  if (own_neighbours) return {MPI_COMM_WORLD, grid, neighbours, {.transport = transport}};
  return {comm, grid, {.transport = transport}};
}

void run_case(unsigned seed, Transport transport) {
  SCOPED_TRACE(testing::Message() << "seed " << seed << ", transport " << static_cast<int>(transport));
  std::mt19937 random(seed);
  const Decomposition mesh(random);
  const Cartesian comm(mesh.sizes, mesh.periodic);
  mpi::HaloPlan plan = make_plan(comm, mesh, transport, random() % 3 == 0);
  plan.self_test();

  const std::array<OwnedStream, 2> streams;
  std::vector<std::vector<RandomField>> rounds(3);
  std::vector<mpi::Exchange> in_flight;
  std::vector<mpi::BoundExchange> bound;
  for (std::vector<RandomField>& fields : rounds) {
    using enum mpi::Operation;
    mpi::ExchangeOptions options = {
        .operation = std::array{Forward, Forward, ReverseSum, ReverseMin}.at(random() % 4)};
    if (random() % 2 == 0)
      options.depth = std::min(static_cast<int>(random() % 3), std::ranges::max(mesh.ghost));
    if (random() % 3 != 0) options.stream = streams.at(random() % 2);
    const bool some_on_host = random() % 4 == 0;
    std::vector<mpi::Field> list(1 + (random() % 3));
    for (mpi::Field& field : list) {
      field =
          fields.emplace_back(mesh, comm.coordinates(), options, some_on_host && random() % 2 == 0, random)
              .field();
    }
    switch (random() % 3) {
      case 0:
        in_flight.push_back(plan.begin(list, options));
        break;
      case 1:
        plan.exchange(list, options);
        break;
      default:
        bound.push_back(plan.bind(list, options));
        // Forward again changes nothing, and has the last round use the other buffers.
        if (options.operation == Forward && random() % 2 == 0) bound.back().enqueue(options.stream);
        bound.back().start(options.stream);
    }
  }
  if (world_rank() % 2 == 1) {
    std::ranges::reverse(in_flight);
    std::ranges::reverse(bound);
  }
  for (mpi::Exchange& exchange : in_flight) exchange.end();
  for (mpi::BoundExchange& exchange : bound)
    exchange.finish(streams.at(static_cast<std::size_t>(world_rank() % 2)));
  for (const std::vector<RandomField>& fields : rounds) {
    for (const RandomField& field : fields) field.check();
  }
  for (mpi::BoundExchange& exchange : bound) exchange.check();
}

TEST(RandomGrids, MatchTheirGlobalCoordinatesOnEveryTransport) {
  const char* const asked = std::getenv("TEST_PROGRAMS");
  const unsigned long cases = asked == nullptr ? 25 : std::stoul(asked);
  unsigned seed = 0;
  for (const Transport transport : transports()) {
    for (unsigned i = 0; i < cases; ++i) run_case(seed++, transport);
  }
}

TEST(ThinRanks, ReachEachOtherBesideAHoleThatBarsOneWay) {
  if (world_size() != 8) GTEST_SKIP();
  // Three by three cells, one a rank, without the middle one.
  const auto rank_at = [](int x, int y) {
    const int cell = x + (3 * y);
    if (x < 0 || x > 2 || y < 0 || y > 2 || cell == 4) return MPI_PROC_NULL;
    return cell < 4 ? cell : cell - 1;
  };
  const int cell = world_rank() < 4 ? world_rank() : world_rank() + 1;
  const int x = cell % 3;
  const int y = cell / 3;
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {1, 1}, .ghost = {2, 2}},
                     {{rank_at(x - 1, y), rank_at(x + 1, y)}, {rank_at(x, y - 1), rank_at(x, y + 1)}});
  std::array<std::array<int, 5>, 5> values = {};
  values[2][2] = 10 + cell;
  plan.exchange({mpi::field(values[0].data())});
  if (cell == 0) {
    EXPECT_EQ(values[3], (std::array{0, 0, 13, 0, 15}));
  } else if (cell == 5) {
    EXPECT_EQ(values[1], (std::array{10, 11, 12, 0, 0}));
  }
}

}  // namespace
}  // namespace twinmem::test
