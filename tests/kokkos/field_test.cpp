#include <twinmem/mpi.hpp>

#include "kokkos/fixture.hpp"

#if KOKKOS_VERSION < 40000
#include <impl/Kokkos_ViewLayoutTiled.hpp>
#endif

namespace twinmem::test {
namespace {

constexpr int nx = 4;
constexpr int ny = 3;

/// Two ranks side by side, periodic on both axes, with one ghost layer.
class ViewFields : public testing::Test {
 protected:
  static MPI_Comm torus() {
    const std::array<int, 2> ranks = {2, 1};
    const std::array<int, 2> periodic = {1, 1};
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 2, ranks.data(), periodic.data(), 0, &comm);
    return comm;
  }
  static int rank() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
  }

  /// `at(host View, i, j, component)` is an element of `view`.
  template <class View, class At>
  void expect_ghosts(const View& view, const mpi::Field& field, int components, const At& at) {
    const auto id = [](int i, int j, int c) {
      return (100 * (((rank() * nx) + i - 1 + (2 * nx)) % (2 * nx))) + (10 * ((j - 1 + ny) % ny)) + c;
    };
    const auto each = [&](const auto& visit) {
      for (int n = 0; n < (nx + 2) * (ny + 2) * components; ++n) {
        visit(n % (nx + 2), n / (nx + 2) % (ny + 2), n / (nx + 2) / (ny + 2));
      }
    };
    mpi::BoundExchange bound = plan.bind({field});
    for (const bool is_bound : {false, true}) {
      const auto host = on_host(view, Access::Write);
      each([&](int i, int j, int c) {
        at(host, i, j, c) = i % (nx + 1) == 0 || j % (ny + 1) == 0 ? -1 : id(i, j, c);
      });
      if (is_bound) {
        bound.enqueue(Exec());
      } else {
        plan.exchange({field}, {.stream = Exec()});
      }
      on_host(view, Access::Read);
      each([&](int i, int j, int c) { EXPECT_EQ(at(host, i, j, c), id(i, j, c)); });
    }
  }

  mpi::HaloPlan plan{torus(), {.cells = {nx, ny, 1}, .ghost = {1, 1, 0}}};
};

template <class Data, class Layout>
using View = Kokkos::View<Data, Layout, kokkos::MirroredSpace>;

TEST_F(ViewFields, TakeAnyLayout) {
  const auto scalar = [](const auto& v, int i, int j, int) -> int& { return v(i, j); };
  const View<int**, Kokkos::LayoutLeft> left("left", nx + 2, ny + 2);
  expect_ghosts(left, mpi::field(left), 1, scalar);
  const View<int**, Kokkos::LayoutRight> right("right", nx + 2, ny + 2);
  expect_ghosts(right, mpi::field(right), 1, scalar);
  expect_ghosts(right, mpi::field(kokkos::host_view(right)), 1, scalar);
  const View<int***, Kokkos::LayoutRight> parent("parent", nx + 5, 2, ny + 4);
  const auto part = Kokkos::subview(parent, std::pair(1, nx + 3), 1, std::pair(2, ny + 4));
  expect_ghosts(part, mpi::field(part), 1, scalar);
}

TEST_F(ViewFields, TakeComponentsLastOrFirst) {
  const View<int** [3], Kokkos::LayoutLeft> last("last", nx + 2, ny + 2);
  expect_ghosts(last, mpi::field(last), 3,
                [](const auto& v, int i, int j, int c) -> int& { return v(i, j, c); });
  const View<int***, Kokkos::LayoutRight> first("first", 2, nx + 2, ny + 2);
  expect_ghosts(first, mpi::field(first).components(2, mpi::ComponentAxis::First), 2,
                [](const auto& v, int i, int j, int c) -> int& { return v(c, i, j); });
}

TEST_F(ViewFields, TakeAxesInAnyOrderAndComponentsBetweenThem) {
  const View<int**, Kokkos::LayoutLeft> swapped("swapped", ny + 2, nx + 2);
  expect_ghosts(swapped, mpi::field(swapped).order({1, 0, 2}), 1,
                [](const auto& v, int i, int j, int) -> int& { return v(j, i); });
  const auto tracer = [](const auto& v, int i, int j, int c) -> int& { return v(i, c % 3, j, c / 3); };
  const View<int****, Kokkos::LayoutLeft> left("left", nx + 2, 3, ny + 2, 2);
  expect_ghosts(left, mpi::field(left).order({0, 2, 1}), 6, tracer);
  const View<int****, Kokkos::LayoutRight> right("right", nx + 2, 3, ny + 2, 2);
  expect_ghosts(right, mpi::field(right).dimensions("xzyc"), 6, tracer);
}

TEST_F(ViewFields, RefuseExtentsThatAreNotTheGrids) {
  const View<int**, Kokkos::LayoutLeft> wide("wide", nx + 4, ny + 2);
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(wide)}); }, {"8 x 5", "6 values", "axis 0"}));
  const View<int*, Kokkos::LayoutLeft> flat("flat", (nx + 2) * (ny + 2));
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(flat)}); }, {"axis 0"}));
}

#if KOKKOS_VERSION < 40000
TEST_F(ViewFields, RefuseViewsWhoseStridesDoNotLocateTheirElements) {
  using Triples = View<Kokkos::Array<int, 3>**, Kokkos::LayoutRight>;
  const Triples triples("triples", nx + 2, ny + 2);
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(triples)}); }, {"Kokkos::Array"}));
  EXPECT_TRUE(throws<Error>([&] { mpi::patch_field(std::vector<Triples>()); }, {"Kokkos::Array"}));

  using Tiled = Kokkos::Experimental::LayoutTiled<Kokkos::Iterate::Left, Kokkos::Iterate::Left, 2, 2>;
  const View<int**, Tiled> tiled("tiled", nx + 2, ny + 2);
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(tiled)}); }, {"strides"}));
}
#endif

