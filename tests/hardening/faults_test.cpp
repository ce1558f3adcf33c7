// Fails each backend call and each host allocation of one workload in turn.
#include <algorithm>

#include <twinmem/sim.hpp>

#ifdef TEST_WITH_MPI
#include <twinmem/mpi.hpp>
#endif

#include "hardening/hardening.hpp"

namespace twinmem::test {
namespace {

using Byte = std::uint8_t;

constexpr std::size_t budget = 8 * mib;

/// A wrong result, which no injected failure excuses. It allocates nothing.
struct Wrong {
  int line;
};
void require(bool holds, int line = __builtin_LINE()) {
  if (!holds) throw Wrong{line};
}

bool all_are(std::span<const Byte> bytes, Byte value) {
  return std::ranges::all_of(bytes, [=](Byte byte) { return byte == value; });
}

/// Data from before the failure, which the workload reads, moves and evicts but never changes.
struct Elders {
  static constexpr std::size_t size = 100 * kib;

  Elders() {
    std::ranges::fill(on_host(evictable, Access::Write), 1);
    fill(on_device(evictable.data(), size / 2, Access::Write).data(), size / 2, Byte{2});
    fill(on_device(resized, Access::Write).data(), size, Byte{3});
  }
  bool intact() {
    const std::span<const Byte> mixed = on_host(evictable, Access::Read);
    return all_are(mixed.first(size / 2), 2) && all_are(mixed.last(size / 2), 1) &&
           all_are(on_host(resized.data(), size, Access::Read), 3);
  }

