// Laplace's equation by linear finite elements on irregular triangles. Ranks own triangles and share the
// nodes between them, so each residual is a sum over sharers. The elements reproduce a linear solution
// exactly.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "common/flags.hpp"
#include "common/parallel.hpp"
#include "common/ranks.hpp"

namespace mesh {
namespace {

namespace mpi = twinmem::mpi;
using mpi::GlobalId;
using mpi::Index;

/// The unit square, as a lattice with its inner nodes displaced.
struct Square {
  GlobalId side;

  bool on_edge(GlobalId node) const {
    return std::ranges::any_of(std::array{node % side, node / side},
                               [&](GlobalId i) { return i == 0 || i == side - 1; });
  }
  std::array<double, 2> position(GlobalId node) const {
    const double shift = on_edge(node) ? 0 : 0.2;
    const auto seed = static_cast<double>(node);
    const GlobalId row = node / side;
    return {
        (static_cast<double>(node % side) + (shift * std::sin(12.9 * seed))) / static_cast<double>(side - 1),
        (static_cast<double>(row) + (shift * std::cos(7.3 * seed))) / static_cast<double>(side - 1)};
  }
  std::array<GlobalId, 3> triangle(GlobalId number) const {
    const GlobalId corner = (number / 2 / (side - 1) * side) + (number / 2 % (side - 1));
    if (number % 2 == 0) return {corner, corner + 1, corner + side + 1};
    return {corner, corner + side + 1, corner + side};
  }
  double exact(GlobalId node) const { return 1 + (2 * position(node)[0]) - (3 * position(node)[1]); }
};

/// What this rank's triangles add to the stiffness matrix, by rows.
struct Matrix {
  std::vector<GlobalId> ids;
  std::vector<Index> starts = {0};
  std::vector<Index> columns;
  std::vector<double> values;
  std::vector<double> diagonal;
};

Matrix assemble(const Square& square, int first, int last) {
  std::map<GlobalId, std::map<GlobalId, double>> rows;
  for (int number = first; number < last; ++number) {
    const std::array<GlobalId, 3> nodes = square.triangle(number);
    std::array<std::array<double, 2>, 3> edges = {};  // each faces its node
    for (std::size_t i = 0; i < 3; ++i) {
      const auto from = square.position(nodes[(i + 1) % 3]);
      const auto to = square.position(nodes[(i + 2) % 3]);
      edges[i] = {to[0] - from[0], to[1] - from[1]};
    }
    const double area = std::abs((edges[0][0] * edges[1][1]) - (edges[0][1] * edges[1][0])) / 2;
    for (std::size_t i = 0; i < 9; ++i) {
      rows[nodes[i / 3]][nodes[i % 3]] +=
          ((edges[i / 3][0] * edges[i % 3][0]) + (edges[i / 3][1] * edges[i % 3][1])) / (4 * area);
    }
  }
  Matrix matrix;
  for (const auto& row : rows) matrix.ids.push_back(row.first);
  for (const auto& [id, row] : rows) {
    for (const auto& [column, value] : row) {
      matrix.columns.push_back(
          static_cast<Index>(std::ranges::lower_bound(matrix.ids, column) - matrix.ids.begin()));
      matrix.values.push_back(value);
    }
    matrix.starts.push_back(static_cast<Index>(matrix.columns.size()));
    matrix.diagonal.push_back(row.at(id));
  }
  return matrix;
}

/// Damped Jacobi steps. Sharers get the same residual bit for bit, so their copies of `u` never drift apart.
void relax(mpi::IndexPlan& plan, Matrix& matrix, std::vector<double>& weights, std::vector<double>& solution,
           int steps) {
  using twinmem::Access;
  using twinmem::Adoption;
  const std::array mirrors = {Adoption(matrix.starts), Adoption(matrix.columns), Adoption(matrix.values),
                              Adoption(weights), Adoption(solution)};
  twinmem::Array<double> residuals(plan.size(), {.kind = twinmem::AllocKind::Device, .label = "residuals"});
  const twinmem::OwnedStream stream;
  {
    const auto starts = twinmem::on_device(matrix.starts, Access::Read, stream);
    const auto columns = twinmem::on_device(matrix.columns, Access::Read, stream);
    const auto values = twinmem::on_device(matrix.values, Access::Read, stream);
    const auto weight = twinmem::on_device(weights, Access::Read, stream);
    const auto unknowns = twinmem::on_device(solution, Access::ReadWrite, stream);
    const Index* const start = starts.data();
    const Index* const column = columns.data();
    const double* const value = values.data();
    const double* const w = weight.data();
    double* const u = unknowns.data();
    double* const r = residuals.data();
    for (int step = 0; step < steps; ++step) {
      example::parallel_for(plan.size(), stream, [=] TWINMEM_PORTABLE(std::size_t i) {
        double sum = 0;
        for (Index k = start[i]; k < start[i + 1]; ++k) sum += value[k] * u[column[k]];
        r[i] = sum;
      });
      plan.exchange({mpi::field(r)}, {.stream = stream, .operation = mpi::Operation::SharedSum});
      example::parallel_for(plan.size(), stream,
                            [=] TWINMEM_PORTABLE(std::size_t i) { u[i] -= w[i] * r[i]; });
    }
  }
  twinmem::on_host(solution, Access::Read);
}

int run(const example::World& world) {
  int side = 12;
  if (const auto status =
          example::parse_flags(world.arguments, "Laplace's equation on an unstructured mesh",
                               {{"--side", "Nodes along each edge", &side, 3, 1000}}, world.rank == 0)) {
    return *status;
  }
  const Square square = {side};
  const int triangles = 2 * (side - 1) * (side - 1);
  Matrix matrix = assemble(square, example::share_start(triangles, world.size, world.rank),
                           example::share_start(triangles, world.size, world.rank + 1));
  mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SharedIds{matrix.ids});
  plan.self_test(matrix.ids);
  plan.exchange({mpi::field(matrix.diagonal.data())}, {.operation = mpi::Operation::SharedSum});

  std::vector<double> weights;
  std::vector<double> u;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const bool fixed = square.on_edge(matrix.ids[i]);
    weights.push_back(fixed ? 0 : 0.9 / matrix.diagonal[i]);
    u.push_back(fixed ? square.exact(matrix.ids[i]) : 0);
  }
  relax(plan, matrix, weights, u, 5 * side * side);

  double error = 0;
  for (std::size_t i = 0; i < u.size(); ++i) {
    error = std::isnan(u[i]) ? INFINITY : std::max(error, std::abs(u[i] - square.exact(matrix.ids[i])));
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  const bool right = error < 1e-7;
  if (world.rank == 0)
    std::printf("%d triangles, largest error %.3g: %s\n", triangles, error, right ? "PASSED" : "FAILED");
  return right ? 0 : 1;
}

}  // namespace
}  // namespace mesh

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, mesh::run); }
