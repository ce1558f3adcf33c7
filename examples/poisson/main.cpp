// Solves Poisson's equation in a cube twice: stopping for the host at each halo and sum, and then from a
// graph.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "common/block.hpp"
#include "common/flags.hpp"
#include "poisson/gradients.hpp"

namespace poisson {
namespace {

namespace mpi = twinmem::mpi;
using example::Block;
using example::Point;

constexpr double reduction = 1e-10;  // of the residual's norm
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
  Problem(const example::World& world, int nodes)
      : size(nodes),
        block(world, size, /*is_periodic=*/false),
        plan(block.comm, {.cells = block.cells, .ghost = {1, 1, 1}, .corners = false}),
        source(block.points, {.label = "source"}) {
    std::ranges::fill(source, 0.0);
    block.for_each_cell([&](std::size_t i, const Point& node) {
      const double x = parabola(node[0], size);
      const double y = parabola(node[1], size);
      const double z = parabola(node[2], size);
      source[i] = 8 * ((x * y) + (y * z) + (z * x)) / (size + 1) / (size + 1);
      norm += source[i] * source[i];
    });
    MPI_Allreduce(MPI_IN_PLACE, &norm, 1, MPI_DOUBLE, MPI_SUM, block.comm);
  }

  bool is_solved(double residual_norm) const { return residual_norm <= reduction * reduction * norm; }
  int most_iterations() const { return 20 * size; }

  int size;
  Block block;
  mpi::HaloPlan plan;
  twinmem::Array<double> source;
  double norm = 0;  // squared, like the residual's
};

struct Outcome {
  int iterations = 0;
  double seconds = 0;
};

Outcome solve_plainly(Problem& problem, Gradients& solver, twinmem::Stream stream) {
  twinmem::Array<double> record(1, {.kind = twinmem::AllocKind::Device});
  double last_sum = 0;
  const auto sum_on_host = [&](double* value) {
    twinmem::copy(&last_sum, value, 1, stream);
    stream.wait();
    MPI_Allreduce(MPI_IN_PLACE, &last_sum, 1, MPI_DOUBLE, MPI_SUM, problem.block.comm);
    twinmem::fill(value, 1, last_sum, stream);
  };
  const Communication ranks = {
      [&] { problem.plan.exchange({mpi::field(solver.direction())}, {.stream = stream}); },
      [&] { sum_on_host(solver.curvature()); }, [&] { sum_on_host(solver.norm()); }};
  const double start = MPI_Wtime();
  int iterations = 0;
  while (iterations < problem.most_iterations()) {
    solver.iterate(ranks, record.data(), stream);
    ++iterations;
    if (problem.is_solved(last_sum)) break;
  }
  stream.wait();
  return {iterations, MPI_Wtime() - start};
}

Outcome solve_from_graph(Problem& problem, Gradients& solver, twinmem::Stream stream, std::size_t batch) {
  mpi::BoundExchange halo = problem.plan.bind({mpi::field(solver.direction())});
  mpi::BoundExchange curvature =
      mpi::bind_allreduce(problem.block.comm, solver.curvature(), 1, mpi::Reduce::Sum);
  mpi::BoundExchange norm = mpi::bind_allreduce(problem.block.comm, solver.norm(), 1, mpi::Reduce::Sum);
  const Communication ranks = {[&] { halo.enqueue(stream); }, [&] { curvature.enqueue(stream); },
                               [&] { norm.enqueue(stream); }};
  twinmem::Array<double> records(batch, {.kind = twinmem::AllocKind::Device});
  twinmem::Array<double> norms(batch, {.label = "norms"});
  twinmem::Graph iterations(stream, [&] {
    for (std::size_t i = 0; i < batch; ++i) solver.iterate(ranks, records.data() + i, stream);
  });
  twinmem::Event downloaded;

  // The device works on one batch while the host reads the one before. Every rank reads the same bits, so all
  // stop together.
  const double start = MPI_Wtime();
  int done = 0;
  iterations.launch(stream);
  for (bool solved = false; !solved && done < problem.most_iterations();) {
    twinmem::copy(norms.data(), records.data(), batch, stream);
    downloaded.record(stream);
    iterations.launch(stream);
    downloaded.wait();
    for (std::size_t i = 0; i < batch && !solved; ++i, ++done) solved = problem.is_solved(norms[i]);
  }
  stream.wait();
  return {done, MPI_Wtime() - start};
}

double largest_error(const Problem& problem, twinmem::Array<double>& u) {
  u.to_host();
  double largest = 0;
  problem.block.for_each_cell([&](std::size_t i, const Point& node) {
    const double error = std::abs(u[i] - exact(node, problem.size));
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  });
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, problem.block.comm);
  return largest;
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

  Problem problem(world, size);
  const twinmem::OwnedStream stream;
  Gradients first(problem.plan.interior(0), problem.source, problem.norm);
  Gradients second(problem.plan.interior(0), problem.source, problem.norm);
  const Outcome plain = solve_plainly(problem, first, stream);
  const Outcome graph = solve_from_graph(problem, second, stream, static_cast<std::size_t>(batch));
  const double error =
      std::max(largest_error(problem, first.solution()), largest_error(problem, second.solution()));
  // MPI may add the ranks' parts in another order.
  const bool passed = error <= allowed_error && std::abs(plain.iterations - graph.iterations) <= 1;
  if (vocal) {
    std::printf(
        "poisson: %d^3 nodes on %d ranks, backend %s\n"
        "  plain:        %d iterations in %.1f ms\n  from a graph: %d iterations in %.1f ms\n"
        "Largest error against the known solution %.3g, allowed %.3g: %s\n",
        size, world.size, std::string(twinmem::MemoryManager::instance().backend()).c_str(), plain.iterations,
        1e3 * plain.seconds, graph.iterations, 1e3 * graph.seconds, error, allowed_error,
        passed ? "PASSED" : "FAILED");
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace poisson

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, poisson::run); }
