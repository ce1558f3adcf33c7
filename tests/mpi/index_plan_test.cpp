#include <algorithm>
#include <cmath>
#include <complex>
#include <random>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

using mpi::GlobalId;
using mpi::Index;
using mpi::Operation;

/// Every rank draws every rank's ids. Some ranks are empty, and some hold an id twice.
struct Mesh {
  Mesh(unsigned seed, bool shared) {
    std::mt19937 random(seed);
    std::vector<GlobalId> known;
    for (int rank = 0; rank < world_size(); ++rank) {
      std::vector<GlobalId>& own = ids.emplace_back(rank > 0 && random() % 4 == 0 ? 0 : 1 + (random() % 30));
      for (GlobalId& id : own)
        known.push_back(id = (static_cast<GlobalId>(known.size()) * 1000003) - 7000000);
      owned.push_back(own.size());
    }
    for (std::vector<GlobalId>& list : ids) {
      for (std::size_t left = random() % 4 == 0 ? 0 : random() % 40; left > 0; --left)
        list.push_back(known[random() % known.size()]);
      if (shared) std::ranges::shuffle(list, random);
    }
  }

  const std::vector<GlobalId>& mine() const { return ids[static_cast<std::size_t>(world_rank())]; }
  std::size_t my_owned() const { return owned[static_cast<std::size_t>(world_rank())]; }

  /// Wide in range, so that the order of a sum shows in its bits.
  static double value(std::size_t rank, std::size_t index, std::size_t component) {
    return std::ldexp(1.0 / static_cast<double>(3 + rank + (7 * index) + component),
                      static_cast<int>((rank + index) * 5 % 23));
  }

  /// Folded by rank, then by entry.
  template <class Fold>
  double folded(GlobalId id, std::size_t component, const Fold& fold) const {
    std::optional<double> total;
    for (std::size_t rank = 0; rank < ids.size(); ++rank) {
      for (std::size_t i = 0; i < ids[rank].size(); ++i) {
        if (ids[rank][i] == id)
          total = total ? fold(*total, value(rank, i, component)) : value(rank, i, component);
      }
    }
    return total.value_or(0);
  }

  std::vector<std::vector<GlobalId>> ids;
  std::vector<std::size_t> owned;
};

/// Exchanges two components in each of three layouts, and checks them against `expected(entry, component)`.
template <class Expected>
void check_one_way(mpi::IndexPlan& plan, Operation operation, bool one_on_host, bool bound,
                   const Expected& expected) {
  const std::size_t size = plan.size();
  const std::array<std::array<std::size_t, 2>, 3> strides = {{{2, 1}, {1, size}, {5, 2}}};
  std::vector<Array<double>> arrays;
  std::vector<std::vector<double>> wanted;
  for (const auto& [entry, component] : strides) {
    std::vector<double> values(5 * size, -1);
    std::vector<double>& after = wanted.emplace_back(values);
    for (std::size_t i = 0; i < 2 * size; ++i) {
      const std::size_t at = (i / 2 * entry) + (i % 2 * component);
      values[at] = Mesh::value(static_cast<std::size_t>(world_rank()), i / 2, i % 2);
      after[at] = expected(i / 2, i % 2).value_or(values[at]);
    }
    const AllocKind kind = one_on_host && arrays.empty() ? AllocKind::HostOnly : AllocKind::Device;
    copy(arrays.emplace_back(values.size(), AllocOptions{.kind = kind}).data(), values.data(), values.size());
  }
  const OwnedStream stream;
  stall(stream, 500);
  const std::array fields = {
      mpi::field(arrays[0].data()).components(2, mpi::ComponentAxis::First),
      mpi::field(arrays[1].data()).components(2, mpi::ComponentAxis::Last),
      mpi::field(arrays[2].data()).components(2, mpi::ComponentAxis::First).strides({5, 0, 0}, 2)};
  mpi::BoundExchange exchange = bound ? plan.bind(fields, {.operation = operation}) : mpi::BoundExchange();
  bound ? exchange.enqueue(stream) : plan.exchange(fields, {.stream = stream, .operation = operation});
  for (std::size_t i = 0; i < arrays.size(); ++i)
    EXPECT_EQ(values_of(arrays[i]), wanted[i]) << "layout " << i << (bound ? ", bound" : "");
}

