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
  int (*comm_is_inter)(std::uintptr_t comm, int* flag) = nullptr;
};

struct Hook {
  HookedFunction function;
  void* original;
  MpiQueries mpi;
};

/// Calls the hook's original function, and does check mode's work around it.
std::uintptr_t call_hooked(const Hook& hook, const HookArguments& arguments);

}  // namespace twinmem::detail
