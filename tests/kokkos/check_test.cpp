#include "diagnostics/check_reports.hpp"
#include "fixture.hpp"

namespace twinmem::test {
namespace {

using CheckedDual = kokkos::DualView<int*>;

void with_checked_kokkos(const std::function<void(Reports&)>& body) {
  Reports::of([&](Reports& reports) {
    const Kokkos::ScopeGuard kokkos;
    body(reports);
  });
}

int read_element(const CheckedDual::t_host& view, int i) { return *static_cast<volatile int*>(&view(i)); }

TEST(CheckedDualView, ReportsASyncThatWasSkippedForWantOfAModify) {
  with_checked_kokkos([](Reports& reports) {
    CheckedDual dual("density", 1000);
    dual.h_view(10) = 0x01010101;
    dual.sync_device();
    EXPECT_TRUE(reports.one({"the sync_device at", here(__LINE__ - 1), "of 'density'", "call modify_host"}));
    dual.modify_host();
    dual.sync_device();

    count_from(1, dual.d_view);
    dual.sync_host();
    EXPECT_TRUE(reports.one({"the sync_host at", here(__LINE__ - 1), "call modify_device"}));
  });
}

TEST(CheckedDualView, ReportsAReadWithNoSync) {
  with_checked_kokkos([](Reports& reports) {
    CheckedDual dual("density", 1000);
    EXPECT_EQ(read_element(dual.h_view, 5), 0);
    count_from(1, dual.d_view);
    Kokkos::fence();
    EXPECT_EQ(read_element(dual.h_view, 5), 0);
    EXPECT_TRUE(reports.one({"the host", "of 'density'", "modify_device", "call sync_host before"}));
    dual.modify_device();
    dual.sync_host();

    dual.h_view(7) = 0;
    dual.modify_host();
    if (kokkos_on_gpu) return;
    EXPECT_EQ(read_element(CheckedDual::t_host(dual.d_view.data(), 1000), 7), 8);
    EXPECT_TRUE(reports.one({"a kernel", "of 'density'", "sync_device before"}));
  });
}

TEST(CheckedDualView, IsSilentForAProgramThatMarksOrClearsItsWrites) {
  with_checked_kokkos([](Reports&) {
    CheckedDual dual("density", 5000);
    for (int step = 1; step < 4; ++step) {
      count_from(step, dual.d_view);
      dual.modify_device();
      dual.sync_device();
      dual.resize(5000 + (100 * step));
      dual.sync_host();
      dual.sync_host();
      EXPECT_EQ(dual.h_view(1), step + 1);

      count_from(-step, dual.d_view);
      dual.clear_sync_state();
      dual.sync_host();
      dual.h_view(0) = 100;
      dual.modify_host();
      dual.sync_device();

      count_from(2 * step, dual.d_view);
      Kokkos::deep_copy(dual.h_view, dual.d_view);
      dual.sync_host();
      dual.h_view(1) = 1;
      dual.realloc(dual.extent(0));
      dual.sync_device();
      EXPECT_EQ(dual.h_view(1), 0);
    }
  });
}

}  // namespace
}  // namespace twinmem::test
