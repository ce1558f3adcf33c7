#include <Kokkos_DualView.hpp>

#include <twinmem/sim.hpp>

#include "kokkos/fixture.hpp"

namespace twinmem::test {
namespace {

using kokkos::DeviceSpace;
using kokkos::MirroredSpace;
using kokkos::PinnedSpace;
using kokkos::UnifiedSpace;

template <class Space>
class Spaces : public testing::Test {
 protected:
  void SetUp() override {
    if (std::is_same_v<Space, UnifiedSpace> && kokkos_on_gpu &&
        std::getenv("TEST_MANAGED_MEMORY") == nullptr) {
      GTEST_SKIP() << "managed memory was not asked for";
    }
  }
  void TearDown() override { EXPECT_EQ(manager().debug_count(), 0U); }
};
using AllSpaces = testing::Types<DeviceSpace, PinnedSpace, UnifiedSpace, MirroredSpace>;
TYPED_TEST_SUITE(Spaces, AllSpaces, testing::internal::DefaultNameGenerator);

template <class Space>
Kokkos::View<int*, Space> counted(int first, std::size_t count) {
  Kokkos::View<int*, Space> view("counted", count);
  Values values = counting(first, count);
  Kokkos::deep_copy(view, Kokkos::View<int*, Kokkos::HostSpace>(values.data(), count));
  return view;
}

TYPED_TEST(Spaces, ViewsAreLabelledBlocksThatStartAsZeros) {
  const std::string label = "a \"long\" label, 100% " + std::string(200, 'x');
  for (int round = 0; round < 40; ++round) {
    const typename TypeParam::execution_space instance;
    using View = Kokkos::View<int*, TypeParam>;
    const View view = round % 2 == 0 ? View(label, 50000) : View(Kokkos::view_alloc(instance, label), 50000);
    ASSERT_EQ(view.label(), label);
    ASSERT_EQ(manager().label(view.data() + 49999), label);
    ASSERT_EQ(manager().debug_count(), 1U);
    ASSERT_EQ(values_of(view), Values(50000));
    Kokkos::deep_copy(view, 7);
  }
}

TYPED_TEST(Spaces, EmptyViewsAreNormal) {
  Kokkos::View<int**, TypeParam> empty("empty", 0, 5);
  EXPECT_EQ(empty.size(), 0U);
  Kokkos::deep_copy(Kokkos::create_mirror(empty), empty);
  Kokkos::resize(empty, 2, 5);
  EXPECT_EQ(values_of(Kokkos::View<int*, TypeParam>(empty.data(), 10)), Values(10));
}

template <class Space, class Layout>
void expect_round_trip(const Layout& layout) {
  const Kokkos::View<int**, Layout, Space> view("view", layout);
  const Kokkos::View<int**, Layout, Kokkos::HostSpace> in("in", layout);
  const Kokkos::View<int**, Layout, KernelSpace> plain("plain", layout);
  for (int i = 0; i < 12; ++i) in(i / 4, i % 4) = i;
  Kokkos::deep_copy(view, in);
  Kokkos::deep_copy(Exec(), plain, view);
  Kokkos::deep_copy(view, 0);
  Kokkos::deep_copy(view, plain);
  const auto out = Kokkos::create_mirror_view(view);
  Kokkos::deep_copy(out, view);
  for (int i = 0; i < 12; ++i) EXPECT_EQ(out(i / 4, i % 4), i);
  int corner = 0;
  Kokkos::deep_copy(corner, Kokkos::subview(view, 2, 3));
  EXPECT_EQ(corner, 11);
}

TYPED_TEST(Spaces, EveryLayoutCopiesToAndFromTheBuiltInSpaces) {
  expect_round_trip<TypeParam>(Kokkos::LayoutLeft(3, 4));
  expect_round_trip<TypeParam>(Kokkos::LayoutRight(3, 4));
  expect_round_trip<TypeParam>(Kokkos::LayoutStride(3, 4, 4, 1));
}

TYPED_TEST(Spaces, CopiesToTheOtherPooledSpaces) {
  const auto view = counted<TypeParam>(3, 100);
  const Kokkos::View<int*, DeviceSpace> device("device", 100);
  const Kokkos::View<int*, PinnedSpace> pinned("pinned", 100);
  Kokkos::deep_copy(device, view);
  Kokkos::deep_copy(pinned, view);
  EXPECT_EQ(values_of(device), counting(3, 100));
  EXPECT_EQ(pinned(99), 102);
}

TYPED_TEST(Spaces, ResizeKeepsAndReallocClears) {
  auto view = counted<TypeParam>(1, 3);
  Kokkos::resize(view, 5);
  EXPECT_EQ(values_of(view), (Values{1, 2, 3, 0, 0}));
  EXPECT_EQ(manager().label(view.data()), "counted");
  Kokkos::realloc(view, 2);
  EXPECT_EQ(values_of(view), Values(2));
  EXPECT_EQ(manager().debug_count(), 1U);
}

TYPED_TEST(Spaces, BacksADualView) {
  Kokkos::DualView<int*, TypeParam> dual("dual", 4);
  dual.view_host()(2) = 5;
  dual.modify_host();
  dual.sync_device();
  EXPECT_EQ(values_of(dual.view_device()), (Values{0, 0, 5, 0}));
  EXPECT_TRUE(manager().find(dual.view_device().data()));
}

TYPED_TEST(Spaces, ServesKokkosMalloc) {
  auto* data = static_cast<int*>(Kokkos::kokkos_malloc<TypeParam>("raw", 4 * sizeof(int)));
  fill(data, 4, 9);
  data = static_cast<int*>(Kokkos::kokkos_realloc<TypeParam>(data, 1000 * sizeof(int)));
  EXPECT_EQ(manager().label(data + 999), "raw");
  EXPECT_EQ(values_of(Kokkos::View<int*, TypeParam>(data, 4)), Values(4, 9));
  Kokkos::kokkos_free<TypeParam>(data);
  EXPECT_TRUE(throws<InvalidPointer>([&] { Kokkos::kokkos_free<TypeParam>(data); }, {"kokkos_malloc"}));

  void* const bare = TypeParam().allocate("bare", 24);
  EXPECT_EQ(manager().find(bare)->bytes, 24U);
  TypeParam().deallocate("bare", bare, 24);
}

struct ToolEvent {
  std::string space;
  std::string label;
  const void* ptr;
  std::uint64_t bytes;
  bool operator==(const ToolEvent&) const = default;
};

TYPED_TEST(Spaces, ToolsSeeEachAllocation) {
  namespace tools = Kokkos::Tools::Experimental;
  static std::vector<ToolEvent> events;
  events.clear();
  const auto note = [](const Kokkos::Tools::SpaceHandle space, const char* label, const void* ptr,
                       const std::uint64_t bytes) {
    events.push_back({std::data(space.name), label, ptr, bytes});
  };
  tools::set_allocate_data_callback(note);
  tools::set_deallocate_data_callback(note);
  const void* const data = Kokkos::View<char*, TypeParam>("seen", 800).data();
  tools::set_allocate_data_callback(nullptr);
  tools::set_deallocate_data_callback(nullptr);
  EXPECT_EQ(events,
            std::vector(2, ToolEvent{TypeParam::name(), "seen", static_cast<const char*>(data) - 128, 800}));
}

TEST(PooledViews, PassAsPlainOnesAndKeepTheirLifetime) {
  static_assert(!Kokkos::SpaceAccessibility<MirroredSpace, KernelSpace>::assignable);
  Kokkos::View<int*, KernelSpace> plain;
  {
    const Kokkos::View<int*, DeviceSpace> pooled = Kokkos::View<int*, MirroredSpace>("pooled", 10);
    count_from(4, pooled);
    plain = pooled;
  }
  EXPECT_EQ(plain.label(), "pooled");
  EXPECT_EQ(manager().debug_count(), 1U);
  Kokkos::resize(plain, 12);
  EXPECT_EQ(manager().debug_count(), 0U) << "resizing the plain View leaves the pool";
  EXPECT_EQ(values_of(Kokkos::subview(plain, std::pair(0, 10))), counting(4, 10));
  const Kokkos::View<int*, Kokkos::HostSpace> host = Kokkos::View<int*, PinnedSpace>("pinned", 1);
  EXPECT_EQ(host(0), 0);
}

TEST(PooledViews, AreNotReusedWhileAKernelMayRun) {
  const OwnedStream stream;
  for (int round = 0; round < 100; ++round) {
    const Kokkos::View<std::uint8_t*, DeviceSpace> view("view", mib);
    ASSERT_EQ(peek(view.data(), 1), Bytes{0});
    if (round % 10 == 0 && !kokkos_on_gpu) stall(stream);
    fill(view.data(), mib, std::uint8_t{1}, stream);
  }
}

TEST(PooledViews, ATimeLoopSharesEachWaitAmongManyAndSettlesAtOnce) {
  if (!on_backend("sim") || kokkos::detail::header_bytes != 0) GTEST_SKIP() << "copying a header waits too";
  with_kokkos([] {
    const auto step = [] {
      Kokkos::View<char*, DeviceSpace>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "t"), mib);
    };
    for (int i = 0; i < 3; ++i) step();
    const Stats settled = manager().stats();
    for (int i = 0; i < 300; ++i) step();
    EXPECT_EQ(manager().stats().upstream_allocations, settled.upstream_allocations);
    EXPECT_LE(settled.reserved_bytes, 70 * mib);
    EXPECT_LE(sim::calls(sim::Call::WaitForDevice), 5U);
  });
}

