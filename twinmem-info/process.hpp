// What one process can learn without MPI.
#pragma once

#include <chrono>
#include <exception>
#include <string>

#include "findings.hpp"

namespace twinmem::info {

/// Does `work` unless there is an `error` already, and keeps there what it throws.
template <class Work>
void attempt(std::string& error, const Work& work) {
  try {
    if (error.empty()) work();
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
}

/// The mean time of `work`, which has run once before, and of the `wait` that follows all runs.
template <class Work, class Wait>
double seconds_each(int runs, const Work& work, const Wait& wait) {
  work();
  wait();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) work();
  wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

Build describe_build();

/// Starts twinmem, and keeps its warnings about the settings. A failure is the result's `error`.
Process start_process();

/// Adds the backend, the current device and the settings, unless it has an error.
void describe(Process& process);

/// Adds the speed of the link, and checks the bytes that have crossed it. `cpu` has no link.
void measure_link(Process& process);

}  // namespace twinmem::info
