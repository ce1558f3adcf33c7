// This program runs the manual's snippets on whole fields, and on surface fields and named dimensions.
#include <algorithm>
#include <vector>

#include "common/ranks.hpp"

namespace {

namespace mpi = twinmem::mpi;

std::size_t points_of(const mpi::Patch& patch, int ghost) {
  std::size_t points = 1;
  for (const int cells : patch.cells) points *= static_cast<std::size_t>(cells + (2 * ghost));
  return points;
}

/// Returns an array for the patch, with `value` in every cell and ghost on both sides.
twinmem::Array<double> filled(const mpi::Patch& patch, int ghost, double value) {
  twinmem::Array<double> array(points_of(patch, ghost));
  std::ranges::fill(array, value);
  array.to_device();
  return array;
}

bool whole_fields_are_right(twinmem::Stream stream) {
  const mpi::Domain domain = {.cells = {48, 32, 24}, .ghost = {1, 1, 1}};
  const std::vector<mpi::Patch> mine = {mpi::decompose(MPI_COMM_WORLD, domain)};
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine);

  twinmem::Array<double> rho = filled(mine[0], 1, 2);
  const mpi::Field density = mpi::field(rho.device_data());
  mpi::FieldIndex thinnest;
  const std::vector<double> totals =
      plan.reduce({mpi::Reduction::sum(density), mpi::Reduction::min(density, &thinnest)}, stream);

  twinmem::Array<double> norm(1);
  mpi::BoundExchange square = plan.bind_reduce({mpi::Reduction::dot(density, density)}, norm.device_data());
  square.enqueue(stream);  // The next kernel on the stream can read the result.
  norm.to_host();

  const mpi::Patch along_x = mpi::decompose(MPI_COMM_WORLD, domain, {1, 0, 0});
  const mpi::Patch along_y = mpi::decompose(MPI_COMM_WORLD, domain, {0, 1, 0});
  twinmem::Array<double> u = filled(along_x, 0, 3);
  twinmem::Array<double> v = filled(along_y, 0, 0);
  mpi::Redistribution transpose(MPI_COMM_WORLD, domain, {.patches = {along_x}}, {.patches = {along_y}});
  transpose.copy({{.from = mpi::field(u.device_data()), .to = mpi::field(v.device_data()).order({1, 0, 2})}},
                 stream);
  v.to_host();

  return totals == std::vector<double>{2 * 48 * 32 * 24, 2} && thinnest == mpi::FieldIndex{} &&
         norm[0] == 4 * 48 * 32 * 24 && std::ranges::all_of(v, [](double value) { return value == 3; });
}

bool model_arrays_are_exchanged(twinmem::Stream stream) {
  constexpr std::size_t levels = 5, tracers = 3;
  const mpi::Domain domain = {.axes = 2, .cells = {16, 12}, .ghost = {1, 1}, .periodic = {true, true}};
  const std::vector<mpi::Patch> mine = {mpi::decompose(MPI_COMM_WORLD, domain)};
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine);
  const std::size_t row = static_cast<std::size_t>(mine[0].cells[0]) + 2;
  std::vector<double> surface(row * static_cast<std::size_t>(mine[0].cells[1] + 2));
  std::vector<double> volume(surface.size() * levels * tracers);
  double* const ps = surface.data();
  double* const q = volume.data();
  std::fill_n(ps + row + 1, row - 2, 1.0);
  std::fill_n(q + (levels * row) + 1, row - 2, 2.0);

  // This plan has the axes x and y. In Fortran, the arrays are ps(i, j) and q(i, k, j, tracer).
  plan.exchange({mpi::field(ps), mpi::field(q).dimensions("xcyc", {levels, tracers})},
                {.stream = stream, .axes = {true, false}});  // fills only the ghosts along x

  return ps[row] == 1 && q[levels * row] == 2 && ps[1] == 0;
}

int run(const example::World& /*world*/) {
  const twinmem::OwnedStream stream;
  const bool whole_fields = whole_fields_are_right(stream);
  return model_arrays_are_exchanged(stream) && whole_fields ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, run); }
