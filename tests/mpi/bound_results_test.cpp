// A program that never calls `check` gets the right values from a bound exchange, or an error.
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <thread>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

void pause_for(int milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }

/// A sum over two ranks, which rank 1 has already destroyed.
class AbandonedSum {
 public:
  explicit AbandonedSum(Transport transport = Transport::Auto, const AllocOptions& memory = {})
      : mass(1, memory) {
    mass[0] = 1;
    mass.to_device();
    sum = mpi::bind_allreduce(MPI_COMM_WORLD, mass.device_data(), 1, mpi::Reduce::Sum,
                              {.transport = transport});
    if (world_rank() == 1) sum = {};
    MPI_Barrier(MPI_COMM_WORLD);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  OwnedStream stream;
  Array<double> mass;
  mpi::BoundExchange sum;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

testing::AssertionResult names_the_peer(const std::function<void()>& call) {
  return throws<Error>(call, {"destroyed", "rank 1"});
}

class BoundResults : public testing::Test {
 protected:
  void SetUp() override {
    if (world_size() != 2) GTEST_SKIP();
    Relay relay({.transport = Transport::Staged});
    const mpi::BoundExchange halo = relay.bind();
    if (binding_blocks(relay.plan)) GTEST_SKIP() << "a call that blocks throws by itself";
  }
};

TEST_F(BoundResults, EveryCallThatShowsThemThrows) {
  using Reading = std::function<void(AbandonedSum&)>;
  const std::vector<std::pair<std::string_view, Reading>> calls = {
      {"Stream::wait", [](AbandonedSum& s) { s.stream.wait(); }},
      {"a wait through the native handle", [](AbandonedSum& s) { Stream(s.stream.native()).wait(); }},
      {"a wait for all work", [](AbandonedSum&) { Stream().wait(); }},
      {"enqueue with no stream", [](AbandonedSum&) { Stream().enqueue([] {}); }},
      {"Event::wait",
       [](AbandonedSum& s) {
         Event event;
         event.record(s.stream);
         event.wait();
       }},
      {"Event::done",
       [](AbandonedSum& s) {
         Event event;
         event.record(s.stream);
         while (!event.done()) pause_for(1);
       }},
      {"an event behind all work",
       [](AbandonedSum&) {
         Event event;
         event.record({});
         event.wait();
       }},
      {"a stream that follows an event",
       [](AbandonedSum& s) {
         const OwnedStream later;
         Event event;
         event.record(s.stream);
         event.order(later);
         later.wait();
       }},
      {"a stream that follows a tracked access",
       [](AbandonedSum& s) {
         const OwnedStream later;
         static_cast<void>(on_device(s.mass, Access::ReadWrite, s.stream));
         static_cast<void>(on_device(s.mass, Access::Read, later));
         later.wait();
       }},
      {"to_host", [](AbandonedSum& s) { s.mass.to_host(); }},
      {"to_host of a box", [](AbandonedSum& s) { to_host(std::span(s.mass), Box{{1}, {}, {1}}); }},
      {"on_host", [](AbandonedSum& s) { static_cast<void>(on_host(s.mass, Access::Read)); }},
      {"copy", [](AbandonedSum& s) { copy(std::array<double, 1>{}.data(), s.mass.device_data(), 1); }},
      {"a copy to pageable memory",
       [](AbandonedSum& s) { copy(std::array<double, 1>{}.data(), s.mass.device_data(), 1, s.stream); }},
      {"isend",
       [](AbandonedSum& s) {
         mpi::isend(s.mass.device_data(), 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, s.stream).wait();
       }},
  };
  on_each_transport([&](Transport transport) {
    for (const auto& call : calls) {
      AbandonedSum abandoned(transport);
      if (world_rank() == 1) continue;
      static_cast<void>(on_device(abandoned.mass, Access::Read, abandoned.stream));
      abandoned.sum.enqueue(abandoned.stream);
      EXPECT_TRUE(names_the_peer([&] { call.second(abandoned); })) << call.first;
    }
  });
}

TEST_F(BoundResults, ABlockingSyncLeavesTheHostsValuesAlone) {
  for (const bool on_stream : {false, true}) {
    AbandonedSum abandoned(Transport::Auto, {.kind = AllocKind::HostAligned});
    if (world_rank() == 1) continue;
    abandoned.mass[0] = 7;
    abandoned.sum.enqueue(abandoned.stream);
    EXPECT_TRUE(names_the_peer([&] { abandoned.mass.to_host(on_stream ? abandoned.stream : Stream()); }));
    EXPECT_EQ(abandoned.mass[0], 7);
  }
}

TEST_F(BoundResults, AGraphsStreamAndEventThrow) {
  on_each_transport([](Transport transport) {
    AbandonedSum abandoned(transport);
    if (world_rank() == 1) return;
    Event inside;
    Graph step(abandoned.stream, [&] {
      inside.record(abandoned.stream);
      abandoned.sum.enqueue(abandoned.stream);
      inside.record(abandoned.stream);
    });
    const OwnedStream elsewhere;
    step.launch(elsewhere);
    EXPECT_TRUE(names_the_peer([&] { inside.wait(); }));
    EXPECT_TRUE(names_the_peer([&] { elsewhere.wait(); }));
  });
}

TEST_F(BoundResults, OtherStreamsAndEarlierEventsDoNotThrowAndDestructionClearsIt) {
  AbandonedSum abandoned;
  if (world_rank() == 1) return;
  const OwnedStream other;
  Event earlier;
  earlier.record(abandoned.stream);
  abandoned.sum.enqueue(abandoned.stream);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(names_the_peer([&] { abandoned.stream.wait(); }));
  EXPECT_NO_THROW(other.wait());
  EXPECT_NO_THROW(earlier.wait());
  abandoned.sum = {};
  EXPECT_NO_THROW(abandoned.stream.wait());
  EXPECT_NO_THROW(abandoned.mass.to_host());
}

TEST_F(BoundResults, AFinishOnAnotherStreamSharesTheFailuresBeforeItsStart) {
  AbandonedSum abandoned;
  mpi::BoundExchange next =
      mpi::bind_allreduce(MPI_COMM_WORLD, abandoned.mass.device_data(), 1, mpi::Reduce::Sum);
  const OwnedStream other;
  if (world_rank() == 0) abandoned.sum.enqueue(abandoned.stream);
  next.start(abandoned.stream);
  next.finish(other);
  if (world_rank() == 0) {
    EXPECT_TRUE(names_the_peer([&] { other.wait(); }));
  }
}

TEST_F(BoundResults, AnOldEventDoesNotBringACaughtFailureBack) {
  AbandonedSum abandoned;
  if (world_rank() == 1) return;
  Event old;
  abandoned.sum.enqueue(abandoned.stream);
  old.record(abandoned.stream);
  EXPECT_TRUE(names_the_peer([&] { abandoned.stream.wait(); }));
  abandoned.sum = {};
  old.order(abandoned.stream);
  EXPECT_NO_THROW(abandoned.stream.wait());
  EXPECT_NO_THROW(old.wait());
}

TEST_F(BoundResults, AHandlerMayDestroyOtherFailedExchangesWhoseStreamsStillThrow) {
  std::array<AbandonedSum, 2> both = {AbandonedSum(), AbandonedSum()};
  if (world_rank() == 1) return;
  for (AbandonedSum& each : both) each.sum.enqueue(each.stream);
  const LateWork behind(both[1].stream);
  while (!behind.over()) pause_for(1);
  EXPECT_TRUE(names_the_peer([&] { both[0].stream.wait(); }));
  for (AbandonedSum& each : both) each.sum = {};
  EXPECT_TRUE(names_the_peer([&] { both[1].stream.wait(); }));
}

TEST_F(BoundResults, AFailureAfterDestructionIsThrownOnceByAWaitOrABind) {
  std::atomic<int> warnings = 0;
  const WarningHandler before = set_warning_handler([&](std::string_view) { ++warnings; });
  for (const bool by_bind : {false, true}) {
    AbandonedSum abandoned;
    if (world_rank() == 0) {
      Barrier hold(abandoned.stream);
      abandoned.sum.enqueue(abandoned.stream);
      abandoned.sum = {};
      hold.lift();
      if (by_bind) {
        while (warnings < 2) pause_for(1);
      } else {
        EXPECT_TRUE(names_the_peer([&] { abandoned.stream.wait(); }));
      }
    }
    if (by_bind) {
      EXPECT_TRUE(throws<Error>(
          [&] {
            static_cast<void>(
                mpi::bind_allreduce(MPI_COMM_WORLD, abandoned.mass.device_data(), 1, mpi::Reduce::Sum));
          },
          {"destroyed"}));
    }
    EXPECT_NO_THROW(abandoned.stream.wait());
  }
  set_warning_handler(before);
}

TEST_F(BoundResults, ARoundWaitsForALatePeerThoughItsExchangeAndPlanAreGone) {
  std::vector<Relay> relays;
  std::vector<OwnedStream> streams(transports().size());
  std::vector<mpi::BoundExchange> halos;
  relays.reserve(streams.size());
  for (const Transport transport : transports())
    halos.push_back(relays.emplace_back(mpi::PlanOptions{.transport = transport}).bind());
  if (world_rank() == 1) pause_for(2500);
  for (std::size_t i = 0; i < relays.size(); ++i) {
    relays[i].compute(streams[i]);
    halos[i].enqueue(streams[i]);
  }
  halos.clear();
  for (Relay& relay : relays) relay.plan = mpi::HaloPlan(MPI_COMM_SELF, {.cells = {1}}, {mpi::Neighbours{}});
  for (const Relay& relay : relays) EXPECT_TRUE(relay.is_after(1));
}

/// Rank 0 fails in its second round and runs on, while rank 1 has not yet unpacked its first.
TEST_F(BoundResults, APeerThatFailsLaterSpoilsNoEarlierRound) {
  on_each_transport([](Transport transport) {
    if (transport == Transport::Nccl) return;  // an abort ends every round of the communicator
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    const OwnedStream stream;
    if (world_rank() == 0) {
      MPI_Barrier(MPI_COMM_WORLD);  // so that rank 1 destroys its exchange while its round is incomplete
      Barrier hold(stream);
      for (int round = 0; round < 8; ++round) relay.compute(stream), halo.enqueue(stream);
      hold.lift();
      EXPECT_TRUE(names_the_peer([&] { stream.wait(); }));
      MPI_Barrier(MPI_COMM_WORLD);
      return;
    }
    relay.compute(stream);
    halo.start(stream);
    Barrier hold(stream);
    halo.finish(stream);
    halo = {};
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);  // rank 0 has failed
    EXPECT_TRUE(hold.lift());
    EXPECT_TRUE(relay.is_after(1));
  });
}

TEST_F(BoundResults, InAGraphEachStartFollowsTheOneBeforeItOnAnotherBranch) {
  std::array relays = {Relay({}), Relay({})};
  std::array halos = {relays[0].bind(), relays[1].bind()};
  const OwnedStream stream;
  const OwnedStream branch;
  std::atomic<bool> first_reached = false;
  std::atomic<bool> in_order = false;
  Event fork;
  Event join;
  Graph graph(stream, [&] {
    fork.record(stream);
    fork.order(branch);
    stall(branch);
    branch.enqueue([&] {
      pause_for(50);
      first_reached = true;
    });
    halos[0].enqueue(branch);
    halos[1].enqueue(stream);
    stream.enqueue([&] { in_order = first_reached.load(); });
    join.record(branch);
    join.order(stream);
  });
  graph.launch(stream);
  stream.wait();
  EXPECT_TRUE(in_order);
}

TEST_F(BoundResults, APlainIpcExchangeWhoseSenderNeverPacksFailsTheReceiversWait) {
  if (!on_backend("sim") || transports().front() == Transport::Nccl) GTEST_SKIP();
  const Warnings warnings;
  std::optional<Relay> relay(std::in_place, mpi::PlanOptions{.transport = Transport::Ipc});
  const OwnedStream stream;
  relay->plan.exchange({relay->field()});
  if (world_rank() == 0) {
    relay->plan.exchange({relay->field()}, {.stream = stream});
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_TRUE(throws<Error>([&] { stream.wait(); }, {"device failed", "rank 1"}));
    MPI_Barrier(MPI_COMM_WORLD);
    return;
  }
  // A device that has faulted runs nothing more, and fails every wait.
  const Barrier never_packs(stream);
  EXPECT_TRUE(throws<Error>([&] {
    const mpi::Exchange abandoned = relay->plan.begin({relay->field()}, {.stream = stream});
    MPI_Barrier(MPI_COMM_WORLD);
    for (const sim::Call call : {sim::Call::Wait, sim::Call::WaitForDevice}) sim::inject({call, 0, 1000});
    stream.wait();
  }));
  {
    const mpi::HaloPlan destroyed = std::move(relay->plan);
  }
  for (const sim::Call call : {sim::Call::Wait, sim::Call::WaitForDevice}) sim::inject({call, 0, 0});
  MPI_Barrier(MPI_COMM_WORLD);
}

// Each of the following runs alone, on two ranks.

/// Rank 1 is late for a round that is still queued when rank 0 calls `end`.
void end_with_a_late_round(const std::function<void()>& end) {
  auto* const relay = new Relay({.transport = Transport::Staged});  // none of these is ever destroyed
  auto* const halo = new mpi::BoundExchange(relay->bind());
  static const auto* const stream = new OwnedStream;
  if (world_rank() == 1) pause_for(2500);
  relay->compute(*stream);
  halo->enqueue(*stream);
  if (world_rank() == 0) end();
  EXPECT_EQ(peek(relay->row.data(), 1), Bytes{static_cast<std::uint8_t>(world_rank() == 0 ? 3 : 1)});
}

TEST(Shutdown, WithALateRound) {
  end_with_a_late_round([] { MPI_Finalize(); });
}

TEST(Shutdown, ByExitWithALateRound) {
  // It is registered before the first bind, so it runs after twinmem's handler, as a static object would.
  ASSERT_EQ(std::atexit([] {
              int finalized = 0;
              MPI_Finalized(&finalized);
              if (finalized == 0) MPI_Finalize();
            }),
            0);
  end_with_a_late_round([] { std::exit(0); });
}

TEST(Shutdown, TheProgressThreadHasTheExchangesDevice) {
  const int device = 1 - current_device();
  set_device(device);
  Relay relay({.transport = Transport::Staged});
  mpi::BoundExchange halo = relay.bind();
  const Wiretap tap;
  halo.enqueue({});
  EXPECT_FALSE(tap.messages().empty());
  for (const Wiretap::Message& message : tap.messages()) EXPECT_EQ(message.device, device);
}

/// Lets a round fail on rank 0, and waits for that in a way that twinmem cannot see.
void fail_unseen(AbandonedSum& abandoned) {
  if (world_rank() == 1) return;
  abandoned.sum.enqueue(abandoned.stream);
  const LateWork behind(abandoned.stream);
  while (!behind.over()) pause_for(1);
}

void say_that_it_went_on() {
  if (world_rank() == 0) std::cout << "rank 0 went on" << std::endl;  // NOLINT(performance-avoid-endl)
}

TEST(Shutdown, UnreportedWhenTheExchangeEnds) {
  AbandonedSum abandoned;
  fail_unseen(abandoned);
  abandoned.sum = {};
  say_that_it_went_on();
}

TEST(Shutdown, UnreportedWhenTheStreamEnds) {
  AbandonedSum abandoned;
  if (world_rank() == 0) {
    const OwnedStream stream;
    const Barrier hold(stream);
    abandoned.sum.enqueue(stream);
    abandoned.sum = {};
  }
  say_that_it_went_on();
}

TEST(Shutdown, UnreportedWhenAPlainExchangeEnds) {
  Relay relay({.timeout = std::chrono::seconds(1)});
  relay.plan.exchange({relay.field()});
  if (world_rank() == 0) static_cast<void>(relay.plan.begin({relay.field()}));
  say_that_it_went_on();
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(Shutdown, UnreportedWhenTheProcessEnds) { fail_unseen(*new AbandonedSum); }

}  // namespace
}  // namespace twinmem::test
