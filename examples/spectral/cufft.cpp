#include <cufft.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "spectral/fft.hpp"

namespace spectral {
namespace {

void check(cufftResult status, const std::string& call) {
  if (status != CUFFT_SUCCESS)
    throw std::runtime_error(call + " failed with status " + std::to_string(status));
}

struct CufftPlan {
  explicit CufftPlan(const Lines& lines) {
    check(cufftPlan1d(&handle, lines.length, CUFFT_Z2Z, lines.count), "cufftPlan1d");
  }
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;
  ~CufftPlan() { cufftDestroy(handle); }

  cufftHandle handle = 0;
};

}  // namespace

Fft plan_with_cufft(const Lines& lines, twinmem::Stream stream) {
  const auto plan = std::make_shared<CufftPlan>(lines);
  check(cufftSetStream(plan->handle, stream.native()), "cufftSetStream");
  auto* const values = reinterpret_cast<cufftDoubleComplex*>(lines.values);
  return [plan, values](Direction direction) {
    const int sign = direction == Direction::Forward ? CUFFT_FORWARD : CUFFT_INVERSE;
    check(cufftExecZ2Z(plan->handle, values, values, sign), "cufftExecZ2Z");
  };
}

}  // namespace spectral
