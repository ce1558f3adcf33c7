#include <Kokkos_DualView.hpp>

#include <stdexcept>

#include "harness.hpp"
#include "taylor_green/flow.hpp"

namespace bench {
namespace {

using benchmark::State;
using twinmem::Access;
using twinmem::kokkos::DeviceSpace;
using CudaSpace = Kokkos::DefaultExecutionSpace::memory_space;
using Mirrored = Kokkos::View<double*, twinmem::kokkos::MirroredSpace>;
using Dual = Kokkos::DualView<double*>;
using OurDual = twinmem::kokkos::DualView<double*>;

constexpr std::size_t count = 512 * mib / sizeof(double);

template <class Space>
void create_view(State& state) {
  repeat(state, [] {
    const Kokkos::View<double*, Space> view(
        Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string("scratch")), mib / sizeof(double));
    benchmark::DoNotOptimize(view.data());
  });
}

/// Says that `view` has changed on the other side, and brings it to `to`.
template <class View>
void change_and_sync(const View& view, twinmem::Side to) {
  const Kokkos::DefaultExecutionSpace instance;
  if (to == twinmem::Side::Device) {
    twinmem::on_host(view, Access::Write);
    const auto synced = twinmem::on_device(view, Access::Read, instance);
    instance.fence();
  } else {
    static_cast<void>(twinmem::on_device(view, Access::Write, instance));
    twinmem::on_host(view, Access::Read);
  }
}

template <class AnyDual>
std::function<void(State&)> syncing(AnyDual dual, twinmem::Side to, bool changes = true) {
  return [=, up = to == twinmem::Side::Device](State& state) mutable {
    repeat(state, [&] {
      if (changes) up ? dual.modify_host() : dual.modify_device();
      benchmark::ClobberMemory();
      up ? dual.sync_device() : dual.sync_host();
    });
  };
}

void add_sync_contests(twinmem::Side to) {
  const bool up = to == twinmem::Side::Device;
  const std::string direction = up ? " up" : " down";
  const Mirrored mirrored("mirrored", count);
  const auto dual_sync = syncing(Dual("dual", count), to);
  add({"View sync, 512 MiB" + direction,
       2,
       {{"twinmem", [=](State& state) { repeat(state, [&] { change_and_sync(mirrored, to); }); }},
        {"`DualView`", dual_sync, "3.5"}},
       1,
       7});

  add({"`DualView` sync, 512 MiB" + direction,
       2,
       {{"twinmem", syncing(OurDual("ours", count), to)}, {"Kokkos's", dual_sync, "3.5"}},
       1,
       7});
  constexpr std::size_t few = 4 * kib / sizeof(double);
  add({"`DualView` sync, 4 KiB" + direction,
       500,
       {{"twinmem", syncing(OurDual("ours", few), to)}, {"Kokkos's", syncing(Dual("dual", few), to), "1"}}});
  add({"`DualView` sync with nothing to do," + direction,
       1000000,
       {{"twinmem", syncing(OurDual("ours", few), to, false)},
        {"Kokkos's", syncing(Dual("dual", few), to, false), "1"}}});

  // The part is changed, and the whole View asked for.
  const std::pair range(count / 2, (count / 2) + (count / 100));
  const auto part = Kokkos::subview(mirrored, range);
  const auto tracked = [=](State& state) {
    const Kokkos::DefaultExecutionSpace instance;
    twinmem::to_host(mirrored);
    repeat(state, [&] {
      if (up) {
        twinmem::on_host(part, Access::Write);
        const auto synced = twinmem::on_device(mirrored, Access::Read, instance);
        instance.fence();
      } else {
        static_cast<void>(twinmem::on_device(part, Access::Write, instance));
        twinmem::on_host(mirrored, Access::Read);
      }
    });
  };
  const auto plain_copy = [=](State& state) {
    const twinmem::OwnedStream stream;
    double* const host = twinmem::host_ptr(part.data());
    repeat(state, [&] {
      check(cudaMemcpyAsync(up ? part.data() : host, up ? host : part.data(), part.size() * sizeof(double),
                            cudaMemcpyDefault, stream.native()));
      check(cudaStreamSynchronize(stream.native()));
    });
  };
  add({"View sync after changing 1%," + direction,
       100,
       {{"twinmem", tracked}, {"a pinned copy of those bytes", plain_copy, "0.9"}}});
}

template <class Space>
void time_flow(State& state, MPI_Comm square, bool hoisted) {
  example::Flow<Space> flow(square, 512);
  const auto temporaries = hoisted ? flow.temporaries() : typename example::Flow<Space>::Temporaries{};
  repeat(state, [&] {
    for (int step = 0; step < 200; ++step) hoisted ? flow.step(temporaries) : flow.step();
    Kokkos::fence();
  });
  if (!(flow.error() < 1e-3)) throw std::runtime_error("the flow has left its exact solution");
}

void add_contests(MPI_Comm square) {
  add({"Create and destroy a 1 MiB View",
       1000,
       {{"twinmem", create_view<DeviceSpace>}, {"`CudaSpace`", create_view<CudaSpace>, "50"}},
       1,
       11});
  add({"Taylor-Green, 512², a step",
       1,
       {{"twinmem", [=](State& state) { time_flow<DeviceSpace>(state, square, false); }},
        {"`CudaSpace`", [=](State& state) { time_flow<CudaSpace>(state, square, false); }, "3"},
        {"`CudaSpace`, temporaries hoisted", [=](State& state) { time_flow<CudaSpace>(state, square, true); },
         "0.95"}},
       200,
       11});
  add_sync_contests(twinmem::Side::Device);
  add_sync_contests(twinmem::Side::Host);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return example::run_on_ranks(argc, argv, [&](const example::World& /*world*/) {
    const Kokkos::ScopeGuard kokkos;
    MPI_Comm square = example::periodic_square(MPI_COMM_SELF);
    const int status = bench::run(argc, argv, [&] { bench::add_contests(square); });
    MPI_Comm_free(&square);
    return status;
  });
}
