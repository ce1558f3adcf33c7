#pragma once

#include <vector>

#include <twinmem/kokkos.hpp>

#include "support/support.hpp"

namespace twinmem::test {

using Exec = Kokkos::DefaultExecutionSpace;
using KernelSpace = Exec::memory_space;
using Values = std::vector<int>;

inline constexpr bool kokkos_on_gpu = !std::is_same_v<Exec, Kokkos::DefaultHostExecutionSpace>;

inline void with_kokkos(const std::function<void()>& body) {
  in_fresh_process([&] {
    const Kokkos::ScopeGuard kokkos;
    body();
  });
}

/// Sets each element to `first` plus its index, in a kernel. It takes a plain View.
inline void count_from(int first, const Kokkos::View<int*, Kokkos::LayoutStride, KernelSpace>& view,
                       const Exec& on = {}) {
  Kokkos::parallel_for(
      Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>>(on, 0, view.extent_int(0)),
      KOKKOS_LAMBDA(int i) { view(i) = first + i; });
}

/// As `count_from`, late enough on a GPU that the host overtakes it.
inline void slowly_count_from(int first, const Kokkos::View<int*, KernelSpace>& view, const Exec& on) {
  Kokkos::parallel_for(
      Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>>(on, 0, view.extent_int(0)), KOKKOS_LAMBDA(int i) {
        volatile int delay = 0;
        while (delay < (kokkos_on_gpu ? 200000 : 0)) delay = delay + 1;
        view(i) = first + i;
      });
}

inline Values counting(int first, std::size_t count) {
  Values values(count);
  for (int& value : values) value = first++;
  return values;
}

/// The contents of a contiguous View, on the side that it addresses.
template <class View>
Values values_of(const View& view) {
  Values values(view.size());
  Kokkos::deep_copy(Kokkos::View<int*, Kokkos::HostSpace>(values.data(), values.size()), view);
  return values;
}

}  // namespace twinmem::test
