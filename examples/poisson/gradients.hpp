// Conjugate gradients for the 7-point Laplacian, with zero on the walls. Every number stays on the device,
// and the caller says how ranks talk to each other.
#pragma once

#include <functional>
#include <utility>

#include "poisson/sum.hpp"

namespace poisson {

struct Communication {
  std::function<void()> exchange_direction;
  std::function<void()> sum_curvature;
  std::function<void()> sum_norm;
};

/// The arrays have one layer of ghosts. The caller fills those of `direction`, except at the walls.
class Gradients {
 public:
  /// Starts from a solution of zero. `norm` is the square of the source's norm, over all ranks.
  Gradients(const twinmem::Box& owned, const twinmem::Array<double>& source, double norm)
      : owned_(owned),
        solution_(source.size(), {.label = "solution"}),
        residual_(source.size(), on_device("residual")),
        direction_(source.size(), on_device("direction")),
        product_(source.size(), on_device("product")),
        scalars_(Scalars, on_device("scalars")) {
    twinmem::fill(solution_.device_data(), source.size(), 0.0);
    twinmem::fill(product_.data(), source.size(), 0.0);
    twinmem::copy(residual_.data(), source.data(), source.size());
    twinmem::copy(direction_.data(), source.data(), source.size());
    twinmem::fill(scalars_.data(), Scalars, norm);
  }

  twinmem::Array<double>& solution() { return solution_; }
  double* direction() { return direction_.data(); }
  double* curvature() { return scalars_.data() + Curvature; }
  double* norm() { return scalars_.data() + Norm; }

  /// Queues one iteration, which leaves the square of the residual's norm at `record`, on the device.
  void iterate(const Communication& ranks, double* record, twinmem::Stream stream) {
    const std::size_t row = owned_.extents[0];
    const std::size_t plane = row * owned_.extents[1];
    const std::size_t width = owned_.count[0];
    const std::size_t height = owned_.count[1];
    const std::size_t cells = width * height * owned_.count[2];
    const std::size_t points = solution_.size();
    double* const u = solution_.device_data();
    double* const r = residual_.data();
    double* const p = direction_.data();
    double* const q = product_.data();
    double* const scalars = scalars_.data();

    ranks.exchange_direction();
    parallel_sum(cells, stream, curvature(), [=] TWINMEM_PORTABLE(std::size_t n) {
      const std::size_t i =
          ((n / width / height + 1) * plane) + ((n / width % height + 1) * row) + (n % width) + 1;
      q[i] = (6 * p[i]) - p[i - 1] - p[i + 1] - p[i - row] - p[i + row] - p[i - plane] - p[i + plane];
      return p[i] * q[i];
    });
    ranks.sum_curvature();
    parallel_sum(points, stream, norm(), [=] TWINMEM_PORTABLE(std::size_t i) {
      const double step = ratio(scalars[LastNorm], scalars[Curvature]);
      u[i] += step * p[i];
      r[i] -= step * q[i];
      return r[i] * r[i];
    });
    ranks.sum_norm();
    example::parallel_for(points, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
      p[i] = r[i] + (ratio(scalars[Norm], scalars[LastNorm]) * p[i]);
    });
    example::parallel_for(1, stream,
                          [=] TWINMEM_PORTABLE(std::size_t) { *record = scalars[LastNorm] = scalars[Norm]; });
  }

 private:
  enum Scalar : std::uint8_t { Curvature, Norm, LastNorm, Scalars };

  static twinmem::AllocOptions on_device(std::string_view label) {
    return {.kind = twinmem::AllocKind::Device, .label = label};
  }

  /// Iterations that were queued ahead may find no residual left.
  TWINMEM_PORTABLE static double ratio(double above, double below) { return below == 0 ? 0 : above / below; }

  twinmem::Box owned_;
  twinmem::Array<double> solution_;
  twinmem::Array<double> residual_;
  twinmem::Array<double> direction_;
  twinmem::Array<double> product_;
  twinmem::Array<double> scalars_;
};

}  // namespace poisson
