#include <fftw3.h>

#include <memory>
#include <stdexcept>
#include <type_traits>

#include "spectral/fft.hpp"

namespace spectral {
namespace {

using FftwPlan = std::shared_ptr<std::remove_pointer_t<fftw_plan>>;

/// With `FFTW_ESTIMATE`, planning does not touch the values, which only work on a stream may do.
FftwPlan plan_direction(const Lines& lines, int sign) {
  auto* const values = reinterpret_cast<fftw_complex*>(lines.values);
  fftw_plan plan = fftw_plan_many_dft(1, &lines.length, lines.count, values, nullptr, 1, lines.length, values,
                                      nullptr, 1, lines.length, sign, FFTW_ESTIMATE);
  if (plan == nullptr) throw std::runtime_error("fftw_plan_many_dft failed");
  return {plan, fftw_destroy_plan};
}

}  // namespace

Fft plan_with_fftw(const Lines& lines, twinmem::Stream stream) {
  const FftwPlan forward = plan_direction(lines, FFTW_FORWARD);
  const FftwPlan backward = plan_direction(lines, FFTW_BACKWARD);
  return [=](Direction direction) {
    stream.enqueue(
        [plan = direction == Direction::Forward ? forward : backward] { fftw_execute(plan.get()); });
  };
}

}  // namespace spectral