template <class Expected>
void check_exchange(mpi::IndexPlan& plan, Operation operation, bool one_on_host, const Expected& expected) {
  for (const bool bound : {false, true}) check_one_way(plan, operation, one_on_host, bound, expected);
}

void check_ghosts(mpi::IndexPlan& plan, const Mesh& mesh, bool one_on_host) {
  check_exchange(plan, Operation::Forward, one_on_host, [&](std::size_t entry, std::size_t component) {
    std::optional<double> owners;
    for (std::size_t rank = 0; rank < mesh.ids.size(); ++rank) {
      const auto at = static_cast<std::size_t>(std::ranges::find(mesh.ids[rank], mesh.mine()[entry]) -
                                               mesh.ids[rank].begin());
      if (at < mesh.owned[rank]) owners = Mesh::value(rank, at, component);
    }
    return owners;
  });
  const auto reverse = [&](Operation operation, const auto& fold) {
    check_exchange(plan, operation, one_on_host, [&](std::size_t entry, std::size_t component) {
      return entry < mesh.my_owned() ? std::optional(mesh.folded(mesh.mine()[entry], component, fold))
                                     : std::nullopt;
    });
  };
  reverse(Operation::ReverseSum, std::plus<>());
  reverse(Operation::ReverseMin, std::ranges::min);
  reverse(Operation::ReverseMax, std::ranges::max);
}

TEST(IndexPlan, FromGlobalIdsCopiesAndReducesOnEveryTransportThroughRebuilds) {
  for (const Transport transport : transports()) {
    mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsOnly{}, {.transport = transport});
    for (unsigned seed = 0; seed < 3; ++seed) {
      const Mesh mesh(seed, false);
      const Array<GlobalId> ids = on_the_device(mesh.mine());
      plan.rebuild(mpi::GhostIds{ids, mesh.my_owned()});
      plan.self_test(mesh.mine());
      check_ghosts(plan, mesh, seed == 1);
    }
  }
}

TEST(IndexPlan, FromListsOnEitherSideDoesTheSame) {
  const Mesh mesh(5, false);
  const mpi::IndexPlan model(MPI_COMM_WORLD, mpi::GhostIds{mesh.mine(), mesh.my_owned()});
  mpi::SendsAndReceives lists = {model.size(), model.sends(), model.receives()};
  std::vector<Array<Index>> on_device;
  for (mpi::IndexList& list : lists.sends) {
    list.indices =
        on_device.emplace_back(on_the_device(std::vector(list.indices.begin(), list.indices.end())));
  }
  lists.receives.push_back({0, {}});
  mpi::IndexPlan plan(MPI_COMM_WORLD, lists);
  check_ghosts(plan, mesh, false);
}

TEST(IndexPlan, GivesEverySharerOfANodeTheSameBits) {
  for (const Transport transport : transports()) {
    for (unsigned seed = 0; seed < 2; ++seed) {
      const Mesh mesh(seed, true);
      mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SharedIds{mesh.mine()}, {.transport = transport});
      EXPECT_TRUE(throws<Error>([&] { plan.exchange({}); }, {"SharedSum"}));
      plan.self_test(mesh.mine());
      check_exchange(plan, Operation::SharedSum, seed == 1, [&](std::size_t entry, std::size_t component) {
        return std::optional(mesh.folded(mesh.mine()[entry], component, std::plus<>()));
      });
    }
  }
}

TEST(IndexPlan, ReceiversDiscoverOneSidedSenders) {
  // Everyone sends to rank 0, the last rank enough to be cut into chunks.
  const auto count_from = [](int rank) {
    return static_cast<std::size_t>(rank == world_size() - 1 ? 700000 : rank);
  };
  std::vector<Index> indices(count_from(world_rank()));
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<Index>(i % 3);
  for (const Transport transport : transports()) {
    mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsOnly{3, {{0, indices}}}, {.transport = transport});
    std::vector<int> expected = {10 * world_rank(), (10 * world_rank()) + 1, (10 * world_rank()) + 2};
    std::vector<int> values = expected;
    for (int rank = 0; world_rank() == 0 && rank < world_size(); ++rank) {
      for (std::size_t i = 0; i < count_from(rank); ++i)
        expected.push_back((10 * rank) + static_cast<int>(i % 3));
    }
    values.resize(plan.size());
    Array<int> array = on_the_device(values);
    plan.exchange({mpi::field(array.data())});
    EXPECT_TRUE(values_of(array) == expected);
  }
}

