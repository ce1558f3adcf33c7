// This file makes the MPI_ and PMPI_ entry points from the table of calls. Open MPI's Fortran bindings and
// profiling tools call the PMPI_ names.
//
// Each entry point calls the next function of its own name, so a profiler that is loaded after twinmem still
// sees every call. That profiler's PMPI_ call then has only buffers that MPI can take, and passes through.
#include <mpi.h>

#include <atomic>

#include "mpi/call.hpp"
#include "mpi/entries/gpu_support_variable.hpp"
#include "mpi/entries/loaded_mpi.hpp"

namespace twinmem::interpose {
namespace {

struct EntryPoint {
  const FunctionInfo* call;
  const char* symbol;
  std::atomic<MpiFunction> original = nullptr;
};

/// Answers a question about GPU support. An MPI that lacks the query function counts as having no support.
int answer(const FunctionInfo& call, MpiFunction original, const Words& words, bool is_served) {
  if (call.operation() == Operation::QueryCuda)
    return is_served ? 1 : original != nullptr ? invoke(original, words) : 0;
  constexpr int cuda = 0;  // This is the value of MPIX_GPU_SUPPORT_CUDA.
  const bool supported = is_served && static_cast<int>(words[call.position_of(Parameter::GpuKind)]) == cuda;
  if (!supported && original != nullptr) return invoke(original, words);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *reinterpret_cast<int*>(words[call.position_of(Parameter::Flag)]) = supported ? 1 : 0;
  return MPI_SUCCESS;
}

/// Serves an entry point's first call, and every call that starts MPI or asks about GPU support.
[[gnu::noinline]] int enter_slowly(EntryPoint& entry, Words& words) {
  CallHandler* const handler = load_handler();
  const auto original = reinterpret_cast<MpiFunction>(find_original(entry.symbol));
  const Operation operation = entry.call->operation();
  if (operation == Operation::QueryCuda || operation == Operation::QueryGpu)
    return answer(*entry.call, original, words, handler != nullptr);
  if (original == nullptr) {
    report_missing_function(entry.symbol);
    return MPI_ERR_OTHER;
  }
  if (operation == Operation::Init) {
    hide_gpu_support_variable();
    const int result = invoke(original, words);
    if (handler != nullptr) show_gpu_support_variable();
    return result;
  }
  entry.original.store(original, std::memory_order_release);
  return handler != nullptr ? handler(*entry.call, original, words) : invoke(original, words);
}

[[gnu::noinline]] int enter(EntryPoint& entry, Words&& words) {
  const MpiFunction original = entry.original.load(std::memory_order_acquire);
  if (original == nullptr) return enter_slowly(entry, words);
  CallHandler* const handler = loaded_handler.load(std::memory_order_acquire);
  return handler != nullptr ? handler(*entry.call, original, words) : invoke(original, words);
}

using enum Parameter;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,*-macro-usage,*-macro-parentheses)
// EACH(F, a, b) gives F(a), F(b). The nested RESCANs let it recur for up to 16 arguments.
#define RESCAN(...) RESCAN_4(RESCAN_4(RESCAN_4(RESCAN_4(__VA_ARGS__))))
#define RESCAN_4(...) RESCAN_1(RESCAN_1(RESCAN_1(RESCAN_1(__VA_ARGS__))))
#define RESCAN_1(...) __VA_ARGS__
#define EACH(F, ...) __VA_OPT__(RESCAN(EACH_FROM(F, __VA_ARGS__)))
#define EACH_FROM(F, first, ...) F(first) __VA_OPT__(, EACH_AGAIN NO_ARGUMENTS(F, __VA_ARGS__))
#define EACH_AGAIN() EACH_FROM
#define NO_ARGUMENTS ()
#define WORD_PARAMETER(meaning) Word word_##meaning
#define WORD_ARGUMENT(meaning) word_##meaning

// The function gets its symbol from an asm label, since <mpi.h> declares that name with other types.
#define ENTRY_POINT(symbol, call, ...)                                                               \
  [[gnu::visibility("default")]] int entry_##symbol(EACH(WORD_PARAMETER, __VA_ARGS__)) asm(#symbol); \
  int entry_##symbol(EACH(WORD_PARAMETER, __VA_ARGS__)) {                                            \
    static constinit EntryPoint entry = {&(call), #symbol};                                          \
    return enter(entry, {EACH(WORD_ARGUMENT, __VA_ARGS__)});                                         \
  }
#define ENTRY_POINTS(name, operation, ...)                                        \
  constexpr FunctionInfo call_##name(#name, Operation::operation, {__VA_ARGS__}); \
  ENTRY_POINT(name, call_##name, __VA_ARGS__)                                     \
  ENTRY_POINT(P##name, call_##name, __VA_ARGS__)
#include "mpi/entries/calls.inc"
// These two queries get an answer even where the MPI lacks them.
ENTRY_POINTS(MPIX_Query_cuda_support, QueryCuda)
ENTRY_POINTS(MPIX_GPU_query_support, QueryGpu, GpuKind, Flag)
// NOLINTEND(readability-identifier-naming,*-macro-usage,*-macro-parentheses)

}  // namespace twinmem::interpose