  Array<Byte> evictable{size, {.label = "evictable", .mirror = Mirror::Evictable}};
  Array<Byte> resized{size, {.kind = AllocKind::HostAligned, .label = "resized"}};
};

void sync_each_kind(Stream stream) {
  for (const AllocKind kind :
       {AllocKind::HostPinned, AllocKind::HostAligned, AllocKind::Mapped, AllocKind::Unified}) {
    Array<Byte> array(3000, {.kind = kind, .label = "a label too long for a short string", .stream = stream});
    std::ranges::fill(array, 1);
    advise(array, Advice::ReadMostly);
    to_device({region(array.data(), 1000), region(&array[1000], 2000)}, stream);
    fill(array.device_data() + 100, 10, Byte{2}, stream);
    to_host(array.data(), Box{{100, 30}, {0, 1}, {5, 2}}, stream.native());
    stream.wait();
    require(array[104] == 2 && array[99] == 1);
    array.to_host();
    require(!first_difference(array.data(), array.size()));
  }
}

void track(Elders& elders, Stream stream) {
  const OwnedStream other;
  Array<Byte> lazy(Elders::size, {.mirror = Mirror::Lazy});
  {
    const auto from = on_device(elders.evictable, Access::Read, stream);
    copy(on_device(lazy, Access::Write, stream).data(), from.data(), Elders::size, stream);
  }
  lazy.prefetch(Side::Host, other);
  require(on_host(lazy, Access::ReadWrite)[0] == 2 && lazy[Elders::size - 1] == 1);
  mark_modified(lazy.data(), 10, Side::Host);
  elders.resized.resize(elders.resized.size() + 1);
  try {
    const Array<Byte> crowd(budget, {.kind = AllocKind::Device, .stream = other});
    require(false);
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch)
    // It has trimmed and evicted all that it could.
  }
}

void adopt(Stream stream) {
  static std::array<Byte, 5000> own;
  for (const AllocKind kind : {AllocKind::HostAligned, AllocKind::HostPinned}) {
    const Adoption adoption(own, {.kind = kind});
    fill(on_device(own, Access::Write, stream).data(), own.size(), Byte{4}, stream);
    require(all_are(on_host(own, Access::Read), 4));
  }
}

void use_the_family(Stream stream) {
  PoolAllocator pool(
      {.label = "a name too long for a short string", .upstream = std::make_shared<PlainAllocator>()});
  Scope scope;
  scope.release(scope.allocate<int>(10, {.pool = &pool}), stream);
  scope.allocate<int>(10, {.kind = AllocKind::HostOnly});

  Group group({.page_size = 1024});
  Byte* const first = group.allocate<Byte>(10);
  for (int i = 0; i < 4; ++i) group.release(group.allocate<Byte>(100 * kib));
  *first = 5;
  group.move_to(Side::Device, stream);
  group.move_to(Side::Host);
  require(*first == 5);

  Arena arena(64);
  require(arena.ref().allocate<char>(65) == nullptr && arena.exhausted());
  arena.reset(stream);
  PitchedArray<int> pitched({3, 3});
  pitched.to_device();
  const std::vector<int, StdAllocator<int>> vector(10, StdAllocator<int>({.label = "vector"}));
  require(to_table(report()).find("vector") != std::string::npos);
  manager().trim();
}

void replay(Stream stream) {
  const OwnedStream side;
  PoolAllocator pool({.label = "for a graph"});
  Array<Byte> result(10);
  Array<Byte*> holder(1);
  holder[0] = result.data();
  attach(holder.data());
  on_host(result, Access::Write);
  Event outside, forked;
  Graph graph(stream, [&] {
    outside.order(stream);
    holder.to_device(stream);
    forked.record(stream);
    forked.order(side);
    for (const std::size_t bytes : {std::size_t{10}, 100 * kib, 150 * kib}) {
      const Temporary<Byte> scratch(bytes, side);
      const Array<Byte> pooled(bytes, {.pool = &pool});
      fill(scratch.data(), 10, Byte{6}, side);
      copy(result.device_data(), scratch.data(), 10, side);
    }
    copy(result.data(), result.data() + 5, 5, stream);
    forked.record(side);
    forked.order(stream);
  });
  graph.launch(stream);
  require(all_are(on_host(result, Access::Read), 6));
}

void exchange([[maybe_unused]] Stream stream) {
#ifdef TEST_WITH_MPI
  Array<Byte> u(6);
  for (const Transport transport : {Transport::Auto, Transport::Staged}) {
    mpi::HaloPlan plan(MPI_COMM_SELF, {.cells = {4, 1, 1}, .ghost = {1, 0, 0}}, {mpi::Neighbours{0, 0}},
                       {.transport = transport});
    std::ranges::copy(std::array<Byte, 6>{0, 1, 2, 3, 4, 0}, on_host(u, Access::Write).begin());
    plan.begin({mpi::field(u.device_data())}, {.stream = stream}).end();
    require(on_host(u, Access::Read)[0] == 4 && u[5] == 1);
  }
  // Its own communicator, since a failure can leave a message unmatched.
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  mpi::Request in = mpi::irecv(u.device_data(), 1, MPI_BYTE, 0, 0, comm, stream);
  mpi::isend(u.device_data() + 2, 1, MPI_BYTE, 0, 0, comm, stream).wait();
  in.wait();
  require(on_host(u, Access::Read)[0] == 2);
  MPI_Comm_free(&comm);
#endif
}

struct Fault {
  std::function<void(std::size_t)> arm;
  std::function<bool()> disarm;  // says whether it struck
  std::function<bool(const std::exception&)> explains;
};

/// Returns how many failures it tried.
std::size_t try_each(const Fault& fault, bool with_messages) {
  const auto workload = [=](Elders& elders) {
    const OwnedStream stream;
    if (with_messages) return exchange(stream);
    sync_each_kind(stream);
    track(elders, stream);
    adopt(stream);
    use_the_family(stream);
    replay(stream);
  };
  const Warnings warnings;
  for (std::size_t n = 0;; ++n) {
    SCOPED_TRACE("failure " + std::to_string(n));
    bool struck = false;
    try {
      Elders elders;
      try {
        fault.arm(n);
        workload(elders);
        struck = fault.disarm();
      } catch (const std::exception& error) {
        struck = fault.disarm();
        EXPECT_TRUE(struck && fault.explains(error)) << error.what();
      }
      EXPECT_TRUE(bookkeeping_is_consistent());
      EXPECT_EQ(manager().debug_count(), 2U);
      EXPECT_TRUE(elders.intact());
      workload(elders);
    } catch (const Wrong& wrong) {
      fault.disarm();
      ADD_FAILURE() << "a wrong result at line " << wrong.line;
    }
    manager().trim();
    EXPECT_EQ(manager().stats().live_bytes, 0U);
    // The buffers of an abandoned message are kept for good.
    EXPECT_TRUE(with_messages || manager().stats().reserved_bytes == 0) << manager().stats().reserved_bytes;
    if (!struck || testing::Test::HasFailure()) return n;
  }
}

void in_each_setting(const std::function<void(bool with_messages)>& body) {
  for (const bool pool : {true, false}) {
    with_config({.device_budget = budget, .pool = pool}, [&] { body(false); });
  }
#ifdef TEST_WITH_MPI
  in_fresh_process([&] {
    MPI_Init(nullptr, nullptr);
    body(true);
    MPI_Finalize();
  });
#endif
}

TEST(Faults, OfTheBackendLoseNothing) {
  in_each_setting([](bool with_messages) {
    std::size_t tried = 0;
    using enum sim::Call;
    for (const sim::Call call : {Allocate, Copy, Launch, Event, Wait, WaitForDevice, Hint}) {
      SCOPED_TRACE("call " + std::to_string(static_cast<int>(call)));
      // Memory that runs out stays out, or a second try would hide the first.
      const std::size_t times = call == Allocate ? 1000 : 1;
      std::size_t due = 0;
      tried += try_each({[&](std::size_t n) {
                           due = sim::calls(call) + n;
                           sim::inject({call, n, times});
                         },
                         [&] {
                           sim::inject({call, 0, 0});
                           return sim::calls(call) > due;
                         },
                         [&](const std::exception& error) {
                           if (call == Allocate && dynamic_cast<const OutOfMemory*>(&error) != nullptr)
                             return true;
                           return dynamic_cast<const Error*>(&error) != nullptr &&
                                  mentions(error.what(), {call == Allocate ? "memory" : "injected failure"});
                         }},
                        with_messages);
    }
    EXPECT_GT(tried, 15U);
  });
}

TEST(Faults, OfTheHostsHeapInEveryReleaseAndTrimLoseNothing) {
  in_fresh_process([] {
    const OwnedStream stream;
    for (const Stream released_on : {Stream(), Stream(stream), Stream(stream.native())}) {
      for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::Device}) {
        std::vector<Array<Byte>> blocks;
        while (blocks.size() < 1000) blocks.emplace_back(64, AllocOptions{.kind = kind});
        for (Array<Byte>& block : blocks) {
          allocations_until_failure() = 0;
          block.reset(released_on);
        }
        allocations_until_failure() = 0;
        manager().trim();
        allocations_until_failure() = -1;
        EXPECT_EQ(manager().stats().reserved_bytes, 0U);
        EXPECT_TRUE(bookkeeping_is_consistent());
      }
    }
  });
}

TEST(Faults, OfTheHostsHeapLoseNothing) {
  in_each_setting([](bool with_messages) {
    const std::size_t tried =
        try_each({[](std::size_t n) { allocations_until_failure() = static_cast<long>(n); },
                  [] { return std::exchange(allocations_until_failure(), -1) < 0; },
                  [](const std::exception& error) {
                    // A plan tells every rank of its failure, as text.
                    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
                           mentions(error.what(), {"bad_alloc"});
                  }},
                 with_messages);
    EXPECT_GT(tried, 100U);
  });
}

}  // namespace
}  // namespace twinmem::test