TEST(IndexPlan, BadListsFailOnEveryRankAndLeaveThePlanAsItWas) {
  const std::vector<Index> first = {0};
  const std::vector<Index> last = {2};
  const std::vector<Index> two = {1, 2};
  const std::vector<Index> beyond = {0, 3};
  const int next = rank_after(1);
  const int previous = rank_after(-1);
  mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsAndReceives{3, {{next, first}}, {{previous, last}}});
  const auto refused = [&](const auto& source, std::initializer_list<std::string_view> parts) {
    return throws<Error>([&] { plan.rebuild(source); }, parts);
  };
  EXPECT_TRUE(refused(mpi::SendsOnly{3, {{0, world_rank() == 0 ? beyond : first}}},
                      {"rank 0", "is 3", "out of range"}));
  EXPECT_TRUE(refused(mpi::SendsOnly{3, {{999, first}}}, {"rank 999"}));
  EXPECT_TRUE(
      refused(mpi::SendsAndReceives{3, {{next, first}}, {{previous, two}}}, {"has 2 entries", "sends 1"}));
  EXPECT_TRUE(refused(mpi::SendsAndReceives{3, {{next, first}}, {}}, {"has 0 entries", "sends 1"}));
  EXPECT_TRUE(refused(mpi::GhostIds{std::vector<GlobalId>{world_rank(), 777}, 1}, {"777", "no owner"}));
  EXPECT_TRUE(refused(mpi::GhostIds{std::vector<GlobalId>{5, 5}, 2}, {"owned twice"}));
  std::array<double, 3> values = {};
  EXPECT_TRUE(throws<Error>(
      [&] { plan.exchange({mpi::field(values.data())}, {.operation = Operation::SharedSum}); }));
  EXPECT_TRUE(throws<Error>([&] { plan.self_test(std::vector<GlobalId>{world_rank(), -1, 555}); }, {"555"}));
  EXPECT_NO_THROW(plan.self_test(std::vector<GlobalId>{world_rank(), -1, previous}));
}

TEST(IndexPlan, ABufferForARanksOwnValuesIsNotRefilledBeforeAnotherStreamHasReadIt) {
  const std::vector<Index> first = {0};
  mpi::IndexPlan plan(MPI_COMM_SELF, mpi::SendsOnly{1, {{0, first}}}, {.transport = Transport::Auto});
  Array<int> early = on_the_device(std::vector{1, 0});
  Array<int> late = on_the_device(std::vector{2, 0});
  const OwnedStream slow;
  const OwnedStream fast;
  mpi::Exchange exchange = plan.begin({mpi::field(early.data())}, {.stream = slow});
  slow.wait();
  stall(slow, 2000);
  exchange.end();
  plan.exchange({mpi::field(late.data())}, {.stream = fast});
  fast.wait();
  EXPECT_EQ(values_of(early), (std::vector{1, 1}));
  EXPECT_EQ(values_of(late), (std::vector{2, 2}));
}

/// Folds a ghost into its owner, on the host and on the device.
template <class T>
void expect_folded(Operation operation, T owner, T ghost, T expected) {
  const std::vector<Index> first = {0};
  mpi::IndexPlan plan(MPI_COMM_SELF, mpi::SendsOnly{1, {{0, first}}});
  std::vector<T> host = {owner, ghost};
  Array<T> device = on_the_device(host);
  plan.exchange({mpi::field(host.data()), mpi::field(device.data())}, {.operation = operation});
  EXPECT_EQ(host, (std::vector<T>{expected, ghost}));
  EXPECT_EQ(values_of(device), host);
}

TEST(IndexPlan, ReducesEveryKindOfNumberAsThatKind) {
  expect_folded<float>(Operation::ReverseSum, 1.5F, -4, -2.5F);
  expect_folded<std::int32_t>(Operation::ReverseMin, 1, -1, -1);
  expect_folded<std::uint32_t>(Operation::ReverseMin, 1, ~0U, 1);
  expect_folded<std::int64_t>(Operation::ReverseMax, -1, 1, 1);
  expect_folded<std::uint64_t>(Operation::ReverseMax, 1, ~0ULL, ~0ULL);
  expect_folded<std::complex<double>>(Operation::ReverseSum, {1, 2}, {10, 20}, {11, 22});
  expect_folded<std::array<float, 3>>(Operation::ReverseMax, {1, 5, 3}, {4, 2, 6}, {4, 5, 6});
}