TEST(PooledViews, ATimeLoopWithManyTemporariesDoesNotWaitInEveryStep) {
  if (!on_backend("sim") || kokkos::detail::header_bytes != 0) GTEST_SKIP() << "copying a header waits too";
  with_kokkos([] {
    constexpr std::size_t steps = 40;
    for (std::size_t step = 0; step < steps; ++step) {
      std::vector<Kokkos::View<char*, DeviceSpace>> temporaries(16);
      for (auto& view : temporaries)
        view = Kokkos::View<char*, DeviceSpace>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "t"), mib);
    }
    EXPECT_LE(manager().stats().reserved_bytes, (16 + 64) * mib);
    EXPECT_LE(sim::calls(sim::Call::WaitForDevice), steps / 4);
  });
}

TEST(PooledViews, ThatAreMadeInsideAGraphBelongToIt) {
  if (kokkos::detail::header_bytes != 0) GTEST_SKIP() << "copying a header waits";
  with_kokkos([] {
    constexpr std::size_t count = 1000;
    const auto scratch = [] {
      return Kokkos::View<int*, DeviceSpace>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "scratch"),
                                             count);
    };
    const OwnedStream stream;
    const auto result = scratch();
    Graph graph(stream, [&] {
      const auto inside = scratch();
      fill(inside.data(), count, 7, stream);
      copy(result.data(), inside.data(), count, stream);
    });
    const auto later = scratch();
    fill(later.data(), count, 1);
    for (int launch = 0; launch < 2; ++launch) {
      fill(result.data(), count, 0);
      graph.launch(stream);
      stream.wait();
      EXPECT_EQ(values_of(result), Values(count, 7));
    }
    EXPECT_EQ(values_of(later), Values(count, 1));
  });
}

