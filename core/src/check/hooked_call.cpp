#include "check/hooked_call.hpp"

#include <aio.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <span>
#include <tuple>
#include <vector>

#include "base/process.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "check/checker.hpp"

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

 private:
  int integer(std::size_t position) const { return static_cast<int>(arguments_[position]); }

  void open_for_call(const void* first, std::size_t least_bytes, std::size_t most_bytes, Use use) {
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
      // `MPI_IN_PLACE` is 1 in Open MPI, and -1 in MPICH.
      return arguments_[0] == 1 || arguments_[0] == ~std::uintptr_t{0} ? Use::Result : Use::Write;
    }
    if (use != Use::Broadcast) return use;
    int rank = 0;
    int is_inter = 0;
    mpi_.comm_is_inter(arguments_[4], &is_inter);
    mpi_.comm_rank(arguments_[4], &rank);
    return is_inter == 0 && rank == integer(3) ? Use::Read : Use::Write;
  }

  void open_typed(const BufferArguments& buffer) {
    const std::uintptr_t address = arguments_[buffer.address];
    const std::intptr_t count = integer(buffer.count);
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
    open_for_call(pointer_from<std::byte>(
                      address + static_cast<std::uintptr_t>(lower + std::min<std::intptr_t>(to_last, 0))),
                  is_dense ? bytes : std::min<std::size_t>(static_cast<std::size_t>(size), 4), bytes,
                  use_on_this_rank(buffer.use));
  }

  void add(const BufferArguments& buffer) {
    if (buffer.peer != BufferArguments::none && integer(buffer.peer) < 0) return;
    const std::uintptr_t address = arguments_[buffer.address];
    if (buffer.shape == Shape::Typed) return open_typed(buffer);
    if (address == 0) return;
    if (buffer.shape == Shape::ToBlockEnd) {
      const Use use = buffer.use == Use::MayRead ? Use::MayRead : Use::Write;
      open_for_call(pointer_from<void>(address), 0,
                    Checker::instance().bytes_to_end(pointer_from<void>(address)), use);
    } else if (buffer.shape == Shape::Vectors) {
      open_vectors(pointer_from<iovec>(address), static_cast<unsigned>(integer(buffer.count)), buffer.use);
    } else if (buffer.shape == Shape::Message) {
      open_vectors(pointer_from<msghdr>(address)->msg_iov, pointer_from<msghdr>(address)->msg_iovlen,
                   buffer.use);
    } else if (buffer.shape == Shape::Request) {
      const aiocb& request = *pointer_from<aiocb>(address);
      // NOLINTNEXTLINE(*-const-cast)
      open_for_call(const_cast<const void*>(request.aio_buf), request.aio_nbytes, request.aio_nbytes,
                    buffer.use);
    } else {
      const std::size_t bytes = bytes_in(buffer, arguments_);
      open_for_call(pointer_from<void>(address), bytes, bytes, buffer.use);
    }
  }

  HookKind kind_;
  const MpiQueries& mpi_;
  std::span<const std::uintptr_t> arguments_;
  std::vector<Checker::OpenedRange> opened_;
};

void after_call(const HookedFunction& function, const HookArguments& arguments, std::uintptr_t result) {
  const HookKind kind = function.kind;
  const SavedError saved;
  const auto first = static_cast<int>(arguments[0]);
  if (kind == HookKind::ReturnsZeros) {
    Checker::instance().released_arrays().forget(pointer_from<void>(result),
                                                 bytes_in(function.buffers.front(), arguments));
  } else if (kind == HookKind::SetsHandler && (first == SIGSEGV || first == SIGTRAP)) {
    Checker::install_handlers();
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
  std::span<const std::uintptr_t> described = arguments;
  HookedFunction function = hook.function;
  if (function.kind == HookKind::SystemCall) {
    const std::optional<HookedFunction> found = hooked_system_call(static_cast<long>(arguments[0]));
    if (!found) return std::apply(call_original, arguments);
    function = *found;
    described = described.subspan(1);
  }
  if (function.kind == HookKind::RunsKernels) protect_checked_blocks();
  const CallBuffers buffers(function, hook.mpi, described);
  const std::uintptr_t result = std::apply(call_original, arguments);
  after_call(function, arguments, result);
  return result;
}

}  // namespace twinmem::detail
