// What the C calls and the Fortran module add to C++'s. A step is a bound halo and a bound sum, with no
// kernel to hide behind.
#include <stdexcept>

#include <twinmem/twinmem_mpi.h>
#include <twinmem/mpi.hpp>

#include "harness.hpp"

extern "C" {
void fortran_pairs(int count, twinmem_stream stream);
void fortran_bind(MPI_Fint cube, int edge);
void fortran_steps(int count, twinmem_stream stream);
void fortran_unbind();
}

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using benchmark::State;

constexpr int edge = 32;
constexpr std::size_t values = std::size_t{edge + 2} * (edge + 2) * (edge + 2);
constexpr int batch = 200;

void ok(twinmem_status status) {
  if (status != TWINMEM_SUCCESS) throw std::runtime_error(twinmem_error_message());
}

auto stream_of_c() {
  twinmem_stream stream = nullptr;
  ok(twinmem_stream_create(&stream));
  return std::unique_ptr<CUstream_st, decltype(&twinmem_stream_destroy)>(stream, twinmem_stream_destroy);
}

void pairs_in_cpp(State& state) {
  const twinmem::OwnedStream stream;
  const twinmem::AllocOptions options = {.kind = twinmem::AllocKind::Device, .stream = stream};
  repeat(state, [&] {
    for (int i = 0; i < batch; ++i) manager().release(manager().allocate<std::byte>(mib, options), stream);
  });
}

void pairs_in_c(State& state) {
  const auto stream = stream_of_c();
  twinmem_alloc_options options = {};
  options.kind = TWINMEM_KIND_DEVICE;
  options.stream = stream.get();
  repeat(state, [&] {
    for (int i = 0; i < batch; ++i) {
      void* memory = nullptr;
      ok(twinmem_allocate(mib, 1, &options, &memory));
      ok(twinmem_release(memory, stream.get()));
    }
  });
}

void pairs_in_fortran(State& state) {
  const auto stream = stream_of_c();
  repeat(state, [&] { fortran_pairs(batch, stream.get()); });
}

void steps_in_cpp(State& state, MPI_Comm cube) {
  const twinmem::OwnedStream stream;
  twinmem::Array<double> u(values);
  twinmem::Array<double> norm(1);
  twinmem::fill(norm.device_data(), 1, 0.0);
  mpi::HaloPlan plan(cube, {.cells = {edge, edge, edge}, .ghost = {1, 1, 1}});
  mpi::BoundExchange halo = plan.bind({mpi::field(u.device_data())});
  mpi::BoundExchange total = mpi::bind_allreduce(cube, norm.device_data(), 1, mpi::Reduce::Sum);
  repeat(state, [&] {
    for (int i = 0; i < batch; ++i) {
      halo.enqueue(stream);
      total.enqueue(stream);
    }
    stream.wait();
  });
}

void steps_in_c(State& state, MPI_Comm cube) {
  const auto stream = stream_of_c();
  twinmem::Array<double> u(values);
  twinmem::Array<double> norm(1);
  twinmem::fill(norm.device_data(), 1, 0.0);
  const twinmem_grid grid = {{edge, edge, edge}, {1, 1, 1}, 0};
  twinmem_field field = {};
  field.data = u.device_data();
  field.element_bytes = sizeof(double);
  twinmem_halo_plan plan = nullptr;
  twinmem_bound halo = nullptr;
  twinmem_bound total = nullptr;
  ok(twinmem_halo_plan_create(cube, &grid, nullptr, &plan));
  ok(twinmem_halo_bind(plan, &field, 1, nullptr, &halo));
  ok(twinmem_bind_allreduce(cube, norm.device_data(), 1, TWINMEM_DOUBLE, TWINMEM_SUM, nullptr, &total));
  repeat(state, [&] {
    for (int i = 0; i < batch; ++i) {
      ok(twinmem_bound_enqueue(halo, stream.get()));
      ok(twinmem_bound_enqueue(total, stream.get()));
    }
    ok(twinmem_stream_wait(stream.get()));
  });
  twinmem_bound_destroy(&total);
  twinmem_bound_destroy(&halo);
  twinmem_halo_plan_destroy(&plan);
}

void steps_in_fortran(State& state, MPI_Comm cube) {
  const auto stream = stream_of_c();
  fortran_bind(MPI_Comm_c2f(cube), edge);
  repeat(state, [&] { fortran_steps(batch, stream.get()); });
  fortran_unbind();
}

void add_contests() {
  const std::array ranks = {1, 1, 1};
  const std::array periodic = {1, 1, 1};
  MPI_Comm cube = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_SELF, 3, ranks.data(), periodic.data(), 0, &cube);
  const auto on_cube = [=](void (*steps)(State&, MPI_Comm)) {
    return [=](State& state) { steps(state, cube); };
  };
  add({"Pair from C", 1000, {{"C", pairs_in_c}, {"C++", pairs_in_cpp, "0.9"}}, batch});
  add({"Pair from Fortran", 1000, {{"Fortran", pairs_in_fortran}, {"C++", pairs_in_cpp, "0.9"}}, batch});
  add({"Bound step from C", 5, {{"C", on_cube(steps_in_c)}, {"C++", on_cube(steps_in_cpp), "0.9"}}, batch});
  add({"Bound step from Fortran",
       5,
       {{"Fortran", on_cube(steps_in_fortran)}, {"C++", on_cube(steps_in_cpp), "0.9"}},
       batch});
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  const int status = bench::run(argc, argv, bench::add_contests);
  MPI_Finalize();
  return status;
}
