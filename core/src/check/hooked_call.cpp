#include "check/hooked_call.hpp"

#include <aio.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/process.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "check/checker.hpp"
#include "check/fault_handler.hpp"

namespace twinmem::detail {
namespace {

template <class T>
const T* pointer_from(std::uintptr_t argument) {
  return reinterpret_cast<const T*>(argument);  // NOLINT(performance-no-int-to-ptr)
}

/// Returns the size of a buffer whose shape is `Bytes` or `Elements`.
std::size_t bytes_in(const BufferArguments& buffer, std::span<const std::uintptr_t> arguments) {
  return arguments[buffer.count] *
         (buffer.shape == BufferArguments::Shape::Elements ? arguments[buffer.unit] : 1);
}

/// Keeps `errno` as it is for a scope.
class SavedError {
 public:
  SavedError() = default;
  SavedError(const SavedError&) = delete;
  SavedError& operator=(const SavedError&) = delete;
  ~SavedError() { errno = error_; }

 private:
  int error_ = errno;
};

/// Checks the buffers of one call, and keeps their pages open until it is destroyed.
class CallBuffers {
  using Use = BufferArguments::Use;
  using Shape = BufferArguments::Shape;

 public:
  CallBuffers(const HookedFunction& function, const MpiQueries& mpi,
              std::span<const std::uintptr_t> arguments)
      : kind_(function.kind), mpi_(mpi), arguments_(arguments) {
    const SavedError saved;
    or_warn("check mode", [&] {
      for (const BufferArguments& buffer : function.buffers) {
        if (buffer.use != Use::None) add(buffer);
      }
    });
  }
  CallBuffers(const CallBuffers&) = delete;
  CallBuffers& operator=(const CallBuffers&) = delete;
  ~CallBuffers() {
    const SavedError saved;
    for (const Checker::OpenedRange& opened : opened_) opened.end();
  }

  /// Records the bytes that a call has written, which its result counts.
  void note_received(const BufferArguments& buffer, std::uintptr_t result) {
    const SavedError saved;
    if (opened_.empty() || static_cast<std::intptr_t>(result) <= 0) return;
    received_ = result * (buffer.shape == Shape::Elements ? arguments_[buffer.unit] : 1);
    or_warn("check mode", [&] { add(buffer); });
  }

 private:
  int integer(std::size_t position) const { return static_cast<int>(arguments_[position]); }

  void open_for_call(const void* first, std::size_t least_bytes, std::size_t most_bytes, Use use) {
    if (kind_ == HookKind::ReturnsCount && received_) {
      least_bytes = most_bytes = std::min(most_bytes, *received_);
      *received_ -= most_bytes;
    } else if (kind_ == HookKind::ReturnsCount) {
      use = Use::MayRead;
    }
    if (most_bytes == 0) return;
    const bool touches = use != Use::MayRead && kind_ != HookKind::PreparesBuffers;
    const MemoryAccess access = {static_cast<const std::byte*>(first), touches ? least_bytes : 0, most_bytes,
                                 use == Use::Read || use == Use::Result,
                                 use == Use::Write || use == Use::Result};
    const bool permanently = kind_ == HookKind::KeepsBuffers || kind_ == HookKind::PreparesBuffers;
    Checker::instance().open_for_call(access, permanently, opened_);
  }

  void open_vectors(const iovec* vectors, std::size_t count, Use use) {
    if (vectors == nullptr || count > IOV_MAX) return;
    for (const iovec& part : std::span(vectors, count))
      open_for_call(part.iov_base, part.iov_len, part.iov_len, use);
  }

  Use use_on_this_rank(Use use) const {
    if (use == Use::Result) {
      return arguments_[0] == mpi_.in_place() ? Use::Result : Use::Write;
    }
    if (use != Use::Broadcast) return use;
    int rank = 0;
    int is_inter = 0;
    mpi_.comm_is_inter(arguments_[4], &is_inter);
    mpi_.comm_rank(arguments_[4], &rank);
    return is_inter == 0 && rank == integer(3) ? Use::Read : Use::Write;
  }

  void open_to_block_end(std::uintptr_t address, Use use) {
    open_for_call(pointer_from<void>(address), 0,
                  Checker::instance().bytes_to_end(pointer_from<void>(address)),
                  use == Use::MayRead || use == Use::Read ? Use::MayRead : Use::Write);
  }

  void open_for_each_rank(const BufferArguments& buffer) {
    const std::uintptr_t address = arguments_[buffer.address];
    if (mpi_.comm_size == nullptr || !Checker::instance().is_checked(pointer_from<void>(address))) return;
    const bool has_root = buffer.root != BufferArguments::none;
    const std::uintptr_t comm = arguments_[has_root ? buffer.root + 1 : 6];
    int is_inter = 0;
    int rank = 0;
    int ranks = 0;
    mpi_.comm_is_inter(comm, &is_inter);
    mpi_.comm_rank(comm, &rank);
    mpi_.comm_size(comm, &ranks);
    if (is_inter != 0) return open_to_block_end(address, buffer.use);
    if (!has_root || rank == integer(buffer.root))
      open_typed(buffer, std::intptr_t{ranks} * integer(buffer.count));
  }

  void open_request(const aiocb* request, Use use) {
    if (request == nullptr) return;
    const auto* const first = const_cast<const void*>(request->aio_buf);  // NOLINT(*-const-cast)
    open_for_call(first, request->aio_nbytes, request->aio_nbytes, use);
  }

