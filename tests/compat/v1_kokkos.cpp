#include <twinmem/kokkos.hpp>

#include "expect.h"

namespace {

namespace kokkos = twinmem::kokkos;
using twinmem::Access;
using twinmem::Side;

static_assert(Kokkos::is_memory_space<kokkos::UnifiedSpace>::value);

void views() {
  const Kokkos::DefaultExecutionSpace instance;
  const Kokkos::View<int*, kokkos::DeviceSpace> device("device", 4);
  const Kokkos::View<int*, kokkos::PinnedSpace> pinned("pinned", 4);
  const Kokkos::View<int*, kokkos::MirroredSpace> mirrored("mirrored", 4);
  Kokkos::deep_copy(device, 2);
  Kokkos::deep_copy(twinmem::on_device(mirrored, Access::Write, instance), device);
  twinmem::prefetch(mirrored, Side::Host, instance);
  twinmem::on_host(mirrored, Access::ReadWrite)(0) = 1;
  kokkos::host_view(mirrored)(1) = 3;
  twinmem::mark_modified(mirrored, Side::Host);
  Kokkos::deep_copy(pinned, twinmem::on_device(mirrored, Access::Read));
  EXPECT(pinned(0) == 1 && pinned(1) == 3 && pinned(2) == 2 && twinmem::is_current(mirrored, Side::Device));

  kokkos::install_hook();
  const Kokkos::View<int*, Kokkos::HostSpace> plain("plain", 4);
  twinmem::to_device(plain, instance);
  Kokkos::deep_copy(kokkos::device_view(plain), 5);
  twinmem::to_host(Kokkos::subview(plain, 3));
  EXPECT((kokkos::host_view<int**, Kokkos::LayoutLeft>(plain.data(), 2, 2)(1, 1) == 5));
  EXPECT(kokkos::device_view<int*>(plain.data(), 4).data() == twinmem::device_ptr(plain.data()));
}

}  // namespace

int main() try {
  twinmem::initialize();
  const Kokkos::ScopeGuard guard;
  views();
} catch (const std::exception& error) {
  puts(error.what());
  return 1;
}
