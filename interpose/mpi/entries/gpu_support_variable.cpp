#include "mpi/entries/gpu_support_variable.hpp"

#include <cstdlib>

#include "comm/gpu_support.hpp"

namespace twinmem::interpose {
namespace {

using mpi::detail::cray_support_is_ours_variable;
using mpi::detail::cray_support_variable;

// The variable is replaced and never removed, which is safe while MPI's threads read the environment.
void set_if_ours(const char* value) {
  if (std::getenv(cray_support_is_ours_variable) != nullptr) setenv(cray_support_variable, value, 1);
}

[[gnu::constructor]] void claim_gpu_support_variable() {
  if (std::getenv(cray_support_variable) == nullptr) setenv(cray_support_is_ours_variable, "1", 1);
  show_gpu_support_variable();
}

}  // namespace

void hide_gpu_support_variable() noexcept { set_if_ours("0"); }

void show_gpu_support_variable() noexcept { set_if_ours("1"); }

}  // namespace twinmem::interpose
