// The entry points of the driver's calls and their handlers are in two libraries, which share these types.
#pragma once

#include <cstdint>

namespace twinmem::interpose::cuda {

/// Holds the values of `CUresult` that twinmem tests. The interposer declares the few parts of the driver's
/// API that it uses, so that one build works with CUDA 12 and 13, and needs no toolkit.
enum class Result : int {  // NOLINT(performance-enum-size): `CUresult` has this size
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  NotReady = 600
};

/// Holds one argument. The intercepted functions take only integers and pointers, and each of those takes one
/// register or stack slot.
using Word = std::uintptr_t;

// `cuLaunchKernel` has the most arguments. A function ignores the arguments that follow its own.
#define TWINMEM_WORD_PARAMETERS \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define TWINMEM_WORD_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k

/// Any intercepted function can be called through this type.
using DriverFunction = Result(TWINMEM_WORD_PARAMETERS);
/// A handler runs in place of a driver function. It takes that function, and then the function's arguments.
using Handler = Result(DriverFunction* original, TWINMEM_WORD_PARAMETERS);

/// Returns the driver's own function with that exported name, or null.
using FindOriginal = void*(const char* symbol);
/// Returns the handler of an exported name, or null if the call must go to the driver unchanged. The library
/// of handlers exports this function under the name `find_handler_name`.
using FindHandler = Handler*(const char* symbol, FindOriginal* find_original);
inline constexpr const char* find_handler_name = "twinmem_cuda_handler";

}  // namespace twinmem::interpose::cuda