  void open_typed(const BufferArguments& buffer, std::intptr_t count) {
    const std::uintptr_t address = arguments_[buffer.address];
    // The address is null for `MPI_BOTTOM`. Other calls that concern no checked block must not ask MPI, since
    // their datatype may mean nothing on this rank.
    if (count <= 0 || mpi_.type_size == nullptr ||
        (address != 0 && !Checker::instance().is_checked(pointer_from<void>(address))))
      return;
    std::int64_t size = 0;
    std::intptr_t lower = 0;
    std::intptr_t stride = 0;
    std::intptr_t extent = 0;
    const std::uintptr_t type = arguments_[buffer.unit];
    if (mpi_.type_size(type, &size) != 0 || size == 0) return;
    mpi_.type_extent(type, &lower, &stride);
    mpi_.type_true_extent(type, &lower, &extent);
    const std::intptr_t to_last = (count - 1) * stride;
    const auto bytes = static_cast<std::size_t>(extent + std::abs(to_last));
    // Of a datatype with gaps, only the first few bytes are known to be used.
    const bool is_dense = bytes == static_cast<std::size_t>(count * size);
    // Open MPI packs such a datatype with the processor, so the page faults show which bytes it uses.
    if (!is_dense && mpi_.is_open_mpi) return;
    open_for_call(pointer_from<std::byte>(
                      address + static_cast<std::uintptr_t>(lower + std::min<std::intptr_t>(to_last, 0))),
                  is_dense ? bytes : std::min<std::size_t>(static_cast<std::size_t>(size), 4), bytes,
                  use_on_this_rank(buffer.use));
  }

  void add(const BufferArguments& buffer) {
    if (buffer.peer != BufferArguments::none && integer(buffer.peer) == mpi_.proc_null()) return;
    const std::uintptr_t address = arguments_[buffer.address];
    if (buffer.shape == Shape::Typed) return open_typed(buffer, integer(buffer.count));
    if (buffer.shape == Shape::TypedForEachRank) return open_for_each_rank(buffer);
    if (address == 0) return;
    if (buffer.shape == Shape::ToBlockEnd) {
      open_to_block_end(address, buffer.use);
    } else if (buffer.shape == Shape::Vectors) {
      open_vectors(pointer_from<iovec>(address), static_cast<unsigned>(integer(buffer.count)), buffer.use);
    } else if (buffer.shape == Shape::Message) {
      open_vectors(pointer_from<msghdr>(address)->msg_iov, pointer_from<msghdr>(address)->msg_iovlen,
                   buffer.use);
    } else if (buffer.shape == Shape::Request) {
      open_request(pointer_from<aiocb>(address), buffer.use);
    } else if (buffer.shape == Shape::Requests) {
      for (const aiocb* const request :
           std::span(pointer_from<const aiocb*>(address),
                     static_cast<std::size_t>(std::max(0, integer(buffer.count))))) {
        if (request != nullptr && request->aio_lio_opcode != LIO_NOP)
          open_request(request, request->aio_lio_opcode == LIO_READ ? Use::Write : Use::Read);
      }
    } else {
      const std::size_t bytes = bytes_in(buffer, arguments_);
      open_for_call(pointer_from<void>(address), bytes, bytes, buffer.use);
    }
  }

  HookKind kind_;
  const MpiQueries& mpi_;
  std::span<const std::uintptr_t> arguments_;
  std::vector<Checker::OpenedRange> opened_;
  std::optional<std::size_t> received_;  // After the call, this many written bytes are left to record.
};

void after_call(const HookedFunction& function, const HookArguments& arguments, std::uintptr_t result) {
  const HookKind kind = function.kind;
  const SavedError saved;
  const auto first = static_cast<int>(arguments[0]);
  if (kind == HookKind::ReturnsZeros) {
    Checker::instance().released_arrays().forget(pointer_from<void>(result),
                                                 bytes_in(function.buffers.front(), arguments));
  } else if (kind == HookKind::SetsHandler && arguments[1] != 0) {
    first == SIGSEGV || first == SIGTRAP ? Checker::install_handlers() : allow_faults_in_handler(first);
  } else if (kind == HookKind::SetsMask && first != SIG_UNBLOCK && arguments[1] != 0) {
    // A fault would end the process if its thread blocked the signal.
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  } else if ((kind == HookKind::UsesGpu || kind == HookKind::RunsKernels) &&
             !CriticalSection::on_this_thread()) {
    protect_checked_blocks();
  }
}

}  // namespace

std::uintptr_t call_hooked(const Hook& hook, const HookArguments& arguments) {
  const auto call_original = [&](auto... values) {
    return reinterpret_cast<std::uintptr_t (*)(decltype(values)...)>(hook.original)(values...);
  };
  if (!Checker::may_be_called()) return std::apply(call_original, arguments);
  std::span<const std::uintptr_t> described = arguments;
  HookedFunction function = hook.function;
  if (function.kind == HookKind::SystemCall) {
    const std::optional<HookedFunction> found = hooked_system_call(static_cast<long>(arguments[0]));
    if (!found) return std::apply(call_original, arguments);
    function = *found;
    described = described.subspan(1);
  }
  if (function.kind == HookKind::RunsKernels) protect_checked_blocks();
  CallBuffers buffers(function, hook.mpi, described);
  const std::uintptr_t result = std::apply(call_original, arguments);
  if (function.kind == HookKind::ReturnsCount) buffers.note_received(function.buffers.front(), result);
  after_call(function, arguments, result);
  return result;
}

}  // namespace twinmem::detail
