// The part of UCX's interface that tells which memory it can send. It is declared here and looked up at run
// time, so twinmem builds and runs where there is no UCX.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace twinmem::mpi::detail::ucx {

/// The start of `ucp_params_t`. UCX reads only the fields that the mask names, but may copy the whole.
struct Parameters {
  static constexpr std::uint64_t features_field = 1;
  static constexpr std::uint64_t tag_matching = 1;

  std::uint64_t field_mask = features_field;
  std::uint64_t features = tag_matching;
  std::array<std::uint64_t, 30> rest = {};
};

/// The start of `ucp_context_attr_t`.
struct Attributes {
  static constexpr std::uint64_t memory_types_field = 4;
  static constexpr std::uint64_t cuda_memory = 2;

  std::uint64_t field_mask = memory_types_field;
  std::size_t request_size = 0;
  int thread_mode = 0;
  std::uint64_t memory_types = 0;
  std::array<std::uint64_t, 28> rest = {};
};

/// Whether this process has loaded UCX.
bool is_loaded();
/// Whether the UCX that is loaded sends CUDA memory, given the settings that have that prefix or none. It is
/// false if UCX cannot start, or is too old to tell.
bool takes_cuda_memory(const char* settings_prefix);

}  // namespace twinmem::mpi::detail::ucx
