#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

using Ids = std::vector<std::int64_t>;

template <class T>
Array<T> with_room(const std::vector<T>& values, std::size_t room, bool on_host = false) {
  Array<T> array(std::max(room, values.size()), {.kind = on_host ? AllocKind::HostOnly : AllocKind::Device});
  copy(array.data(), values.data(), values.size());
  return array;
}

template <class T>
std::vector<T> first_of(const Array<T>& array, std::size_t count) {
  std::vector<T> values(count);
  copy(values.data(), array.data(), count);
  return values;
}

/// Moves ids, and with them members of other shapes that follow from each id. Gives the new ids.
Ids move_members(mpi::Migration& migration, const Ids& ids, std::size_t count, bool on_host, Stream stream) {
  const std::size_t room = std::max(ids.size(), count);
  const auto tag_of = [](std::int64_t id) {
    return std::array{static_cast<char>(id), 'x', static_cast<char>(id / 7)};
  };
  std::vector<std::array<char, 3>> tags(ids.size());
  std::ranges::transform(ids, tags.begin(), tag_of);
  std::vector<double> planes(2 * room);
  for (std::size_t i = 0; i < ids.size(); ++i) planes[room + i] = -(planes[i] = static_cast<double>(ids[i]));
  Array<std::int64_t> moved = with_room(ids, room, on_host);
  Array<std::array<char, 3>> moved_tags = with_room(tags, room, on_host);
  Array<double> moved_planes = with_room(planes, 0);
  migration.move({mpi::field(moved.data()), mpi::field(moved_tags.data())}, stream);
  migration.move(
      {mpi::field(moved_planes.data()).components(2, mpi::ComponentAxis::Last).strides({1, 0, 0}, room)},
      stream);
  const Ids now = first_of(moved, count);
  tags = first_of(moved_tags, count);
  planes = values_of(moved_planes);
  std::size_t parted = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto id = static_cast<double>(now[i]);
    parted += tags[i] != tag_of(now[i]) || planes[i] != id || planes[room + i] != -id ? 1U : 0U;
  }
  EXPECT_EQ(parted, 0U);
  return now;
}

/// Every rank follows all particles, and moves its own. Gives those, in their last order.
Ids migrate_at_random(Transport transport, bool may_use_host) {
  std::mt19937 random(static_cast<unsigned>(world_size()));  // NOLINT(cert-msc*)
  std::mt19937 sides(static_cast<unsigned>(world_rank()));   // NOLINT(cert-msc*)
  const auto any_rank = [&] { return static_cast<int>(random() % static_cast<unsigned>(world_size())); };
  std::vector<int> owners(3000);
  std::ranges::generate(owners, any_rank);
  const auto own_ids = [&] {
    Ids ids;
    for (std::size_t id = 0; id < owners.size(); ++id) {
      if (owners[id] == world_rank()) ids.push_back(static_cast<std::int64_t>(id));
    }
    return ids;
  };
  mpi::Migration migration(MPI_COMM_WORLD, {.transport = transport});
  const OwnedStream own_stream;
  Ids ids = own_ids();
  constexpr int all_to_one = 101;
  for (const int percent : {1, 0, 30, all_to_one, 1, 100, 5}) {
    for (int& owner : owners) {
      if (owner == -1 || std::cmp_greater_equal(random() % 100, percent)) continue;
      owner = percent == all_to_one ? world_size() - 1 : any_rank();
      if (random() % 20 == 0) owner = -1;
    }
    std::vector<int> ranks(ids.size());
    std::ranges::transform(ids, ranks.begin(), [&](auto id) { return owners[static_cast<std::size_t>(id)]; });
    const Stream stream = sides() % 2 == 0 ? Stream(own_stream) : Stream();
    const Array<int> listed = with_room(ranks, 0, may_use_host && sides() % 2 == 0);
    const std::size_t count = migration.prepare(listed.data(), ranks.size(), stream);
    ids = move_members(migration, ids, count, may_use_host && sides() % 2 == 0, stream);
    Ids sorted = ids;
    std::ranges::sort(sorted);
    EXPECT_TRUE(sorted == own_ids()) << percent;
  }
  return ids;
}

TEST(Migration, ConservesEveryEntryInOneOrderOnEveryTransportAndSide) {
  const Ids first = migrate_at_random(transports().front(), true);
  for (const Transport transport : transports()) EXPECT_TRUE(migrate_at_random(transport, false) == first);
}

