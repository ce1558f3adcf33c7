#pragma once

#include <array>
#include <cstdint>

#include "check/hooked_functions.hpp"

namespace twinmem::detail {

/// Holds the arguments of any hooked function. All of them are integers or pointers, so a hook passes on this
/// many registers and stack slots, whatever its function takes.
using HookArguments = std::array<std::uintptr_t, 13>;

/// Holds the functions of the program's MPI that say what a call's arguments cover. A handle is a pointer or
/// an integer, depending on the MPI.
struct MpiQueries {
  int (*type_size)(std::uintptr_t type, std::int64_t* bytes) = nullptr;
  int (*type_extent)(std::uintptr_t type, std::intptr_t* lower, std::intptr_t* extent) = nullptr;
  int (*type_true_extent)(std::uintptr_t type, std::intptr_t* lower, std::intptr_t* extent) = nullptr;
  int (*comm_rank)(std::uintptr_t comm, int* rank) = nullptr;
  int (*comm_size)(std::uintptr_t comm, int* ranks) = nullptr;
  int (*comm_is_inter)(std::uintptr_t comm, int* flag) = nullptr;
  bool is_open_mpi = false;  ///< Any other MPI counts as one with MPICH's constants.

  std::uintptr_t in_place() const { return is_open_mpi ? 1 : ~std::uintptr_t{0}; }
  int proc_null() const { return is_open_mpi ? -2 : -1; }
};

struct Hook {
  HookedFunction function;
  void* original;
  MpiQueries mpi;
};

/// Calls the hook's original function, and does check mode's work around it.
std::uintptr_t call_hooked(const Hook& hook, const HookArguments& arguments);

}  // namespace twinmem::detail
