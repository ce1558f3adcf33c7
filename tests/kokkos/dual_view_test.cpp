#include <array>
#include <memory>
#include <utility>

#include "fixture.hpp"
#include "random_calls.hpp"

namespace twinmem::test {
namespace {

using kokkos::DualView;
using Dual = DualView<int*>;

static_assert(std::is_same_v<Dual::t_dev, Kokkos::DualView<int*>::t_dev>);
static_assert(std::is_same_v<Dual::t_host, Kokkos::DualView<int*>::t_host>);
static_assert(std::is_same_v<Dual::value_type, int>);

bool sides_are_apart() { return MemoryManager::instance().backend() != "cpu"; }

void count_on_host(int first, const Dual::t_host& view) {
  for (int i = 0; i < view.extent_int(0); ++i) view(i) = first + i;
}

TEST(DualView, IsOnePooledBlockThatLastsAsLongAsEitherView) {
  with_kokkos([] {
    const MemoryManager& manager = MemoryManager::instance();
    Dual::t_dev kept;
    {
      const Dual dual("density", 100);
      const Block block = manager.find(dual.h_view.data()).value();
      EXPECT_EQ(block.kind, AllocKind::HostPinned);
      EXPECT_EQ(manager.device_ptr(dual.h_view.data()), dual.d_view.data());
      EXPECT_EQ(manager.label(block.host), "density");
      EXPECT_EQ(dual.d_view.label(), "density");
      EXPECT_EQ(values_of(dual.view_host()), Values(100));
      kept = dual.view_device();
    }
    EXPECT_EQ(values_of(kept), Values(100));
    EXPECT_EQ(manager.debug_count(), 1);
    kept = {};
    EXPECT_EQ(manager.debug_count(), 0);
  });
}

TEST(DualView, CopiesOnlyAfterAMarkAndCountsIt) {
  with_kokkos([] {
    Dual dual("u", 50);
    count_on_host(1, dual.h_view);
    dual.sync_device();
    EXPECT_EQ(values_of(dual.d_view), sides_are_apart() ? Values(50) : counting(1, 50));

    dual.modify_host();
    EXPECT_EQ(dual.need_sync_device(), sides_are_apart());
    dual.sync_device();
    dual.sync_device();
    EXPECT_EQ(values_of(dual.d_view), counting(1, 50));
    EXPECT_EQ(MemoryManager::instance().stats().bytes_to_device, sides_are_apart() ? 200 : 0);

    const Exec instance;
    slowly_count_from(7, dual.d_view, instance);
    Dual(dual).modify_device();
    dual.sync_host(instance);
    EXPECT_EQ(dual.h_view(49), 56);
    EXPECT_FALSE(dual.need_sync_host());
  });
}

TEST(DualView, RandomCallsGiveWhatKokkossDualViewGives) {
  with_kokkos([] { compare_random_calls<SidesByName>(); });
}

// Kokkos aborts in a debug build, and from 4.7 on.
#if KOKKOS_VERSION >= 40700 || defined(KOKKOS_ENABLE_DEBUG_DUALVIEW_MODIFY_CHECK)
TEST(DualView, AbortsWhenBothSidesAreMarked) {
  if (!discrete()) GTEST_SKIP();
  const auto mark_both = [] {
    const Kokkos::ScopeGuard kokkos;
    Dual dual("u", 2);
    dual.modify_device();
    dual.modify_host();
  };
  EXPECT_DEATH(mark_both(), "Concurrent modification");
}
#else
TEST(DualView, TheLaterMarkWins) {
  with_kokkos([] {
    Dual dual("u", 2);
    count_from(1, dual.d_view);
    dual.modify_device();
    Kokkos::fence();
    count_on_host(5, dual.h_view);
    dual.modify_host();
    dual.sync_host();
    dual.sync_device();
    EXPECT_EQ(values_of(dual.h_view), counting(5, 2));
    EXPECT_EQ(values_of(dual.d_view), counting(5, 2));
  });
}

TEST(DualView, AHostWriteAfterResizesLosesNoValue) {
  with_kokkos([] {
    Dual dual("u", 2);
    count_on_host(1, dual.h_view);
    dual.modify_host();
    dual.sync_device();
    dual.resize(3);
    dual.resize(4);
    EXPECT_EQ(dual.need_sync_host(), sides_are_apart());
    dual.h_view(3) = 9;
    dual.modify_host();
    dual.sync_device();
    EXPECT_EQ(values_of(dual.d_view), (Values{1, 2, 0, 9}));
  });
}
#endif

TEST(DualView, SyncsViewsThatWereAssignedToAnEmptyOne) {
  with_kokkos([] {
    const Dual owner("u", 3);
    Dual dual;
    dual.d_view = owner.d_view;
    dual.h_view = owner.h_view;
    count_on_host(4, dual.h_view);
    dual.modify_host();
    dual.sync_device();
    EXPECT_EQ(values_of(dual.d_view), counting(4, 3));
  });
}

template <class D>
Values kept_across_realloc() {
  D dual("u", 2);
  const auto old = dual.view_device();
  count_from(1, old);
  dual.realloc(2);
  return values_of(old);
}

TEST(DualView, ReallocTreatsOldViewsAsKokkosDoes) {
  with_kokkos([] { EXPECT_EQ(kept_across_realloc<Dual>(), kept_across_realloc<Kokkos::DualView<int*>>()); });
}

#if KOKKOS_VERSION < 40700
TEST(DualView, TakesTwoHostViews) {
  with_kokkos([] {
    using OnHost = DualView<int*, Kokkos::HostSpace>;
    OnHost dual(OnHost::t_dev("first", 2), OnHost::t_host("second", 2));
    count_on_host(3, dual.h_view);
    dual.modify_host();
    dual.sync_device();
    EXPECT_EQ(values_of(dual.d_view), counting(3, 2));
  });
}
#endif

TEST(DualView, RawWritesSurviveATrackedAccessToTheSameSide) {
  with_kokkos([] {
    const Dual dual("u", 3);
    count_on_host(1, dual.h_view);
    EXPECT_EQ(values_of(on_host(dual.h_view, Access::Read)), counting(1, 3));
    const Dual marked("marked", 3);
    count_on_host(2, marked.h_view);
    mark_modified(marked.h_view, Side::Host);
    EXPECT_EQ(values_of(on_device(marked.h_view, Access::Read)), counting(2, 3));
  });
}

TEST(DualView, ResizeKeepsTheNewerSideAndOldViews) {
  with_kokkos([] {
    for (const Side newer : {Side::Host, Side::Device}) {
      Dual dual("u", 3);
      newer == Side::Host ? count_on_host(1, dual.h_view) : count_from(1, dual.d_view);
      newer == Side::Host ? dual.modify_host() : dual.modify_device();
      const Dual::t_host old = dual.h_view;
      Kokkos::resize(dual, 5);
      dual.sync_host();
      dual.sync_device();
      EXPECT_EQ(values_of(dual.h_view), (Values{1, 2, 3, 0, 0}));
      EXPECT_EQ(values_of(dual.d_view), (Values{1, 2, 3, 0, 0}));
      EXPECT_EQ(dual.d_view.label(), "u");
      EXPECT_EQ(old.extent(0), 3);

      Kokkos::resize(Kokkos::WithoutInitializing, dual, 2);
      EXPECT_EQ(values_of(dual.d_view), (Values{1, 2}));
    }
  });
}

TEST(DualView, ReallocClearsBothSidesAndStartsAnEmptyOne) {
  with_kokkos([] {
    Dual dual;
    EXPECT_FALSE(dual.is_allocated());
    dual.modify_host();
    dual.sync_device();
    for (const int count : {4, 4, 0, 9}) {
      Kokkos::realloc(dual, count);
      EXPECT_FALSE(dual.need_sync_device());
      EXPECT_EQ(values_of(dual.h_view), Values(static_cast<std::size_t>(count)));
      EXPECT_EQ(values_of(dual.d_view), Values(static_cast<std::size_t>(count)));
      count_on_host(1, dual.h_view);
      count_from(2, dual.d_view);
      dual.modify_host();
    }
  });
}

TEST(DualView, ASubviewSharesTheMarksAndSyncsItsOwnElements) {
  with_kokkos([] {
    DualView<int**, Kokkos::LayoutRight> whole("grid", 2, 3);
    auto column = Kokkos::subview(whole, Kokkos::ALL, 1);
    count_from(8, column.d_view);
    whole.h_view(0, 2) = 4;
    column.modify_device();
    EXPECT_EQ(whole.need_sync_host(), sides_are_apart());
    column.sync_host();
    EXPECT_EQ(Values(whole.h_view.data(), whole.h_view.data() + 6), (Values{0, 8, 4, 0, 9, 0}));
    EXPECT_FALSE(whole.need_sync_host());
  });
}

TEST(DualView, DeepCopyTakesTheCurrentSide) {
  with_kokkos([] {
    Dual from("from", 4);
    Dual to("to", 4);
    count_on_host(3, from.h_view);
    from.modify_host();
    Kokkos::deep_copy(to, DualView<const int*>(from));
    to.sync_device();
    EXPECT_EQ(values_of(to.d_view), counting(3, 4));

    from.clear_sync_state();
    count_from(9, from.d_view);
    Kokkos::deep_copy(Exec(), to, from);
    to.sync_host();
    EXPECT_EQ(values_of(to.h_view), counting(9, 4));
  });
}

TEST(DualView, WrapsItsOwnViewsAndKokkossOwn) {
  with_kokkos([] {
    const Dual pooled("pooled", 4);
    const Kokkos::DualView<int*> plain("plain", 4);
    for (Dual dual : {Dual(pooled.d_view, pooled.h_view), Dual(plain.view_device(), plain.view_host())}) {
      count_on_host(2, dual.h_view);
      dual.modify_host();
      dual.sync_device();
      EXPECT_EQ(values_of(dual.d_view), counting(2, 4));
    }
    EXPECT_THROW(Dual(pooled.d_view, Dual("longer", 5).h_view), Error);
  });
}

struct Counted {
  int value = 6;
  Kokkos::View<int, Kokkos::HostSpace> inner;
};

TEST(DualView, ObjectsAreMadeOnBothSidesAndEndedOnce) {
  with_kokkos([] {
    const Kokkos::View<int, Kokkos::HostSpace> inner("inner");
    {
      DualView<Counted*> dual("objects", 2);
      int on_device = 0;
      copy(&on_device, &dual.d_view.data()[1].value, 1);
      EXPECT_EQ(on_device, 6);
      dual.h_view(1).inner = inner;
      dual.modify_host();
      dual.sync_device();
      EXPECT_EQ(inner.use_count(), 2);
    }
    EXPECT_EQ(inner.use_count(), 1);
  });
}

TEST(DualView, ObjectsKeepOneReferenceThroughResizeAndRealloc) {
  with_kokkos([] {
    const Kokkos::View<int, Kokkos::HostSpace> inner("inner");
    DualView<Counted*> dual("objects", 1);
    for (const int count_after_realloc : {3, 1}) {
      dual.h_view(0).inner = inner;
      dual.modify_host();
      dual.sync_device();
      for (const int count : {2, 3}) {
        dual.resize(count);
        EXPECT_EQ(inner.use_count(), 2);
      }
      dual.sync_host();
      EXPECT_EQ(dual.h_view(0).inner.data(), inner.data());
      dual.realloc(count_after_realloc);
      EXPECT_EQ(inner.use_count(), 1);
    }
  });
}

TEST(DualView, IsPageableBeyondThePinnedBudget) {
  with_kokkos([] {
    initialize({.pinned_budget = std::size_t{8} << 20U});
    Dual dual("large", 3 << 20);
    if (!sides_are_apart()) return;
    EXPECT_EQ(MemoryManager::instance().stats().pinned_fallbacks, 1);
    count_from(0, dual.d_view);
    dual.modify_device();
    dual.sync_host();
    EXPECT_EQ(dual.h_view((3 << 20) - 1), (3 << 20) - 1);
  });
}

TEST(DualView, RefusesToSyncConstData) {
  with_kokkos([] {
    Dual dual("fixed", 1);
    if (!sides_are_apart()) return;
    dual.modify_host();
    EXPECT_THROW(DualView<const int*>(dual).sync_device(), Error);
    EXPECT_TRUE(dual.need_sync_device());
  });
}

}  // namespace
}  // namespace twinmem::test
