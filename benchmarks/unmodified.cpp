// A Kokkos program that knows nothing of twinmem. It prints each work's name, target and seconds, for
// `unmodified`.
#include <Kokkos_Core.hpp>
#include <Kokkos_DualView.hpp>
#include <algorithm>
#include <array>
#include <cstddef>
#include <iostream>
#include <string>
#include <utility>

namespace {

using View = Kokkos::View<double*>;
using Range = Kokkos::RangePolicy<Kokkos::IndexType<int>>;

constexpr int cells = 512 * 512;  // 2 MiB

View uninitialised() {
  return View(Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("temporary")), cells);
}

/// The median of five rounds, after an untimed call.
template <class Work>
void time(const char* name, const char* target, int iterations, const Work& work) {
  work();
  std::array<double, 5> rounds = {};
  for (double& seconds : rounds) {
    Kokkos::fence();
    const Kokkos::Timer timer;
    for (int i = 0; i < iterations; ++i) work();
    Kokkos::fence();
    seconds = timer.seconds() / iterations;
  }
  std::ranges::sort(rounds);
  std::cout << name << '\t' << target << '\t' << rounds[2] << '\n';
}

void smooth(const View& to, const View& from) {
  Kokkos::parallel_for(
      Range(0, cells), KOKKOS_LAMBDA(int i) { to(i) = (from(i) + from((i + 1) % cells)) / 2; });
}

void step(const View& u) {
  const std::array stages = {uninitialised(), uninitialised(), uninitialised(), uninitialised()};
  const View* from = &u;
  for (const View& stage : stages) smooth(stage, *std::exchange(from, &stage));
  smooth(u, *from);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const View u("u", cells);
  const View v("v", cells);
  time("Create and destroy a 2 MiB View", "8", 100, uninitialised);
  time("A step with four temporary Views", "6", 50, [&] { step(u); });

  const auto few = Kokkos::subview(v, std::pair(0, 512));
  const auto few_on_host = Kokkos::create_mirror(few);
  time("Four kernels and a 4 KiB download", "0.98", 1000, [&] {
    for (int i = 0; i < 2; ++i) {
      smooth(v, u);
      smooth(u, v);
    }
    Kokkos::deep_copy(few_on_host, few);
  });

  Kokkos::DualView<double*> dual("dual", std::size_t{256} * cells);
  time("Upload a 512 MiB `Kokkos::DualView`", "4", 1, [&] {
    dual.modify_host();
    dual.sync_device();
  });
}
