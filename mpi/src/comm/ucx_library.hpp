// Asks UCX whether it can send CUDA memory. The UCX types are declared here and its functions are looked up
// at run time, so twinmem builds and runs without UCX.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace twinmem::mpi::detail::ucx {

/// Mirrors the start of `ucp_params_t`. UCX reads only the fields that the mask names, but may copy the whole
/// structure.
struct Parameters {
  static constexpr std::uint64_t features_field = 1;
  static constexpr std::uint64_t tag_matching = 1;

  std::uint64_t field_mask = features_field;
  std::uint64_t features = tag_matching;
  std::array<std::uint64_t, 30> rest = {};
};

/// Mirrors the start of `ucp_context_attr_t`.
struct Attributes {
  static constexpr std::uint64_t memory_types_field = 4;
  static constexpr std::uint64_t cuda_memory = 2;

  std::uint64_t field_mask = memory_types_field;
  std::size_t request_size = 0;
  int thread_mode = 0;
  std::uint64_t memory_types = 0;
  std::array<std::uint64_t, 28> rest = {};
};

/// Returns true if this process has loaded UCX.
bool is_loaded();
/// Returns true if the loaded UCX can send CUDA memory. `settings_prefix` is the prefix of the environment
/// variables for `ucp_config_read`, or null. Returns false if UCX cannot start, or is too old to report its
/// memory types.
bool takes_cuda_memory(const char* settings_prefix);

}  // namespace twinmem::mpi::detail::ucx
