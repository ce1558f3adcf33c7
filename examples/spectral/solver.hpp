// Solves -∇²u = f in the periodic unit cube, with one-dimensional FFTs along x, y and z in turn.
#pragma once

#include <array>
#include <cstddef>
#include <numbers>

#include <twinmem/mpi.hpp>

#include "common/parallel.hpp"
#include "spectral/fft.hpp"

namespace spectral {

namespace mpi = twinmem::mpi;

inline Fft plan_fft(const Lines& lines, twinmem::Stream stream) {
  if (lines.count == 0) return [](Direction) {};  // A rank with no cells takes part only in the transposes.
#ifdef __CUDACC__
  if (twinmem::MemoryManager::instance().backend() == "cuda") return plan_with_cufft(lines, stream);
#endif
  return plan_with_fftw(lines, stream);
}

/// Holds this rank's whole lines along one axis. That axis comes first in `order`, so each line is
/// contiguous.
struct Pencil {
  Pencil(const mpi::Domain& domain, std::array<int, 3> ranks, std::array<int, 3> axes, twinmem::Stream stream)
      : patch(mpi::decompose(MPI_COMM_WORLD, domain, ranks)), order(axes) {
    const auto cells = [&](std::size_t place) { return patch.cells[static_cast<std::size_t>(order[place])]; };
    const int lines = cells(1) * cells(2);
    values = twinmem::Array<Complex>(static_cast<std::size_t>(cells(0)) * static_cast<std::size_t>(lines),
                                     {.kind = twinmem::AllocKind::Device, .label = "pencil"});
    fft = plan_fft({values.data(), cells(0), lines}, stream);
  }

  mpi::Layout layout() const { return {.patches = {patch}}; }
  mpi::Field field() { return mpi::field(values.data()).order(order); }

  mpi::Patch patch;
  std::array<int, 3> order;
  twinmem::Array<Complex> values;
  Fft fft;
};

/// Returns the wavenumber of entry `index` in an FFT of `length` values.
TWINMEM_PORTABLE inline double wavenumber(int index, int length) {
  return 2 * std::numbers::pi * (2 * index <= length ? index : index - length);
}

class Solver {
 public:
  /// Arranges the ranks as `rows` by `columns`. Each transpose then stays within a row or within a column.
  Solver(const mpi::Domain& domain, int rows, int columns, twinmem::Stream stream)
      : domain_(domain),
        stream_(stream),
        x_(domain, {1, rows, columns}, {0, 1, 2}, stream),
        y_(domain, {rows, 1, columns}, {1, 0, 2}, stream),
        z_(domain, {rows, columns, 1}, {2, 0, 1}, stream),
        x_to_y_(MPI_COMM_WORLD, domain, x_.layout(), y_.layout()),
        y_to_z_(MPI_COMM_WORLD, domain, y_.layout(), z_.layout()),
        z_to_y_(MPI_COMM_WORLD, domain, z_.layout(), y_.layout()),
        y_to_x_(MPI_COMM_WORLD, domain, y_.layout(), x_.layout()) {}

  /// Returns the pencil along x, which holds f before `solve` and u after it.
  Pencil& data() { return x_; }

  /// Puts the solve on the stream. Each transpose blocks the host for the other ranks. The mean of f is
  /// ignored, and the mean of u is zero.
  void solve() {
    x_.fft(Direction::Forward);
    x_to_y_.copy({{x_.field(), y_.field()}}, stream_);
    y_.fft(Direction::Forward);
    y_to_z_.copy({{y_.field(), z_.field()}}, stream_);
    z_.fft(Direction::Forward);
    divide_by_squared_wavenumbers();
    z_.fft(Direction::Backward);
    z_to_y_.copy({{z_.field(), y_.field()}}, stream_);
    y_.fft(Direction::Backward);
    y_to_x_.copy({{y_.field(), x_.field()}}, stream_);
    x_.fft(Direction::Backward);
  }

  /// Also divides by the number of cells, which the FFTs multiply by. nvcc needs this function to be public.
  void divide_by_squared_wavenumbers() {
    const int nx = domain_.cells[0];
    const int ny = domain_.cells[1];
    const int nz = domain_.cells[2];
    const int first_x = z_.patch.first[0];
    const int first_y = z_.patch.first[1];
    const int width = z_.patch.cells[0];
    auto* const parts = reinterpret_cast<double*>(z_.values.data());
    example::parallel_for(z_.values.size(), stream_, [=] TWINMEM_PORTABLE(std::size_t i) {
      const auto n = static_cast<int>(i);
      const double kz = wavenumber(n % nz, nz);
      const double kx = wavenumber(first_x + (n / nz % width), nx);
      const double ky = wavenumber(first_y + (n / nz / width), ny);
      const double squared = (kx * kx) + (ky * ky) + (kz * kz);
      const double factor = squared == 0 ? 0 : 1 / (squared * nx * ny * nz);
      parts[2 * i] *= factor;
      parts[(2 * i) + 1] *= factor;
    });
  }

 private:
  mpi::Domain domain_;
  twinmem::Stream stream_;
  Pencil x_, y_, z_;
  mpi::Redistribution x_to_y_, y_to_z_, z_to_y_, y_to_x_;
};

}  // namespace spectral
