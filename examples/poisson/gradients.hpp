// Conjugate gradients for the 7-point Laplacian, with zero on the walls. Every number stays on the device,
// and the caller says how ranks talk to each other. Every norm in this example is a squared one.
#pragma once

#include <functional>

#include "common/block.hpp"
#include "common/parallel.hpp"

namespace poisson {

/// Says when the solver stops.
struct Goal {
  /// A norm that is NaN also stops the solver.
  TWINMEM_PORTABLE bool stops(double residual_norm, int iterations) const {
    return !(residual_norm > tolerance) || iterations == most_iterations;
  }

  double tolerance;  ///< This is the norm of the residual that is small enough.
  int most_iterations;
};

/// Holds the numbers that the kernels share. They have the same bits on every rank.
struct Scalars {
  double curvature = 0;
  double norm = 0;
  double last_norm = 0;
  int iterations = 0;
  bool stopped = false;
};

/// Holds the calls by which an iteration talks to the other ranks, in stream order.
struct Communication {
  std::function<void()> exchange_direction;  ///< Fills the ghosts of `direction`, except at the walls.
  std::function<void()> sum_curvature;       ///< Sets `Scalars::curvature` to `direction` · `product`.
  std::function<void()> sum_norm;            ///< Sets `Scalars::norm` to `residual` · `residual`.
};

class Gradients {
 public:
  /// Starts from a solution of zero. `source` has one layer of ghosts, which are zero, and `norm` is its norm
  /// over all ranks.
  Gradients(const example::Block& block, const twinmem::Array<double>& source, double norm, const Goal& goal)
      : block_(block),
        goal_(goal),
        solution_(source.size(), {.label = "solution"}),
        residual_(source.size(), device_only("residual")),
        direction_(source.size(), device_only("direction")),
        product_(source.size(), device_only("product")),
        scalars_(1, device_only("scalars")) {
    twinmem::fill(solution_.device_data(), source.size(), 0.0);
    twinmem::fill(product_.data(), source.size(), 0.0);
    twinmem::copy(residual_.data(), source.data(), source.size());
    twinmem::copy(direction_.data(), source.data(), source.size());
    twinmem::fill(scalars_.data(), 1, {.last_norm = norm});
  }

  twinmem::Array<double>& solution() { return solution_; }
  twinmem::mpi::Field residual() { return twinmem::mpi::field(residual_.data()); }
  twinmem::mpi::Field direction() { return twinmem::mpi::field(direction_.data()); }
  twinmem::mpi::Field product() { return twinmem::mpi::field(product_.data()); }
  /// Returns a device address.
  Scalars* scalars() { return scalars_.data(); }

  /// Queues one iteration. Once the solver has stopped, every kernel returns at once, so the host may queue
  /// more iterations than are needed.
  void iterate(const Communication& communication, twinmem::Stream stream) {
    const std::size_t row = block_.extent(0);
    const std::size_t plane = row * block_.extent(1);
    const std::size_t width = row - 2;
    const std::size_t height = block_.extent(1) - 2;
    const std::size_t cells = width * height * (block_.extent(2) - 2);
    double* const u = solution_.device_data();
    double* const r = residual_.data();
    double* const p = direction_.data();
    double* const q = product_.data();
    Scalars* const s = scalars_.data();
    const Goal goal = goal_;

    communication.exchange_direction();
    example::parallel_for(cells, stream, [=] TWINMEM_PORTABLE(std::size_t n) {
      if (s->stopped) return;
      const std::size_t i =
          ((n / width / height + 1) * plane) + ((n / width % height + 1) * row) + (n % width) + 1;
      q[i] = (6 * p[i]) - p[i - 1] - p[i + 1] - p[i - row] - p[i + row] - p[i - plane] - p[i + plane];
    });
    communication.sum_curvature();
    example::parallel_for(block_.points(), stream, [=] TWINMEM_PORTABLE(std::size_t i) {
      if (s->stopped) return;
      const double step = s->last_norm / s->curvature;
      u[i] += step * p[i];
      r[i] -= step * q[i];
    });
    communication.sum_norm();
    example::parallel_for(block_.points(), stream, [=] TWINMEM_PORTABLE(std::size_t i) {
      if (s->stopped) return;
      p[i] = r[i] + (s->norm / s->last_norm * p[i]);
    });
    example::parallel_for(1, stream, [=] TWINMEM_PORTABLE(std::size_t) {
      if (s->stopped) return;
      s->last_norm = s->norm;
      s->stopped = goal.stops(s->norm, ++s->iterations);
    });
  }

 private:
  static twinmem::AllocOptions device_only(std::string_view label) {
    return {.kind = twinmem::AllocKind::Device, .label = label};
  }

  example::Block block_;
  Goal goal_;
  twinmem::Array<double> solution_;
  twinmem::Array<double> residual_;
  twinmem::Array<double> direction_;
  twinmem::Array<double> product_;
  twinmem::Array<Scalars> scalars_;
};

}  // namespace poisson
