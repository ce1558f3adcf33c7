// UCX's query of memory types, against UCX's own header. `TEST_UCX_HAS_CUDA` says how it was built.
#include <cstdlib>

#pragma GCC visibility push(default)
#include <ucp/api/ucp.h>
#pragma GCC visibility pop

#include "comm/ucx_library.hpp"

namespace {

using twinmem::mpi::detail::ucx::Attributes;
using twinmem::mpi::detail::ucx::Parameters;

static_assert(sizeof(Parameters) >= sizeof(ucp_params_t) && sizeof(Attributes) >= sizeof(ucp_context_attr_t));
static_assert(sizeof(ucs_status_t) == 1);

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
ucs_status_t ucp_config_read(const char* /*prefix*/, const char* /*file*/, ucp_config_t** config) {
  *config = nullptr;
  return UCS_OK;
}

void ucp_config_release(ucp_config_t* /*config*/) {}

ucs_status_t ucp_init_version(unsigned major, unsigned /*minor*/, const ucp_params_t* parameters,
                              const ucp_config_t* /*config*/, ucp_context_h* context) {
  *context = nullptr;
  const bool valid = major == UCP_API_MAJOR && parameters->field_mask == UCP_PARAM_FIELD_FEATURES &&
                     parameters->features == UCP_FEATURE_TAG;
  return valid ? UCS_OK : UCS_ERR_INVALID_PARAM;
}

ucs_status_t ucp_context_query(ucp_context_h /*context*/, ucp_context_attr_t* attributes) {
  if ((attributes->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) == 0) return UCS_OK;
  attributes->memory_types = 1U << UCS_MEMORY_TYPE_HOST;
  if (std::getenv("TEST_UCX_HAS_CUDA") != nullptr) attributes->memory_types |= 1U << UCS_MEMORY_TYPE_CUDA;
  return UCS_OK;
}

void ucp_cleanup(ucp_context_h /*context*/) {}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