TEST(Migration, FillsHolesWithArrivalsAndThenFromTheEnd) {
  mpi::Migration migration(MPI_COMM_WORLD);
  const int own = world_rank();
  const std::vector ranks = {own, -1, own, rank_after(1), -1, own, own, -1};
  Ids ids(ranks.size());
  std::iota(ids.begin(), ids.end(), 10 * own);
  EXPECT_EQ(migration.prepare(ranks.data(), ranks.size()), 5U);
  migration.move({mpi::field(ids.data())});
  ids.resize(5);
  const std::int64_t base = 10 * std::int64_t{own};
  EXPECT_EQ(ids, (world_size() == 1 ? Ids{0, 5, 2, 3, 6}
                                    : Ids{base, (10 * rank_after(-1)) + 3, base + 2, base + 5, base + 6}));
}

TEST(Migration, SendsOneMessageToEachPeerAndForgetsThoseThatStayIdle) {
  if (world_size() != 2 && world_size() != 3) GTEST_SKIP();
  mpi::Migration migration(MPI_COMM_WORLD);
  for (std::size_t count = 1; count < 1'000'000; count += 1 + count) {  // buffers keep being outgrown
    const std::vector ranks(count, rank_after(1));
    Array<int> values = on_the_device(std::vector(count, world_rank()));
    Array<int> more = on_the_device(ranks);
    EXPECT_EQ(migration.prepare(ranks.data(), count), count);
    const Wiretap tap;
    migration.move({mpi::field(values.data()), mpi::field(more.data())});
    if (count > 1 && count < 1000) {
      EXPECT_EQ(tap.sends(), static_cast<std::size_t>(world_size() - 1));
    }
    EXPECT_TRUE(values_of(values) == std::vector(count, rank_after(-1)));
  }
  for (int i = 0; i < 20; ++i) migration.prepare(nullptr, 0);
  EXPECT_EQ(migration.explain(), "no peers\n");
}

/// Slabs along axis 0, whose faces no `float` can hold.
double face_of(int rank) { return 0.1 + (0.7 * rank); }
mpi::ParticleSpace slabs() { return {2, {{face_of(0), -1}, {face_of(world_size()), 1}}, {true, false}}; }
std::vector<mpi::Bounds> own_slab() {
  return {{{face_of(world_rank()), -1}, {face_of(world_rank() + 1), 1}}};
}

template <class T>
void expect_one_owner_each(bool on_host) {
  std::vector<std::array<T, 2>> positions;
  const double period = face_of(world_size()) - face_of(0);
  for (int rank = 0; rank <= world_size(); ++rank) {
    const auto face = static_cast<T>(face_of(rank));
    for (const T x : {std::nextafter(face, T{-9}), face, std::nextafter(face, T{99})})
      positions.push_back({x, 1});
  }
  for (const int periods : {50, -50}) positions.push_back({static_cast<T>(0.45 + (periods * period)), -1});
  mpi::Migration migration(MPI_COMM_WORLD);
  migration.set_boxes(slabs(), own_slab());
  auto there = with_room(positions, positions.size() * static_cast<std::size_t>(world_size()), on_host);
  std::size_t count = migration.prepare({mpi::field(there.data())}, positions.size());
  migration.move({mpi::field(there.data())});
  int jumped_home = 0;
  for (const auto& [x, y] : first_of(there, count)) {
    EXPECT_TRUE(x >= face_of(world_rank()) && x < face_of(world_rank() + 1)) << x;
    jumped_home += y == -1 && std::abs(x - 0.45) < 1e-3 ? 1 : 0;
  }
  EXPECT_EQ(jumped_home, world_rank() == 0 ? 2 * world_size() : 0);

  T* const x = reinterpret_cast<T*>(there.data());
  EXPECT_EQ(migration.prepare({mpi::field(x).strides({2}), mpi::field(x + 1).strides({2})}, count), count);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(count, there.size());
}

TEST(Migration, GivesPositionsBesideFacesAndPeriodsAwayOneOwnerThatHoldsThem) {
  for (const bool on_host : {false, true}) {
    expect_one_owner_each<float>(on_host);
    expect_one_owner_each<double>(on_host);
  }
}

