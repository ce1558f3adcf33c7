// This table lists the functions that check mode hooks, and says what their arguments mean.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace twinmem::detail {

/// Describes one buffer of a call. Its numbers are the positions of arguments, from 0.
struct BufferArguments {
  enum class Use : std::uint8_t {
    None,
    Read,
    Write,
    MayRead,    ///< The call may read any of the bytes, or none.
    Result,     ///< MPI writes the buffer, and also reads it if the first argument is `MPI_IN_PLACE`.
    Broadcast,  ///< MPI reads the buffer on the root, and writes it elsewhere.
  };
  enum class Shape : std::uint8_t {
    Bytes,             ///< `count` is the size.
    Elements,          ///< There are `count` elements, whose size is `unit`.
    Typed,             ///< There are `count` elements, whose MPI datatype is `unit`.
    TypedForEachRank,  ///< Each rank has that many. The communicator follows `root`, or is argument 6.
    ToBlockEnd,        ///< The size is not worked out.
    Vectors,           ///< `address` points to `count` structures `iovec`.
    Message,           ///< `address` points to a `msghdr`.
    Request,           ///< `address` points to an `aiocb`.
    Requests           ///< `address` points to `count` pointers to `aiocb`.
  };
  static constexpr std::uint8_t none = 255;

  Use use = Use::None;
  Shape shape = Shape::Bytes;
  std::uint8_t address = 0;
  std::uint8_t count = none;
  std::uint8_t unit = none;
  std::uint8_t peer = none;  ///< If this rank is `MPI_PROC_NULL`, the buffer is not used.
  std::uint8_t root = none;  ///< Only this rank uses the buffer.
};

enum class HookKind : std::uint8_t {
  UsesBuffers,
  ReturnsCount,     ///< The call writes as many of its buffer's bytes or elements as it returns.
  KeepsBuffers,     ///< The buffers stay in use after the call has returned.
  PreparesBuffers,  ///< Later calls use the buffers, and this one does not read them yet.
  UsesGpu,          ///< The call launches work on a GPU, or waits for it.
  RunsKernels,
  ReturnsZeros,  ///< The result is new memory, which the program may read before it writes there.
  SetsHandler,
  SetsMask,
  SystemCall
};

struct HookedFunction {
  HookKind kind;
  std::array<BufferArguments, 2> buffers = {};
};

/// Returns nothing for a function that is not hooked.
std::optional<HookedFunction> hooked_function(std::string_view name);
/// Returns the entry for a call of `syscall`, whose first argument is `number`. The positions start after it.
std::optional<HookedFunction> hooked_system_call(long number);
/// Returns the names of the CUDA driver's hooked functions.
std::span<const char* const> hooked_driver_functions();

}  // namespace twinmem::detail
