#include <utility>

#include <twinmem/kokkos.hpp>

#include "expect.h"

namespace {

using Dual = twinmem::kokkos::DualView<int*>;

void dual_views() {
  const Kokkos::DefaultExecutionSpace instance;
  Dual u("u", 4);
  u.view_host()(1) = 3;
  u.modify_host();
  u.sync_device(instance);
  EXPECT(u.is_allocated() && u.span() == 4 && !u.need_sync_device());

  const auto tail = Kokkos::subview(u, std::pair(2, 4));
  Kokkos::deep_copy(tail.view_device(), 5);
  u.modify_device();
  u.sync_host();
  const Dual::t_host_const seen = u.h_view;
  EXPECT(seen(1) == 3 && seen(3) == 5 && !u.need_sync_host());

  Dual v(Kokkos::view_alloc(Kokkos::WithoutInitializing, "v"), 1);
  Kokkos::realloc(v, 4);
  Kokkos::deep_copy(v, u);
  Kokkos::resize(v, 6);
  v.sync<Dual::host_mirror_space>();
  EXPECT(v.extent(0) == 6 && v.view<Dual::host_mirror_space>()(2) == 5);

  Dual both(v.d_view, v.h_view);
  both.modify<Dual::execution_space>();
  both.clear_sync_state();
  EXPECT(!both.need_sync<Dual::host_mirror_space>() && both.extent_int(0) == 6);
}

}  // namespace

int main() try {
  const Kokkos::ScopeGuard guard;
  dual_views();
} catch (const std::exception& error) {
  puts(error.what());
  return 1;
}
