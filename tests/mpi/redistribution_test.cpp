#include <complex>
#include <numeric>

#include "mpi/relay.hpp"
#include "mpi/stored_field.hpp"

namespace twinmem::test {
namespace {

TEST(Decompose, PlacesRanksAsACartesianCommunicatorDoesWithEvenShares) {
  const mpi::Domain domain = {.cells = {7, 11, 2}};
  const Point ranks = mpi::arrange_ranks(world_size(), domain);
  const Cartesian comm({ranks.begin(), ranks.end()}, {0, 0, 0});
  const mpi::Patch own = mpi::decompose(MPI_COMM_WORLD, domain);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    EXPECT_EQ(own.first[axis], comm.coordinates()[axis] * domain.cells[axis] / ranks[axis]);
    EXPECT_LE(std::abs((own.cells[axis] * ranks[axis]) - domain.cells[axis]), ranks[axis] - 1);
  }
  int cells = own.cells[0] * own.cells[1] * own.cells[2];
  MPI_Allreduce(MPI_IN_PLACE, &cells, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(cells, 7 * 11 * 2);
}

TEST(Decompose, FollowsTheDomainsShapeAndTheRanksThatAreGiven) {
  EXPECT_EQ(mpi::arrange_ranks(8, {.cells = {64, 64, 64}}), (Point{2, 2, 2}));
  EXPECT_EQ(mpi::arrange_ranks(2, {.cells = {64, 64, 64}}), (Point{1, 1, 2}));
  EXPECT_EQ(mpi::arrange_ranks(64, {.cells = {1024, 1024, 4}}), (Point{8, 8, 1}));
  EXPECT_EQ(mpi::arrange_ranks(12, {.cells = {64, 64, 64}}, {1, 0, 0}), (Point{1, 3, 4}));
  EXPECT_EQ(mpi::arrange_ranks(7, {.axes = 2, .cells = {100, 3, 100}}), (Point{7, 1, 1}));
  EXPECT_TRUE(throws<Error>([] { mpi::arrange_ranks(6, {}, {4, 0, 0}); }, {"6 rank(s)", "(4, 0, 0)"}));
  EXPECT_TRUE(throws<Error>([] { mpi::arrange_ranks(6, {}, {1, 2, 1}); }, {"product"}));
  EXPECT_TRUE(throws<Error>([] { mpi::arrange_ranks(6, {}, {-1, 0, 0}); }, {"negative"}));
  EXPECT_TRUE(throws<Error>([] { mpi::arrange_ranks(2, {.axes = 2}, {0, 0, 2}); }, {"no axis 2"}));
  EXPECT_TRUE(throws<Error>([] { mpi::decompose(MPI_COMM_WORLD, {.cells = {0, 1, 1}}); }, {"0 cells"}));
}

/// Returns the patch's values, with the axes in `order`.
template <class T>
std::vector<T> numbered(const mpi::Patch& patch, const mpi::Domain& domain, const Point& order) {
  const auto along = [&](const Point& point) {
    return Point{point.at(static_cast<std::size_t>(order[0])), point.at(static_cast<std::size_t>(order[1])),
                 point.at(static_cast<std::size_t>(order[2]))};
  };
  std::vector<T> values;
  for_each_index(along(patch.first), along(patch.cells), [&](const Point& index) {
    Point point = {};
    for (std::size_t i = 0; i < 3; ++i) point.at(static_cast<std::size_t>(order[i])) = index[i];
    values.push_back(static_cast<T>(id_of(point, 0, domain)));
  });
  return values;
}

/// The boxes are large enough for the tiled kernels, and no tile size divides them.
template <class T>
void expect_transposes(Memory targets, Transport transport) {
  const mpi::Domain domain = {.cells = {67, 37, on_real_gpu() ? 133 : 35}};
  const mpi::Patch from = mpi::decompose(MPI_COMM_WORLD, domain, {1, 0, 0});
  const mpi::Patch to = mpi::decompose(MPI_COMM_WORLD, domain, {0, 1, 0});
  mpi::Redistribution transpose(MPI_COMM_WORLD, domain, {{from}}, {{to}}, {.transport = transport});
  const Array<T> source = on_the_device(numbered<T>(from, domain, {0, 1, 2}));
  Point order = {0, 1, 2};
  for (bool bound = false, more = true; more;
       more = std::ranges::next_permutation(order).found, bound = !bound) {
    const std::vector<T> expected = numbered<T>(to, domain, order);
    Array<T> target(expected.size(), options_for(targets));
    const mpi::FieldCopy copy = {mpi::field(source.data()), mpi::field(target.data()).order(order)};
    bound ? transpose.bind({copy}).enqueue({}) : transpose.copy({copy});
    EXPECT_TRUE(values_of(target) == expected) << order[0] << order[1] << order[2];
  }
}

TEST(Redistributions, TransposePencilsIntoEachOrder) {
  expect_transposes<double>(Memory::Device, Transport::Auto);
  expect_transposes<float>(Memory::Pinned, Transport::Auto);
  if (!on_real_gpu()) return;
  expect_transposes<std::complex<double>>(Memory::Device, Transport::Staged);
  expect_transposes<std::int16_t>(Memory::Device, Transport::Auto);
  expect_transposes<double>(Memory::Pageable, Transport::Auto);
}

/// Gathers a line of bytes on rank 0.
struct Gather {
  explicit Gather(const mpi::PlanOptions& options = {}, int cells_a_rank = 8)
      : domain{.axes = 1, .cells = {cells_a_rank * world_size()}},
        own(mpi::decompose(MPI_COMM_WORLD, domain)),
        redistribution(
            MPI_COMM_WORLD, domain, {{own}},
            {world_rank() == 0 ? std::vector<mpi::Patch>{{{}, domain.cells}} : std::vector<mpi::Patch>{}},
            options),
        part(static_cast<std::size_t>(cells_a_rank), {.kind = AllocKind::Device}),
        whole(static_cast<std::size_t>(domain.cells[0])) {
    std::ranges::fill(whole, std::uint8_t{0});
  }

