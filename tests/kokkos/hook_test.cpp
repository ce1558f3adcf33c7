#include <twinmem/sim.hpp>

#include "kokkos/fixture.hpp"

namespace twinmem::test {
namespace {

using HostView = Kokkos::View<int*, Kokkos::HostSpace>;

void with_hook(const std::function<void()>& body) {
  with_kokkos([&] {
    const Warnings warnings;
    kokkos::install_hook();
    kokkos::install_hook();
    body();
    EXPECT_EQ(manager().debug_count(), 0U);
    EXPECT_EQ(manager().stats().live_bytes, 0U);
    EXPECT_EQ(warnings.lines(), std::vector<std::string>());
  });
}

TEST(Hook, EntersUnmodifiedViewsUnderTheirLabels) {
  with_hook([] {
    const std::string label(300, 'u');
    const Kokkos::View<int*> view(label, 1000);
    EXPECT_EQ(manager().label(view.data() + 999), label);
    EXPECT_FALSE(manager().find(view.data() + 1000));
    EXPECT_GE(manager().stats().live_bytes, 4000U);
    EXPECT_EQ(manager().stats().reserved_bytes, 0U);
    const Kokkos::View<int*, kokkos::DeviceSpace> pooled("pooled", 10);
    EXPECT_EQ(manager().debug_count(), 2U);
  });
}

TEST(Hook, GivesAHostViewAMirrorWhenItIsSynced) {
  with_hook([] {
    const HostView view("host", 100);
    view(7) = 3;
    to_device(view);
    EXPECT_EQ(values_of(kokkos::device_view(view))[7], 3);
    slowly_count_from(2, on_device(view, Access::Write, Exec()), Exec());
    on_host(view, Access::Read);
    EXPECT_EQ(values_of(view), counting(2, 100));
  });
}

TEST(Hook, CopesWithRawMemoryEmptyViewsAndEarlierViews) {
  with_kokkos([] {
    HostView earlier("earlier", 10);
    const Warnings warnings;
    kokkos::install_hook();
    earlier = {};
    std::vector<HostView> views;
    std::vector<void*> raw;
    std::vector<std::vector<char>> own(200);
    std::vector<Adoption> adopted;
    for (std::size_t i = 0; i < own.size(); ++i) {
      raw.push_back(Kokkos::HostSpace().allocate("raw", i + 1));
      own[i].resize(i + 1);
      adopted.push_back(Adoption(own[i], {.label = "own"}));
      views.emplace_back("view", i % 3);
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
      EXPECT_EQ(manager().label(static_cast<char*>(raw[i]) + i), "raw");
      EXPECT_EQ(manager().label(own[i].data()), "own");
      EXPECT_TRUE(i % 3 == 0 || manager().label(&views[i](i % 3 - 1)) == "view");
      Kokkos::HostSpace().deallocate("raw", raw[i], i + 1);
    }
    views.clear();
    adopted.clear();
    EXPECT_EQ(manager().stats().live_bytes, 0U);
    EXPECT_EQ(warnings.lines(), std::vector<std::string>());
  });
}

TEST(Hook, LeavesALoadedToolWorking) {
  in_fresh_process([] {
    setenv(KOKKOS_VERSION >= 30700 ? "KOKKOS_TOOLS_LIBS" : "KOKKOS_PROFILE_LIBRARY", TEST_TOOL, 1);
    EXPECT_TRUE(throws<Error>(kokkos::install_hook, {"after Kokkos::initialize"}));
    const Kokkos::ScopeGuard kokkos;
    kokkos::install_hook();
    EXPECT_EQ(manager().label(HostView("seen", 10).data()), "seen");
    Kokkos::View<int*, kokkos::DeviceSpace>("seen", 10);
    EXPECT_STREQ(std::getenv("TOOL_ALLOCATIONS"), "xx");
    EXPECT_STREQ(std::getenv("TOOL_DEALLOCATIONS"), "xx");
  });
}

TEST(Hook, AddsNoFence) {
  with_hook([] {
    const Kokkos::View<int*, KernelSpace> view("view", 10);
    // Kokkos fences around a kernel only for a tool that asks to hear of it.
    const auto callbacks = Kokkos::Tools::Experimental::get_callbacks();
    EXPECT_EQ(callbacks.begin_parallel_for, nullptr);
    EXPECT_EQ(callbacks.end_parallel_for, nullptr);
#if KOKKOS_VERSION >= 30700
    static int fences = 0;
    auto counting_fences = callbacks;
    counting_fences.begin_fence = [](const char*, const std::uint32_t, std::uint64_t*) { ++fences; };
    count_from(0, view);
    Kokkos::Tools::Experimental::set_callbacks(counting_fences);
    count_from(0, view);
    EXPECT_EQ(fences, 0);
#endif
    HostView("unused", 10);
    EXPECT_TRUE(!on_backend("sim") || sim::calls(sim::Call::WaitForDevice) == 0);
  });
}

}  // namespace
}  // namespace twinmem::test
