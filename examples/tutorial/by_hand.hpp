// Stage 1 uses CUDA's own calls, so it needs nvcc and a GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "problem.hpp"

namespace tutorial {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline Outcome by_hand(const Problem& p) {
  const std::size_t bytes = p.start.size() * sizeof(double), row_bytes = p.row() * sizeof(double);
  cudaStream_t stream = nullptr;
  double *host = nullptr, *u = nullptr, *next = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMallocHost(&host, bytes));
  check(cudaMalloc(&u, bytes));
  check(cudaMalloc(&next, bytes));
  std::copy(p.start.begin(), p.start.end(), host);
  check(cudaMemcpyAsync(u, host, bytes, cudaMemcpyHostToDevice, stream));
  check(cudaStreamSynchronize(stream));

  const double seconds = seconds_for(p, [&] {
    for (int step = 0; step < p.steps; ++step) {
      for (const std::size_t edge : {p.row(), p.owned()})
        check(cudaMemcpyAsync(host + edge, u + edge, row_bytes, cudaMemcpyDeviceToHost, stream));
      check(cudaStreamSynchronize(stream));
      swap_rows(p, host);
      for (const std::size_t ghosts : {std::size_t{0}, p.row() + p.owned()})
        check(cudaMemcpyAsync(u + ghosts, host + ghosts, row_bytes, cudaMemcpyHostToDevice, stream));
      diffuse(p, u, next, stream);
      std::swap(u, next);
    }
    check(cudaStreamSynchronize(stream));
  });

  Outcome outcome = {p.start, seconds};
  check(cudaMemcpy(outcome.values.data(), u, bytes, cudaMemcpyDeviceToHost));
  check(cudaFree(next));
  check(cudaFree(u));
  check(cudaFreeHost(host));
  check(cudaStreamDestroy(stream));
  return outcome;
}

}  // namespace tutorial
