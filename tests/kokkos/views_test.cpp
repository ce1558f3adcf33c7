#include "kokkos/fixture.hpp"

#if KOKKOS_VERSION < 40000
#include <impl/Kokkos_ViewLayoutTiled.hpp>
#endif

namespace twinmem::test {
namespace {

using Mirrored = Kokkos::View<int*, kokkos::MirroredSpace>;

std::size_t if_discrete(std::size_t bytes) { return discrete() ? bytes : 0; }

TEST(MirroredViews, StartOnTheDeviceAndMoveOnlyStaleBytes) {
  const Mirrored view("view", 1000);
  slowly_count_from(5, view, Exec());
  const Traffic traffic;
  EXPECT_EQ(values_of(on_host(view, Access::Read)), counting(5, 1000));
  EXPECT_EQ(traffic.down(), if_discrete(4000));

  on_host(Kokkos::subview(view, std::pair(10, 20)), Access::Write)(0) = -1;
  EXPECT_EQ(is_current(view, Side::Device), !discrete());
  EXPECT_EQ(values_of(on_device(view, Access::Read, Exec()))[10], -1);
  EXPECT_EQ(traffic.up(), if_discrete(40));
  EXPECT_EQ(traffic.down(), if_discrete(4000));
}

TEST(MirroredViews, AHostMarkCannotDropWhatResizeKeptOnTheDevice) {
  if (!discrete()) GTEST_SKIP();
  Mirrored view("view", 3);
  count_from(1, on_device(view, Access::Write));
  Kokkos::resize(view, 4);
  EXPECT_TRUE(throws<Error>([&] { mark_modified(view, Side::Host); }, {"both sides"}));
  EXPECT_EQ(values_of(on_host(view, Access::Read)), (Values{1, 2, 3, 0}));
}

TEST(MirroredViews, SyncEveryScalarOfAKokkosArray) {
  const Kokkos::View<Kokkos::Array<int, 3>*, Kokkos::LayoutLeft, kokkos::MirroredSpace> view("triples", 4);
  int* const device = reinterpret_cast<int*>(view.data());
  copy(device, counting(1, 12).data(), 12);
  to_host(view);
  EXPECT_EQ(Values(host_ptr(device), host_ptr(device) + 12), counting(1, 12));
}

#if KOKKOS_VERSION < 40000
TEST(MirroredViews, RefuseALayoutWithNoStrides) {
  using Tiled = Kokkos::Experimental::LayoutTiled<Kokkos::Iterate::Left, Kokkos::Iterate::Left, 2, 2>;
  const Kokkos::View<int**, Tiled, kokkos::MirroredSpace> tiled("tiled", 4, 4);
  EXPECT_TRUE(throws<Error>([&] { to_host(tiled); }, {"'tiled'", "LayoutTiled"}));
  EXPECT_TRUE(throws<Error>([&] { mark_modified(tiled, Side::Device); }, {"LayoutTiled"}));
}
#endif

TEST(MirroredViews, RefuseHostWritesToObjectsThatEndOnTheDevice) {
  using Inner = Kokkos::View<int, Kokkos::HostSpace>;
  const Kokkos::View<Inner*, kokkos::MirroredSpace> views("views", 2);
  EXPECT_TRUE(throws<Error>([&] { on_host(views, Access::ReadWrite); }, {"'views'", "destructor"}));
  EXPECT_EQ(on_host(views, Access::Read)(1).data(), nullptr);
}

TEST(MirroredViews, AnAccessLastsAsLongAsAnyCopyOfItsView) {
  const Mirrored view("view", 100);
  Kokkos::View<int*, KernelSpace> copy = on_device(view, Access::Write, Exec());
  for (int first : {1, 2}) {
    slowly_count_from(first, copy, Exec());
    EXPECT_EQ(on_host(view, Access::Read)(99), first + 99);
  }
  slowly_count_from(3, copy, Exec());
  copy = {};
  EXPECT_EQ(on_host(view, Access::Read)(99), 102);
  EXPECT_TRUE(is_current(view, Side::Host));
}

TEST(MirroredViews, ViewsOfEitherSideKeepTheBlockAlive) {
  auto host = kokkos::host_view(Mirrored("owner", 10));
  EXPECT_EQ(host.label(), "owner");
  on_host(host, Access::ReadWrite)(3) = 8;
  to_device(host);
  EXPECT_EQ(values_of(kokkos::device_view(host))[3], 8);
  host = {};
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(MirroredViews, ResizingKeepsWhatIsNewerOnTheHost) {
  Kokkos::View<int**, kokkos::MirroredSpace> view("view", 2, 3);
  on_host(view, Access::ReadWrite)(1, 2) = 7;
  Kokkos::resize(view, 4, 5);
  EXPECT_TRUE(is_current(view, Side::Host));
  EXPECT_EQ(kokkos::host_view(view)(1, 2), 7);
  EXPECT_EQ(kokkos::host_view(view)(3, 4), 0);

  Kokkos::deep_copy(on_device(view, Access::Write), 2);
  const Traffic traffic;
  Kokkos::resize(view, 5, 5);
  EXPECT_EQ(traffic.up() + traffic.down(), 0U);
  EXPECT_EQ(on_host(view, Access::Read)(3, 4), 2);
}

/// Syncs `part(view)` each way, and checks that exactly its elements moved.
template <class View, class Part>
void expect_exact_sync(const View& view, const Part& part) {
  const auto host = kokkos::host_view(view);
  const auto on_each_side = [&](const int* first) {
    Values values(view.span());
    Kokkos::deep_copy(Kokkos::View<int*, Kokkos::HostSpace>(values.data(), values.size()),
                      Kokkos::View<const int*, KernelSpace>(first, values.size()));
    return values;
  };
  std::fill_n(host.data(), host.span(), 0);
  to_device(view.data(), view.span());
  std::fill_n(host.data(), host.span(), 1);
  const Traffic traffic;
  to_device(part(view), Exec());
  Kokkos::fence();
  const Values device = on_each_side(view.data());
  std::fill_n(host.data(), host.span(), 0);
  Kokkos::deep_copy(part(host), 1);
  EXPECT_EQ(device, Values(host.data(), host.data() + host.span()));

  std::fill_n(host.data(), host.span(), 0);
  to_host(part(host));
  EXPECT_EQ(device, Values(host.data(), host.data() + host.span()));
  EXPECT_EQ(traffic.up(), part(view).size() * sizeof(int));
  EXPECT_EQ(traffic.down(), traffic.up());
}

TEST(MirroredViews, ExplicitSyncsMoveExactlyASubviewsElements) {
  if (!discrete()) GTEST_SKIP();
  using std::pair;
  const Kokkos::View<int****, Kokkos::LayoutLeft, kokkos::MirroredSpace> left("left", 5, 6, 7, 4);
  expect_exact_sync(
      left, [](const auto& v) { return Kokkos::subview(v, pair(1, 3), pair(2, 5), pair(1, 4), pair(1, 3)); });
  expect_exact_sync(left, [](const auto& v) { return Kokkos::subview(v, 2, Kokkos::ALL, pair(1, 4), 3); });
  expect_exact_sync(left, [](const auto& v) { return Kokkos::subview(v, pair(1, 4), Kokkos::ALL, 2, 1); });
  const Kokkos::View<int**, Kokkos::LayoutRight, kokkos::MirroredSpace> right("right", 9, 8);
  expect_exact_sync(right, [](const auto& v) { return Kokkos::subview(v, Kokkos::ALL, pair(2, 5)); });
  expect_exact_sync(right, [](const auto& v) { return Kokkos::subview(v, 4, 5); });
}

TEST(MirroredViews, WritingAViewWithGapsKeepsWhatLiesInThem) {
  const Kokkos::View<int**, Kokkos::LayoutRight, kokkos::MirroredSpace> view("view", 3, 2);
  Kokkos::deep_copy(on_host(view, Access::Write), 9);
  const auto column = Kokkos::subview(view, Kokkos::ALL, 1);
  if (discrete()) {
    EXPECT_TRUE(throws<Error>([&] { mark_modified(column, Side::Device); }, {"'view'", "gaps"}));
  }
  count_from(1, on_device(column, Access::Write, Exec()));
  prefetch(view, Side::Host);
  const int* const host = host_ptr(view.data());
  EXPECT_EQ(Values(host, host + 6), (Values{9, 1, 9, 2, 9, 3}));
}

TEST(BlockViews, GiveAnyBlockExtentsAndALayout) {
  Array<int> block(12, {.label = "block"});
  const auto host = kokkos::host_view<int**, Kokkos::LayoutRight>(block.device_data(), 3, 4);
  EXPECT_EQ(&host(2, 1), &block[9]);
  EXPECT_EQ(kokkos::device_view<int* [4]>(block.data(), 3).data(), block.device_data());
  const auto strided =
      kokkos::host_view<int*, Kokkos::LayoutStride>(block.data(), Kokkos::LayoutStride(3, 4));
  std::ranges::fill(block, 0);
  slowly_count_from(1, on_device(kokkos::host_view<int*>(block.data(), 12), Access::ReadWrite, Exec()),
                    Exec());
  EXPECT_EQ(on_host(strided, Access::Read)(2), 9);

  const int* const constant = block.data();
  EXPECT_TRUE(
      throws<Error>([&] { on_host(kokkos::host_view<const int*>(constant, 12), Access::Write); }, {"const"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { kokkos::host_view<int**>(block.data(), 4, 4); },
                                     {"'block'", "past its end"}));
}

TEST(BlockViews, NameWhatIsMissing) {
  const Kokkos::View<int*, kokkos::DeviceSpace> device("device", 4);
  EXPECT_TRUE(throws<InvalidPointer>([&] { kokkos::host_view(device); }, {"'device'", "no such side"}));
  const Kokkos::View<int*, Kokkos::HostSpace> unknown("unknown", 4);
  EXPECT_TRUE(throws<InvalidPointer>([&] { kokkos::device_view(unknown); }, {"install_hook"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(unknown); }, {"no live block"}));
}

TEST(BlockViews, AreRefusedToAnInstanceOnAnotherDevice) {
  if (!discrete()) GTEST_SKIP();
  const Mirrored view("view", 4);
  const auto offer_on = [&](int device) {
    kokkos::detail::prepare_for_kernels(view.data(), {kokkos::detail::default_device(), device});
  };
  EXPECT_NO_THROW(offer_on(current_device()));
  EXPECT_TRUE(throws<Error>([&] { offer_on(77); }, {"'view'", "instance is on device 77"}));
}

TEST(BlockViews, MayBeEmpty) {
  for (const Mirrored& view : {Mirrored(), Mirrored("empty", 0)}) {
    to_host(view);
    prefetch(view, Side::Device);
    EXPECT_EQ(on_device(view, Access::ReadWrite, Exec()).size() + on_host(view, Access::Write).size(), 0U);
  }
}

TEST(Instances, ServeAsStreams) {
  EXPECT_EQ(Stream(Kokkos::DefaultHostExecutionSpace()).native(), nullptr);
  EXPECT_EQ(Stream(Exec()).native() != nullptr, kokkos_on_gpu);
  const Mirrored view("view", 100);
  slowly_count_from(1, view, Exec());
  to_host(view, Exec());
  Exec().fence();
  EXPECT_EQ(kokkos::host_view(view)(99), 100);
}

}  // namespace
}  // namespace twinmem::test
