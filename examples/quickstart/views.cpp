#include <cstdio>
#include <exception>

#include <twinmem/kokkos.hpp>

// using Field = Kokkos::DualView<double*>;
using Field = twinmem::kokkos::DualView<double*>;

double filled_on_device() {
  Field u("u", 1000);
  Kokkos::deep_copy(u.view_device(), 3.0);
  u.modify_device();
  u.sync_host();
  return u.view_host()(999);
}

double doubled() {
  using twinmem::Access;
  const Kokkos::DefaultExecutionSpace instance;
  const Kokkos::View<double*, twinmem::kokkos::MirroredSpace> u("u", 1000);
  Kokkos::deep_copy(twinmem::on_host(u, Access::Write), 1.0);
  {
    const auto d = twinmem::on_device(u, Access::ReadWrite, instance);  // uploads what is stale
    Kokkos::parallel_for(
        Kokkos::RangePolicy<>(instance, 0, 1000), KOKKOS_LAMBDA(std::size_t i) { d(i) *= 2; });
  }
  return twinmem::on_host(Kokkos::subview(u, 999), Access::Read)();  // waits, and copies 8 bytes
}

int main(int argc, char** argv) try {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return filled_on_device() == 3 && doubled() == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