int failed_requests(const ArenaRef& arena, int count) {
  int failed = 0;
  Kokkos::parallel_reduce(
      Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>>(0, count),
      KOKKOS_LAMBDA(int i, int& sum) {
        if (auto* const values = arena.allocate<double>(2)) {
          values[1] = i;
        } else {
          ++sum;
        }
      },
      failed);
  return failed;
}

TEST(KokkosKernels, AllocateFromAnArena) {
  const Arena arena(16 * 1000);
  EXPECT_EQ(failed_requests(arena.ref(), 5000), 4000);
  EXPECT_TRUE(arena.exhausted());
}

TEST(PooledViews, RunOutOfMemoryWithTheirLabel) {
  EXPECT_TRUE(throws<OutOfMemory>([] { Kokkos::View<char*, DeviceSpace>("huge", std::size_t{1} << 57U); },
                                  {"'huge'"}));
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(PooledViews, RefuseABackendThatKokkosCannotUse) {
  if (!kokkos_on_gpu) {
    EXPECT_TRUE(
        throws<Error>([] { detail::require_backend_for("Kokkos", 0); }, {"on CUDA", manager().backend()}));
    return;
  }
  with_kokkos([] {
    setenv("TWINMEM_BACKEND", "sim", 1);
    EXPECT_TRUE(throws<Error>([] { Kokkos::View<int*, DeviceSpace>("view", 1); }, {"Kokkos", "CUDA", "sim"}));
  });
}

}  // namespace
}  // namespace twinmem::test
