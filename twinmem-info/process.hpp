// Declares the probes that one process can run without MPI.
#pragma once

#include <chrono>
#include <exception>
#include <string>

#include "findings.hpp"

namespace twinmem::info {

/// Calls `work` unless `error` is already set. If `work` throws, stores the exception's text in `error`.
template <class Work>
void run_and_keep_error(std::string& error, const Work& work) {
  try {
    if (error.empty()) work();
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
}

/// Returns the mean time of `runs` calls of `work`, including the one call of `wait` that follows them. One
/// untimed call comes first, as a warm-up.
template <class Work, class Wait>
double mean_seconds(int runs, const Work& work, const Wait& wait) {
  work();
  wait();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) work();
  wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

Build describe_build();

/// Starts twinmem, and returns the host name and any warnings about the settings. A failure is stored in the
/// result's `error`.
Process start_process();

/// Adds the backend, the current device and the settings to `process`, unless it has an error.
void describe(Process& process);

/// Times copies to and from the device, checks the copied bytes, and adds the speeds to `process`. It does
/// nothing on the `cpu` backend.
void measure_copy_speeds(Process& process);

}  // namespace twinmem::info