TEST(Migration, FindsOwnersAmongManyBoxesAndDropsStraysIfAsked) {
  constexpr int across = 5;
  const auto owner_of = [](int box) { return box % 7 == 0 ? -1 : box % world_size(); };
  std::vector<mpi::Bounds> mine = {{}};  // an empty box holds nothing
  std::vector<std::array<double, 3>> positions;
  std::size_t expected = 0;
  for (int box = 0; box < across * across * across; ++box) {
    const std::array cell = {box % across, box / across % across, box / across / across};
    const auto at = [&](double part) { return std::array{cell[0] + part, cell[1] + part, cell[2] + part}; };
    positions.push_back(at(0));
    if (owner_of(box) != world_rank()) continue;
    mine.push_back({at(0), at(1)});
    expected += static_cast<std::size_t>(world_size());
  }
  positions.push_back({0, 0, across + 1});
  mpi::Migration migration(MPI_COMM_WORLD);
  migration.set_boxes({.bounds = {{}, {across, across, across}}, .drops_strays = true}, mine);
  auto there = with_room(positions, expected);
  const mpi::Field field =
      mpi::field(reinterpret_cast<double*>(there.data())).components(3, mpi::ComponentAxis::First);
  EXPECT_EQ(migration.prepare({field}, positions.size()), expected);
  migration.move({field});
  for (const auto& [x, y, z] : first_of(there, expected))
    EXPECT_EQ(owner_of(static_cast<int>(x + (across * (y + (across * z))))), world_rank());
}

#ifdef __x86_64__
TEST(Migration, TakesAFaceAtZeroWhereDenormalsCountAsZero) {
  const unsigned before = _mm_getcsr();
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
  const std::vector<mpi::Bounds> halves = {{{-1}, {0}}, {{0}, {1}}};
  EXPECT_NO_THROW(mpi::Migration(MPI_COMM_SELF).set_boxes({1, {{-1}, {1}}}, halves));
  _mm_setcsr(before);
}
#endif

TEST(Migration, PreparesOnlyAfterMovesOnEveryStream) {
  mpi::Migration migration(MPI_COMM_SELF);
  const std::array<OwnedStream, 3> streams;
  Array<int> first = on_the_device(std::vector{1, 2, 3});
  Array<int> second = on_the_device(std::vector{1, 2, 3});
  const std::array ranks = {-1, 0, 0};
  migration.prepare(ranks.data(), 3);
  stall(streams[0]);
  migration.move({mpi::field(first.data())}, streams[0]);
  migration.move({mpi::field(second.data())}, streams[1]);
  migration.prepare(ranks.data(), 2, streams[2]);
  migration.move({mpi::field(first.data())}, streams[2]);
  streams[2].wait();
  EXPECT_EQ(first_of(first, 1).front(), 2);
}

TEST(BadMigrations, OfRanksOrArraysFailOnEveryRankAndChangeNothing) {
  mpi::Migration migration(MPI_COMM_WORLD);
  Array<int> values = on_the_device(std::vector{world_rank(), 7});
  Array<int> too_short = on_the_device(std::vector{7});
  const mpi::Field good = mpi::field(values.data());
  for (const int bad : {world_size(), -2, -3}) {
    const std::vector ranks = {0, odd_one_out() ? bad : 0};
    EXPECT_TRUE(throws<Error>([&] { migration.prepare(ranks.data(), 2); },
                              {"entry 1", "rank " + std::to_string(bad)}));
  }
  EXPECT_TRUE(throws<InvalidPointer>([&] { migration.prepare(nullptr, odd_one_out() ? 1 : 0); }, {"null"}));
  EXPECT_TRUE(throws<Error>([&] { migration.move({good}); }, {"needs a prepare"}));

  const std::vector ranks = {rank_after(1), world_rank()};
  migration.prepare(ranks.data(), 2);
  const auto refused = [&](const mpi::Field& bad, std::initializer_list<std::string_view> parts) {
    return throws<Error>([&] { migration.move({good, odd_one_out() ? bad : good}); }, parts);
  };
  EXPECT_TRUE(refused(mpi::field(too_short.data()), {"field 1", "should hold 2"}));
  EXPECT_TRUE(refused(good.components(2, mpi::ComponentAxis::Last), {"field 1", "strides"}));
  if (world_size() > 1) {
    EXPECT_TRUE(refused(mpi::field(reinterpret_cast<float*>(values.data())), {"disagree", "float", "int32"}));
  }
  EXPECT_EQ(values_of(values), (std::vector{world_rank(), 7}));
  migration.move({good});
  EXPECT_EQ(values_of(values), (std::vector{rank_after(-1), 7}));
}

