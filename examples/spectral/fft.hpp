// Declares batches of one-dimensional FFTs on device memory, by cuFFT and by FFTW.
#pragma once

#include <complex>
#include <cstdint>
#include <functional>

#include <twinmem/stream.hpp>

namespace spectral {

using Complex = std::complex<double>;

/// Describes `count` lines of `length` values each, which lie one after another on the device.
struct Lines {
  Complex* values;
  int length;
  int count;
};

enum class Direction : std::uint8_t { Forward, Backward };

/// Transforms every line in place, in stream order. The two directions together multiply by the length.
using Fft = std::function<void(Direction)>;

/// Plans the transforms of `lines` on `stream`, for the cuda backend.
Fft plan_with_cufft(const Lines& lines, twinmem::Stream stream);
/// Plans the transforms of `lines` on `stream`, for the backends whose device work runs on the host.
Fft plan_with_fftw(const Lines& lines, twinmem::Stream stream);

}  // namespace spectral