TEST(IndexPlan, GivesMinAndMaxOfZerosOneSignInEitherOrder) {
  const std::vector<Index> first = {0};
  mpi::IndexPlan plan(MPI_COMM_SELF, mpi::SendsOnly{1, {{0, first}}});
  for (const double zero : {0.0, -0.0}) {
    for (const Operation operation : {Operation::ReverseMin, Operation::ReverseMax}) {
      Array<double> values = on_the_device(std::vector{zero, -zero});
      plan.exchange({mpi::field(values.data())}, {.operation = operation});
      EXPECT_EQ(std::signbit(values_of(values)[0]), operation == Operation::ReverseMin);
    }
  }
}

TEST(IndexPlan, ThatSendsOnAReceivedEntryIsRefusedOnEveryRank) {
  const std::vector<Index> sent = {0, 1};
  const std::vector<Index> received = {1, 2};
  const mpi::SendsAndReceives shift = {3, {{rank_after(1), sent}}, {{rank_after(-1), received}}};
  EXPECT_TRUE(
      throws<Error>([&] { mpi::IndexPlan(MPI_COMM_WORLD, shift); }, {"entry 1 is received", "also sent"}));

  mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsOnly{2, {{rank_after(1), sent}}});
  EXPECT_TRUE(throws<Error>([&] { plan.rebuild(shift); }, {"entry 1 is received"}));
  EXPECT_EQ(plan.size(), 4U);
}

TEST(IndexPlan, WhoseSharersOfANodeDoNotAllMeetIsRefused) {
  if (world_size() < 3) GTEST_SKIP();
  const std::vector<Index> first = {0};
  std::vector<mpi::IndexList> chain;
  for (const int rank : {world_rank() - 1, world_rank() + 1}) {
    if (rank >= 0 && rank < world_size()) chain.push_back({rank, first});
  }
  EXPECT_TRUE(throws<Error>([&] { mpi::IndexPlan(MPI_COMM_WORLD, mpi::SendsAndReceives{1, chain, chain}); },
                            {"entry 0 is received", "each sharer to every other"}));
}

TEST(IndexPlan, ThatMixesSharedNodesWithGhostsIsRefused) {
  const std::vector<Index> sent = {0, 1, 2};
  const std::vector<Index> received = {1, 0, 3};
  EXPECT_TRUE(throws<Error>(
      [&] { mpi::IndexPlan(MPI_COMM_SELF, mpi::SendsAndReceives{4, {{0, sent}}, {{0, received}}}); },
      {"entry 3 is a ghost of entry 2"}));
}

TEST(IndexPlan, FromListsOfSharedNodesInAnyOrderGivesEverySharerTheSameBits) {
  // Each rank has one node three times, and its lists name the last entry first.
  std::array<std::vector<Index>, 2> from;  // for other ranks, and for this one
  std::array<std::vector<Index>, 2> to;
  for (Index pair = 8; pair >= 0; --pair) {
    for (std::size_t own = 0; own < (pair / 3 == pair % 3 ? 1U : 2U); ++own) {
      from.at(own).push_back(pair / 3);
      to.at(own).push_back(pair % 3);
    }
  }
  mpi::SendsAndReceives lists = {3, {}, {}};
  double expected = 0;
  const auto terms_of = [](int rank) { return std::vector{1.0 + rank, 1e17, -1e17}; };
  for (int rank = 0; rank < world_size(); ++rank) {
    lists.sends.push_back({rank, from.at(rank == world_rank() ? 1 : 0)});
    lists.receives.push_back({rank, to.at(rank == world_rank() ? 1 : 0)});
    for (const double term : terms_of(rank)) expected += term;
  }
  mpi::IndexPlan plan(MPI_COMM_WORLD, lists);
  for (const Operation operation : {Operation::SharedSum, Operation::ReverseSum}) {
    Array<double> values = on_the_device(terms_of(world_rank()));
    plan.exchange({mpi::field(values.data())}, {.operation = operation});
    EXPECT_EQ(values_of(values), std::vector(3, expected));
  }
}

}  // namespace
}  // namespace twinmem::test