TEST(BadMigrations, OfPositionsFailOnEveryRankAndWrapNothing) {
  mpi::Migration migration(MPI_COMM_WORLD);
  const std::vector<double> far = {1000, 1000};
  Array<double> x = on_the_device(far);
  const auto refused = [&](auto odd, std::initializer_list<std::string_view> parts) {
    auto y = on_the_device(std::vector<decltype(odd)>{0, odd_one_out() ? odd : 0});
    return throws<Error>([&] { migration.prepare({mpi::field(x.data()), mpi::field(y.data())}, 2); }, parts);
  };
  EXPECT_TRUE(refused(0.0, {"set_boxes"}));
  migration.set_boxes(slabs(), own_slab());
  EXPECT_TRUE(refused(std::numeric_limits<double>::quiet_NaN(), {"entry 1", "NaN"}));
  EXPECT_TRUE(refused(1.5, {"entry 1", "no rank's box"}));
  EXPECT_TRUE(refused(0.0F, {"field 1 is float"}));
  EXPECT_TRUE(
      throws<Error>([&] { migration.prepare({mpi::field(x.data())}, 2); }, {"1 number(s)", "2 axes"}));
  EXPECT_EQ(values_of(x), far);
}

TEST(BadMigrations, OfBoxesFailOnEveryRank) {
  mpi::Migration migration(MPI_COMM_WORLD);
  const auto refused = [&](const mpi::ParticleSpace& odd, const mpi::Bounds& more,
                           std::initializer_list<std::string_view> parts) {
    std::vector<mpi::Bounds> mine = own_slab();
    if (odd_one_out()) mine.push_back(more);
    return throws<Error>([&] { migration.set_boxes(odd_one_out() ? odd : slabs(), mine); }, parts);
  };
  EXPECT_TRUE(refused(slabs(), {{0.2, 0}, {0.3, 1}}, {"overlaps"}));
  EXPECT_TRUE(refused(slabs(), {{0.2, 0}, {0.3, 2}}, {"box 1", "axis 1", "no part of the space"}));
  EXPECT_TRUE(refused({}, {}, {"cannot have", "from 0 to 0"}));
  mpi::ParticleSpace wider = slabs();
  wider.bounds.upper[1] = 2;
  if (world_size() > 1) {
    EXPECT_TRUE(refused(wider, {}, {"disagree on the space", "axis 1 from -1 to 2"}));
  }
}

TEST(BadMigrations, WhoseMoveOneRankSkipsFailOnAll) {
  if (world_size() == 1) GTEST_SKIP();
  mpi::Migration migration(MPI_COMM_WORLD);
  migration.prepare(nullptr, 0);
  EXPECT_TRUE(throws<Error>([&] { odd_one_out() ? void(migration.prepare(nullptr, 0)) : migration.move({}); },
                            {"every rank makes every call"}));
}

TEST(BadMigrations, ThatARankJoinsLateEndAtTheTimeOutOnBoth) {
  if (world_size() != 2) GTEST_SKIP();
  mpi::Migration migration(MPI_COMM_WORLD, {.timeout = std::chrono::milliseconds(50)});
  for (int turn = 0; turn < 2; ++turn) {
    if (world_rank() == turn) {
      EXPECT_TRUE(throws<Error>([&] { migration.prepare(nullptr, 0); }, {"waited 0.05 s"}));
      EXPECT_TRUE(throws<Error>([&] { migration.prepare(nullptr, 0); }, {"has failed"}));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(BadMigrations, ALateRankWithNoTimeOutLearnsThatItsReceiverHasGivenUp) {
  if (world_size() != 2) GTEST_SKIP();
  mpi::PlanOptions options;
  if (world_rank() == 0) options.timeout = std::chrono::milliseconds(50);
  mpi::Migration migration(MPI_COMM_WORLD, options);
  const int other = rank_after(1);
  for (int turn = 0; turn < 2; ++turn) {
    if (world_rank() == turn) {
      EXPECT_TRUE(throws<Error>([&] { migration.prepare(&other, 1); }, {"rank 0 waited 0.05 s"}));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

}  // namespace
}  // namespace twinmem::test