  mpi::FieldCopy fields() { return {mpi::field(part.data()), mpi::field(whole.data())}; }
  void set(int step, Stream stream) {
    device_set(part.data(), part.size(), static_cast<std::uint8_t>(step + world_rank()), stream);
  }
  bool has(int step) const {
    Bytes expected;
    for (int rank = 0; rank < world_size(); ++rank)
      expected.insert(expected.end(), part.size(), static_cast<std::uint8_t>(step + rank));
    return world_rank() != 0 || std::ranges::equal(whole, expected);
  }

  mpi::Domain domain;
  mpi::Patch own;
  mpi::Redistribution redistribution;
  Array<std::uint8_t> part;
  Array<std::uint8_t> whole;
};

TEST(Redistributions, SendEachPeerOneMessageAndCopyTheirOwnPartDirectly) {
  const mpi::Domain domain = {.axes = 2, .cells = {4 * world_size(), 4 * world_size()}};
  const mpi::Patch rows = mpi::decompose(MPI_COMM_WORLD, domain, {1, 0, 0});
  const mpi::Patch columns = mpi::decompose(MPI_COMM_WORLD, domain, {0, 1, 0});
  mpi::Redistribution transpose(MPI_COMM_WORLD, domain, {{rows}}, {{columns}});
  const std::vector<int> source = numbered<int>(rows, domain, {0, 1, 2});
  std::array<std::vector<int>, 2> targets = {source, source};
  const auto copy = [&] {
    transpose.copy({{mpi::field(source.data()), mpi::field(targets[0].data())},
                    {mpi::field(source.data()), mpi::field(targets[1].data()).order({1, 0, 2})}});
  };
  copy();
  const Wiretap wiretap;
  copy();
  EXPECT_TRUE(std::cmp_equal(wiretap.sends(), world_size() - 1));
  EXPECT_EQ(targets[0], numbered<int>(columns, domain, {0, 1, 2}));
  EXPECT_EQ(targets[1], numbered<int>(columns, domain, {1, 0, 2}));
}

TEST(Redistributions, ArePlannedWithoutLookingAtCells) {
  const mpi::Domain domain = {.cells = {1 << 30, 1 << 7, 1 << 7}};
  const mpi::Redistribution slabs(MPI_COMM_WORLD, domain,
                                  {{mpi::decompose(MPI_COMM_WORLD, domain, {0, 1, 1})}},
                                  {{mpi::decompose(MPI_COMM_WORLD, domain, {1, 1, 0})}});
  EXPECT_EQ(std::ssize(slabs.routes().peers), world_size());
}

TEST(Redistributions, GatherIntoPinnedMemoryWithNoCopyThroughMpi) {
  Gather gather({}, 100000);
  const OwnedStream stream;
  for (int step = 1; step <= 2; ++step) {
    gather.set(step, stream);
    const Wiretap wiretap;
    gather.redistribution.copy({gather.fields()}, stream);
    stream.wait();
    EXPECT_TRUE(gather.has(step));
    if (!discrete() || gather.redistribution.routes().peers.back().plain.kind == mpi::Route::Kind::Staged)
      continue;
    for (const Wiretap::Message& message : wiretap.messages()) EXPECT_LT(message.bytes, 100000U);
  }
}

TEST(Redistributions, RefuseBadLayoutsOnEveryRank) {
  const mpi::Domain domain = {.axes = 2, .cells = {world_size(), 4}, .periodic = {false, true}};
  const mpi::Patch own = mpi::decompose(MPI_COMM_WORLD, domain, {0, 1, 1});
  const auto expect_refusal = [&](const mpi::Layout& from, const mpi::Layout& to,
                                  std::initializer_list<std::string_view> parts) {
    const mpi::Layout good = {{own}};
    EXPECT_TRUE(throws<Error>(
        [&] {
          mpi::Redistribution(MPI_COMM_WORLD, domain, odd_one_out() ? from : good, odd_one_out() ? to : good);
        },
        parts));
  };
  expect_refusal({{own, {{0, 3}, {1, 1}}}}, {}, {"source patches overlap", "1 x 1 cells from (0, 3)"});
  expect_refusal({{{own.first, {1, 5}}}}, {}, {"source patches overlap"});
  expect_refusal({{own}}, {{{{-1, 0}, {2, 2}}}}, {"target patch 0", "leaves the domain", "axis 0"});
  expect_refusal({{{{world_size(), 0}, {1, 1}}}}, {}, {"source patch 0", "leaves the domain"});
  expect_refusal({{own}, {0, -1}}, {}, {"negative"});
  expect_refusal({{own}}, {{{{0, 0}, {1, 1 << 30}}}}, {"periods"});
  if (world_size() == 1) return;
  EXPECT_TRUE(
      throws<Error>([&] { mpi::Redistribution(MPI_COMM_WORLD, {.cells = {1 + world_rank(), 1, 1}}, {}, {}); },
                    {"the domain"}));
}

TEST(Redistributions, RefuseBadFieldsOnEveryRankAndChangeNothing) {
  const mpi::Domain domain = {.axes = 2, .cells = {2, 2 * world_size()}};
  const mpi::Patch own = mpi::decompose(MPI_COMM_WORLD, domain, {1, 0, 1});
  mpi::Redistribution shift(MPI_COMM_WORLD, domain, {{own}}, {{{{0, 2 * rank_after(1), 0}, own.cells}}});
  Array<double> source = on_the_device(std::vector<double>(8, 1));
  Array<double> target = on_the_device(std::vector<double>(4, 2));
  const mpi::FieldCopy good = {mpi::field(source.data()), mpi::field(target.data())};
  const auto expect_refusal = [&](const std::vector<mpi::FieldCopy>& odd,
                                  std::initializer_list<std::string_view> parts) {
    const std::vector<mpi::FieldCopy> copies = odd_one_out() ? odd : std::vector{good};
    EXPECT_TRUE(throws<Error>([&] { shift.copy(copies); }, parts));
    EXPECT_TRUE(throws<Error>([&] { static_cast<void>(shift.bind(copies)); }, parts));
  };
  const auto as_integers = [](Array<double>& array) {
    return mpi::field(reinterpret_cast<std::int64_t*>(array.data()));
  };
  expect_refusal({{good.from, mpi::field(target.data() + 1)}}, {"target 0", "past its end"});
  expect_refusal({{good.from, as_integers(target)}}, {"double", "int64"});
  expect_refusal({{good.from, mpi::field(source.data() + 3)}}, {"source 0 overlaps target 0"});
  expect_refusal({good, good}, {"target 0 overlaps target 1"});
  expect_refusal({{good.from, mpi::field(std::as_const(target).data())}}, {"target 0", "const"});
  expect_refusal({{good.from, good.to.order({0, 1, 1})}}, {"target 0", "(0, 1, 1)"});
  expect_refusal({{good.from.dimensions("xk"), good.to}}, {"source 0", "\"xk\""});
  expect_refusal({{good.from.dimensions("xcyc"), good.to}}, {"2 dimension(s) of components"});
  if (world_size() > 1) {
    expect_refusal({{as_integers(source), as_integers(target)}}, {"double", "int64"});
    expect_refusal({}, {"0 field(s)", "1 field(s)"});
    const mpi::FieldCopy surfaces = {good.from.dimensions("x"), good.to.dimensions("x")};
    EXPECT_TRUE(throws<Error>([&] { shift.copy({surfaces}); }, {"lacks axis 1"}));
  }
  EXPECT_EQ(values_of(target), std::vector<double>(4, 2));

  // Two members of an array of structures share no byte.
  fill(source.data(), 1, 5.0);
  shift.copy({{good.from.strides({2, 4, 8}), mpi::field(source.data() + 1).strides({2, 4, 8})}});
  EXPECT_EQ(values_of(source), (std::vector<double>{5, 5, 1, 1, 1, 1, 1, 1}));
}

TEST(Redistributions, TellTilesOfOneArrayFromTilesThatOverlap) {
  constexpr int edge = 40;
  const mpi::Domain domain = {.cells = {edge, edge, 2}};
  const mpi::Patch whole = {{}, domain.cells};
  const std::vector<int> source = numbered<int>(whole, domain, {0, 1, 2});
  std::vector<int> target(source.size());
  std::vector<mpi::Patch> tiles;
  std::vector<int*> firsts;
  for_each_index({}, {edge / 4, edge / 4, 1}, [&](const Point& tile) {
    tiles.push_back({{4 * tile[0], 4 * tile[1], 0}, {4, 4, 2}});
    firsts.push_back(std::next(target.data(), std::ptrdiff_t{4} * (tile[0] + (edge * tile[1]))));
  });
  mpi::Redistribution cut(MPI_COMM_SELF, domain, {{whole}}, {tiles});
  const auto copy = [&] {
    cut.copy(
        {{mpi::field(source.data()), mpi::patch_field(firsts).strides({1, edge, std::size_t{edge} * edge})}});
  };
  copy();
  EXPECT_EQ(target, source);
  for (const int shift : {-1, 1, -edge, edge}) {
    for (const std::size_t tile : {10U, 19U, 55U}) {
      firsts[tile] += shift;
      EXPECT_TRUE(throws<Error>(copy, {"target 0 overlaps itself"})) << shift << " " << tile;
      firsts[tile] -= shift;
    }
  }
}

TEST(Redistributions, KeepTrackedFieldsRight) {
  const mpi::Domain domain = {.axes = 2, .cells = {32, 32 * world_size()}};
  const mpi::Patch from = mpi::decompose(MPI_COMM_WORLD, domain, {1, 0, 1});
  const mpi::Patch to = {{0, 32 * rank_after(1), 0}, from.cells};
  mpi::Redistribution shift(MPI_COMM_WORLD, domain, {{from}}, {{to}});
  Array<int> source(32UL * 32);
  Array<int> target(source.size());
  const OwnedStream stream;
  std::ranges::copy(numbered<int>(from, domain, {0, 1, 2}), on_host(source, Access::Write).begin());
  // The target is not yet tracked, so its first access must find the transpose in the log of its writes.
  shift.copy({{mpi::field(source.device_data()), mpi::field(target.device_data()).order({1, 0, 2})}}, stream);
  EXPECT_TRUE(std::ranges::equal(on_host(target, Access::Read), numbered<int>(to, domain, {1, 0, 2})));
  shift.copy({{mpi::field(source.device_data()), mpi::field(target.data())}}, stream);
  EXPECT_TRUE(std::ranges::equal(on_host(target, Access::Read), numbered<int>(to, domain, {0, 1, 2})));
  const Traffic traffic;
  static_cast<void>(on_host(source, Access::Read));
  EXPECT_EQ(traffic.down(), 0U);
}

TEST(Redistributions, NameAPeerThatDoesNotCome) {
  if (world_size() == 1) GTEST_SKIP();
  Gather gather({.timeout = std::chrono::milliseconds(100)});
  if (!odd_one_out()) {
    EXPECT_TRUE(throws<Error>([&] { gather.redistribution.copy({gather.fields()}); }, {"waited"}));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(BoundRedistributions, DownloadWhatTheSourcesHeldAtTheStartWhileTheNextStepRuns) {
  on_each_transport([](Transport transport) {
    Gather gather({.transport = transport}, 70000);
    mpi::BoundExchange download = gather.redistribution.bind({gather.fields()});
    const OwnedStream compute;
    const OwnedStream output;
    for (int step = 1; step <= 4; ++step) {
      gather.set(step, compute);
      download.start(compute);
      gather.set(100, compute);
      compute.wait();
      EXPECT_TRUE(!discrete() || step == 1 || gather.has(step - 1));
      download.finish(output);
      output.wait();
      EXPECT_TRUE(gather.has(step));
    }
  });
}

TEST(BoundRedistributions, RunInAGraphAndNameAPeerThatIsGone) {
  on_each_transport([](Transport transport) {
    Gather gather({.transport = transport});
    std::optional<mpi::BoundExchange> download = gather.redistribution.bind({gather.fields()});
    const OwnedStream stream;
    {
      std::optional<Graph> graph;
      if (gather.redistribution.routes().why_bound_exchanges_block.empty())
        graph.emplace(stream, [&] { download->enqueue(stream); });
      for (int step = 1; step <= 4; ++step) {
        gather.set(step, stream);
        graph ? graph->launch(stream) : download->enqueue(stream);
        stream.wait();
        EXPECT_TRUE(gather.has(step));
      }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() != 0) download.reset();
    if (download && world_size() > 1) {
      EXPECT_TRUE(throws<Error>([&] { download->enqueue(stream), stream.wait(); }, {"destroyed"}));
    }
  });
}

}  // namespace
}  // namespace twinmem::test
