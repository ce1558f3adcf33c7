// A program that names the sides of a DualView by their spaces.
#include "fixture.hpp"
#include "random_calls.hpp"

namespace twinmem::test {
namespace {

using Dual = kokkos::DualView<int*>;
using HostSide = Dual::host_mirror_space;

/// Names a side by its space in one variant of each call, and by `_host` or `_device` in the other.
struct SidesBySpace {
  static auto view(const auto& dual, Side side, bool by_name) {
    using Any = Kokkos::View<int*, Kokkos::AnonymousSpace>;
    if (by_name) return SidesByName::view(dual, side, true);
    return side == Side::Host ? Any(dual.template view<HostSide>()) : Any(dual.template view<Exec>());
  }
  static void modify(auto& dual, Side side, bool by_name) {
    if (by_name) return SidesByName::modify(dual, side, true);
    side == Side::Host ? dual.template modify<HostSide>() : dual.template modify<Exec>();
  }
  static void sync(auto& dual, Side side, bool by_name) {
    if (by_name) return SidesByName::sync(dual, side, true);
    side == Side::Host ? dual.template sync<HostSide>() : dual.template sync<Exec>();
  }
};

TEST(DualViewBySpace, RandomCallsGiveWhatKokkossDualViewGives) { compare_random_calls<SidesBySpace>(); }

TEST(DualViewBySpace, ASideThatIsOverwrittenAfterClearingWins) {
  Dual dual("u", 4);
  Kokkos::deep_copy(dual.view_host(), -1);
  dual.modify_host();
  dual.clear_sync_state();
  count_from(0, dual.view<Exec>());
  dual.modify_device();
  dual.sync_host();
  EXPECT_EQ(values_of(dual.view_host()), counting(0, 4));
}

TEST(DualViewBySpace, IsOneArrayToTwinmemTooWithAHostOnlyKokkos) {
  Dual dual("u", 3);
  EXPECT_EQ(dual.d_view.data() != dual.h_view.data(), kokkos_on_gpu);
  EXPECT_EQ(device_ptr(dual.h_view.data()), dual.d_view.data());
  count_from(1, dual.view<Exec>());
  dual.modify<Exec>();
  EXPECT_EQ(dual.need_sync<HostSide>(), kokkos_on_gpu);
  to_host(dual.d_view);
  EXPECT_EQ(values_of(dual.h_view), counting(1, 3));
}

TEST(DualViewBySpace, RefusesATypeThatNamesTwoArrays) {
  if (kokkos_on_gpu || !discrete()) GTEST_SKIP();
  const Kokkos::View<int*, kokkos::MirroredSpace> mirrored("mirrored", 2);
  Dual dual(kokkos::device_view(mirrored), kokkos::host_view(mirrored));
  dual.modify_device();
  EXPECT_TRUE(throws<Error>([&] { dual.modify<Exec>(); }, {"modify<Space>()", "'mirrored'", "modify_host"}));
  EXPECT_TRUE(throws<Error>([&] { dual.sync<Exec>(); }, {"sync<Space>()"}));
  EXPECT_TRUE(throws<Error>([&] { dual.view<Exec>(); }, {"view<Space>()"}));
  EXPECT_TRUE(throws<Error>([&] { dual.need_sync<Exec>(); }, {"need_sync<Space>()"}));
  EXPECT_TRUE(dual.need_sync_host());
}

template <class D>
std::pair<bool, bool> needs_after_marking_an_empty_one() {
  D dual;
  dual.template modify<HostSide>();
  dual.resize(2);
  return {dual.template need_sync<HostSide>(), dual.template need_sync<Exec>()};
}

TEST(DualViewBySpace, MarksAnEmptyOneAsKokkosDoes) {
  EXPECT_EQ(needs_after_marking_an_empty_one<Dual>(),
            needs_after_marking_an_empty_one<Kokkos::DualView<int*>>());
}

}  // namespace
}  // namespace twinmem::test