TEST_F(ViewFields, SumKokkosComplexButHaveNoMinimumOfIt) {
  using Complex = Kokkos::complex<double>;
  const std::vector<std::int64_t> ids = {rank(), 1 - rank()};
  mpi::IndexPlan index_plan(MPI_COMM_WORLD, mpi::GhostIds{ids, 1});
  const View<Complex*, Kokkos::LayoutLeft> view("view", 2);
  Kokkos::deep_copy(on_host(view, Access::Write), Complex(rank() + 1, 10 * (rank() + 1)));
  EXPECT_TRUE(throws<Error>(
      [&] { index_plan.exchange({mpi::field(view)}, {.operation = mpi::Operation::ReverseMin}); },
      {"complex"}));
  index_plan.exchange({mpi::field(view)}, {.operation = mpi::Operation::ReverseSum});
  EXPECT_EQ(on_host(view, Access::Read)(0), Complex(3, 30));

  mpi::BoundExchange sum = mpi::bind_allreduce(MPI_COMM_WORLD, view.data(), 1, mpi::Reduce::Sum);
  sum.enqueue(Exec());
  EXPECT_EQ(on_host(view, Access::Read)(0), Complex(6, 60));
}

TEST_F(ViewFields, TakeEitherSideOfADualView) {
  for (const Side side : {Side::Host, Side::Device}) {
    kokkos::DualView<int**, Kokkos::LayoutLeft> dual("dual", nx + 2, ny + 2);
    Kokkos::deep_copy(dual.view_host(), rank() + 1);
    dual.modify_host();
    if (side == Side::Host) {
      plan.exchange({mpi::field(dual.view_host())});
    } else {
      dual.sync_device();
      plan.exchange({mpi::field(dual.view_device())}, {.stream = Exec()});
      dual.modify_device();
    }
    dual.sync_host();
    EXPECT_EQ(dual.view_host()(0, 1), 2 - rank());
    EXPECT_EQ(dual.view_host()(1, 1), rank() + 1);
  }
}

TEST_F(ViewFields, ServePatchesWithWalls) {
  // Rank 0 has both patches, and rank 1 none.
  std::vector<mpi::Patch> mine = {{{0}, {1}}, {{1}, {3}}};
  if (rank() != 0) mine.clear();
  mpi::PatchPlan patch_plan(MPI_COMM_WORLD, {.axes = 1, .cells = {4}, .ghost = {1}}, mine);
  std::vector<View<int* [2], Kokkos::LayoutLeft>> views;
  for (const mpi::Patch& patch : mine) {
    views.emplace_back("patch", patch.cells[0] + 2);
    Kokkos::deep_copy(on_device(views.back(), Access::Write), patch.cells[0]);
  }
  patch_plan.exchange({mpi::patch_field(views).boundary(0, mpi::Boundary::odd(), mpi::Boundary::constant(9))},
                      {.stream = Exec()});
  if (rank() != 0) return;
  const auto first = on_host(views[0], Access::Read);
  const auto second = on_host(views[1], Access::Read);
  EXPECT_EQ((std::array{first(0, 1), first(2, 1), second(0, 1), second(4, 1)}), (std::array{-1, 3, 1, 9}));
}

TEST_F(ViewFields, Migrate) {
  const View<int* [2], Kokkos::LayoutLeft> view("view", 5);
  Kokkos::deep_copy(on_device(view, Access::Write), rank());
  mpi::Migration migration(MPI_COMM_WORLD);
  const std::array ranks = {rank(), 1 - rank()};
  EXPECT_EQ(migration.prepare(ranks.data(), ranks.size()), 2U);
  migration.move({mpi::field(view)}, Exec());
  EXPECT_EQ(on_host(view, Access::Read)(0, 1), rank());
  EXPECT_EQ(on_host(view, Access::Read)(1, 1), 1 - rank());
}

TEST_F(ViewFields, ServeAnIndexPlan) {
  const std::vector<std::int64_t> ids = {rank(), 1 - rank()};
  mpi::IndexPlan index_plan(MPI_COMM_WORLD, mpi::GhostIds{ids, 1});
  const View<int* [2], Kokkos::LayoutLeft> view("view", 5);
  Kokkos::deep_copy(on_device(view, Access::Write), rank() + 1);
  index_plan.exchange({mpi::field(view)});
  EXPECT_EQ(on_host(view, Access::Read)(1, 1), 2 - rank());
  EXPECT_EQ(on_host(view, Access::Read)(2, 0), rank() + 1);
}

}  // namespace
}  // namespace twinmem::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (!twinmem::test::backend_available()) return 1;
  MPI_Init(&argc, &argv);
  Kokkos::initialize();
  const int status = RUN_ALL_TESTS();
  // A plan may outlive all three libraries, which end in the order of the argument's letters.
  const twinmem::mpi::HaloPlan survivor(MPI_COMM_WORLD, {.cells = {4, 1, 1}}, {twinmem::mpi::Neighbours{}});
  for (const char library : std::string_view(argc > 1 ? argv[1] : "mtk")) {
    if (library == 'm') MPI_Finalize();
    if (library == 't') twinmem::finalize();
    if (library == 'k') Kokkos::finalize();
  }
  return status;
}
