// Solves Poisson's equation in a cube twice: stopping for the host at each halo and sum, and then from a
// graph. Both forms give the same bits, on any number of ranks.
#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdint>
#include <string>

#include "common/block.hpp"
#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "poisson/gradients.hpp"

namespace poisson {
namespace {

namespace mpi = twinmem::mpi;
using example::Point;
using mpi::Reduction;

constexpr double relative_residual = 1e-10;
constexpr double allowed_error = 1e-9;

/// Zero on the walls, which lie one node beyond the first and the last.
double parabola(int node, int size) {
  const double x = (node + 1.0) / (size + 1);
  return 4 * x * (1 - x);
}

/// Second differences are exact for it, so the solver should find it to the last digits.
double exact(const Point& node, int size) {
  return parabola(node[0], size) * parabola(node[1], size) * parabola(node[2], size);
}

struct Problem {
  explicit Problem(const mpi::Domain& cube)
      : size(cube.cells[0]),
        block{cube, mpi::decompose(MPI_COMM_WORLD, cube)},
        plan(MPI_COMM_WORLD, cube, {&block.patch, 1}),
        source(block.points(), {.label = "source"}) {
    std::ranges::fill(source, 0.0);
    block.for_each_cell([&](std::size_t i, const Point& node) {
      const double x = parabola(node[0], size);
      const double y = parabola(node[1], size);
      const double z = parabola(node[2], size);
      source[i] = 8 * ((x * y) + (y * z) + (z * x)) / (size + 1) / (size + 1);
    });
    norm = plan.reduce({Reduction::dot(mpi::field(source.data()), mpi::field(source.data()))})[0];
  }

  Goal goal() const { return {relative_residual * relative_residual * norm, 20 * size}; }

  int size;
  example::Block block;
  mpi::PatchPlan plan;
  twinmem::Array<double> source;
  double norm = 0;
};

struct Outcome {
  int iterations;
  double seconds;
  std::uint64_t checksum;
  double error;
};

Outcome check(Problem& problem, twinmem::Array<double>& u, int iterations, double seconds) {
  u.to_host();
  const auto error_of = [&](std::size_t i, const Point& node) {
    return std::abs(u[i] - exact(node, problem.size));
  };
  return {iterations, seconds, example::checksum(problem.block, u),
          example::largest_error(problem.plan, problem.block, error_of)};
}

Outcome solve_plainly(Problem& problem, twinmem::Stream stream) {
  Gradients solver(problem.block, problem.source, problem.norm, problem.goal());
  const auto dot = [&](const mpi::Field& first, const mpi::Field& second, double* on_device) {
    const double sum = problem.plan.reduce({Reduction::dot(first, second)}, stream)[0];
    twinmem::fill(on_device, 1, sum, stream);
    return sum;
  };
  double norm = problem.norm;
  const Communication communication = {
      [&] { problem.plan.exchange({solver.direction()}, {.stream = stream}); },
      [&] { dot(solver.direction(), solver.product(), &solver.scalars()->curvature); },
      [&] { norm = dot(solver.residual(), solver.residual(), &solver.scalars()->norm); }};

  const double start = MPI_Wtime();
  int iterations = 0;
  for (; !problem.goal().stops(norm, iterations); ++iterations) solver.iterate(communication, stream);
  stream.wait();
  return check(problem, solver.solution(), iterations, MPI_Wtime() - start);
}

Outcome solve_from_graph(Problem& problem, twinmem::Stream stream, int batch) {
  Gradients solver(problem.block, problem.source, problem.norm, problem.goal());
  mpi::BoundExchange halo = problem.plan.bind({solver.direction()});
  mpi::BoundExchange curvature = problem.plan.bind_reduce(
      {Reduction::dot(solver.direction(), solver.product())}, &solver.scalars()->curvature);
  mpi::BoundExchange norm = problem.plan.bind_reduce({Reduction::dot(solver.residual(), solver.residual())},
                                                     &solver.scalars()->norm);
  const Communication communication = {[&] { halo.enqueue(stream); }, [&] { curvature.enqueue(stream); },
                                       [&] { norm.enqueue(stream); }};
  twinmem::Graph iterations(stream, [&] {
    for (int i = 0; i < batch; ++i) solver.iterate(communication, stream);
  });
  twinmem::Array<Scalars> seen(1, {.label = "scalars on the host"});
  twinmem::Event downloaded;

  // The device works on one batch while the host reads the scalars of the one before. Every rank reads the
  // same bits, so all ranks launch the same number of batches.
  const double start = MPI_Wtime();
  iterations.launch(stream);
  do {
    twinmem::copy(seen.data(), solver.scalars(), 1, stream);
    downloaded.record(stream);
    iterations.launch(stream);
    downloaded.wait();
  } while (!seen[0].stopped);
  stream.wait();
  return check(problem, solver.solution(), seen[0].iterations, MPI_Wtime() - start);
}

int run(const example::World& world) {
  int size = 48;
  int batch = 10;
  const bool vocal = world.rank == 0;
  if (const auto status =
          example::parse_flags(world.arguments, "Conjugate gradients from a graph",
                               {{"--size", "Nodes along each edge", &size, 8, 1024},
                                {"--batch", "Iterations between two looks at the residual", &batch, 1, 1000}},
                               vocal)) {
    return *status;
  }

  Problem problem({.cells = {size, size, size}, .ghost = {1, 1, 1}, .corners = false});
  const twinmem::OwnedStream stream;
  const Outcome plain = solve_plainly(problem, stream);
  const Outcome graph = solve_from_graph(problem, stream, batch);
  const bool same = plain.checksum == graph.checksum && plain.iterations == graph.iterations;
  const bool passed = same && graph.error <= allowed_error;
  if (vocal) {
    std::printf("poisson: %d^3 nodes on %d ranks, backend %s\n", size, world.size,
                std::string(twinmem::MemoryManager::instance().backend()).c_str());
    std::printf("  plain:        %d iterations in %.1f ms\n", plain.iterations, 1e3 * plain.seconds);
    std::printf("  from a graph: %d iterations in %.1f ms, with %s bits\n", graph.iterations,
                1e3 * graph.seconds, same ? "the same" : "other");
    std::printf("Checksum %016" PRIx64 " after %d iterations\n", graph.checksum, graph.iterations);
    std::printf("Largest error against the known solution %.3g, allowed %.3g: %s\n", graph.error,
                allowed_error, passed ? "PASSED" : "FAILED");
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace poisson

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, poisson::run); }
