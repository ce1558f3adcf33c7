// Programs that are written for Cray MPICH read MPICH_GPU_SUPPORT_ENABLED to learn whether MPI is GPU-aware.
// This library sets it to 1 as it is loaded, unless the user has set it. Cray MPICH itself must not see that
// value, because it would abort for lack of its GPU library.
#pragma once

namespace twinmem::interpose {

// Both do nothing if the user has set the variable.
void hide_gpu_support_variable() noexcept;
void show_gpu_support_variable() noexcept;

}  // namespace twinmem::interpose
