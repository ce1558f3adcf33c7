// Solves 2.5 u[i] - u[i-1] - u[i+1] = f[i] on a periodic line, by Jacobi iteration from a graph.
#include <cmath>
#include <cstdio>
#include <exception>
#include <numbers>
#include <vector>

#include <twinmem/mpi.hpp>

#include "common/parallel.hpp"

namespace mpi = twinmem::mpi;

bool solve(int rank) {
  constexpr int cells = 1000, batch_size = 10, max_iterations = 1000;
  constexpr double tolerance = 1e-9, k = 2 * std::numbers::pi / cells;
  const mpi::Domain domain = {.axes = 1, .cells = {cells}, .ghost = {1}, .periodic = {true}};
  const std::vector<mpi::Patch> mine = {mpi::decompose(MPI_COMM_WORLD, domain)};
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine);
  const auto n = static_cast<std::size_t>(mine[0].cells[0]);  // This rank owns elements 1 to n.
  const auto exact = [&](std::size_t i) {
    return std::sin(k * (mine[0].first[0] + static_cast<int>(i) - 1));
  };

  const twinmem::OwnedStream stream;
  twinmem::Array<double> solution(n + 2), source(n + 2), residual(n + 2), squared_norm(1), latest(1);
  double *u = solution.device_data(), *f = source.device_data(), *r = residual.device_data();
  for (std::size_t i = 0; i < n + 2; ++i) source[i] = (2.5 - (2 * std::cos(k))) * exact(i);
  source.to_device(stream);
  twinmem::fill(u, n + 2, 0.0, stream);

  // 1. Bind the halo exchange and the sum to their arrays.
  mpi::BoundExchange halo = plan.bind({mpi::field(u)});
  mpi::BoundExchange sum =
      plan.bind_reduce({mpi::Reduction::dot(mpi::field(r), mpi::field(r))}, squared_norm.device_data());

  // 2. Capture a batch of iterations in a graph.
  twinmem::Graph batch(stream, [&] {
    for (int iteration = 0; iteration < batch_size; ++iteration) {
      halo.enqueue(stream);
      example::parallel_for(n, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
        r[i + 1] = f[i + 1] - (2.5 * u[i + 1]) + u[i] + u[i + 2];
      });
      example::parallel_for(n, stream, [=] TWINMEM_PORTABLE(std::size_t i) { u[i + 1] += r[i + 1] / 2.5; });
    }
    sum.enqueue(stream);
  });

  // 3. Test the residual of each batch while the GPU runs the next batch.
  twinmem::Event downloaded;
  batch.launch(stream);
  for (int done = batch_size; done < max_iterations; done += batch_size) {
    twinmem::copy(latest.data(), squared_norm.device_data(), 1, stream);
    downloaded.record(stream);
    batch.launch(stream);
    downloaded.wait();
    const double norm = std::sqrt(latest[0]);
    if (rank == 0) std::printf("iteration %3d: residual %.3e\n", done, norm);
    if (norm < tolerance || std::isnan(norm)) break;
  }

  solution.to_host(stream);
  stream.wait();
  bool right = true;
  for (std::size_t i = 1; i <= n; ++i) right = right && std::abs(solution[i] - exact(i)) < tolerance;
  return right;
}

int main(int argc, char** argv) try {
  int provided = 0, rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  mpi::select_device(MPI_COMM_WORLD);
  const bool right = solve(rank);
  if (!right) std::printf("rank %d: the solution is wrong\n", rank);
  MPI_Finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
