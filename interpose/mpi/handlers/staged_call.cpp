#include "mpi/handlers/staged_call.hpp"

#include <algorithm>
#include <limits>

#include "mpi/handlers/address_lookup.hpp"
#include "mpi/handlers/errors.hpp"
#include "mpi/handlers/mpi_support.hpp"
#include "mpi/handlers/peers.hpp"

namespace twinmem::interpose {
namespace {

/// Open MPI fills a buffer that is too short for its message. MPICH may report a count without having copied
/// anything, and its staged copy then holds the bytes of some earlier message.
bool has_delivered_a_prefix([[maybe_unused]] int error) {
#ifdef OPEN_MPI
  return class_of_error(error) == MPI_ERR_TRUNCATE;
#else
  return false;
#endif
}

/// A contiguous message is not enough for a GPU-aware MPI. Open MPI over UCX copies it on the host, and
/// crashes, if its datatype has an offset or padding.
bool has_only_dense_types(const BufferArgument& buffer) {
  for (std::size_t i = 0; i < buffer.parts; ++i) {
    const BufferPart part = buffer.part(i);
    if (part.count == 0 || is_common_scalar(part.type)) continue;
    if (!mpi::detail::Datatype::of(part.type)->is_dense()) return false;
  }
  return true;
}

}  // namespace

Runtime& staging_runtime() {
  Runtime& runtime = mpi::detail::intercepting_runtime();
  if (!runtime.backend->traits().discrete)
    throw Error("a buffer is in device memory, but twinmem's backend is cpu");
  return runtime;
}

void require_staging_is_possible(Runtime& runtime, std::string_view call, int device) {
  runtime.streams.refuse_capture(nullptr, call);
  if (runtime.backend->traits().platform != mpi::detail::Platform::Cuda) return;
  // This pinned page exists only to detect `cudaDeviceReset`, which unpins it.
  constexpr std::size_t page_bytes = 4096;
  static const void* const page = runtime.backend->memory().allocate(Space::Pinned, page_bytes, device);
  if (page != nullptr && location_at(detail::address_of(page)).type != MemoryType::Pinned)
    throw Error("the program has called cudaDeviceReset since it first gave MPI a device buffer");
}

std::unique_ptr<StagedCall> StagedCall::prepare(Arguments& arguments, const CallBuffers& call_buffers,
                                                const BufferLocations& locations) {
  const std::span<const BufferArgument> buffers = call_buffers.all();
  const FunctionInfo& call = arguments.function();
  Runtime& runtime = staging_runtime();
  const bool mpi_takes_it = mpi_takes_device_memory(runtime, arguments);
  if (!call.can_be_staged()) {
    if (mpi_takes_it || std::ranges::none_of(locations, &BufferLocation::any_unmanaged)) return nullptr;
    throw Error(
        "this MPI is not GPU-aware, and twinmem cannot stage device memory for this call; use a host buffer");
  }
  std::unique_ptr<StagedCall> staged;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const BufferLocation& location = locations.at(i);
    const bool may_stay_on_device = mpi_takes_it && !location.any_elsewhere;
    if (!location.any_on_device || (may_stay_on_device && has_only_dense_types(buffers[i]))) continue;
    if (!staged) {
      require_staging_is_possible(runtime, call.name(), location.device);
      staged = std::make_unique<StagedCall>(runtime, call, location.device);
      staged->buffers_.reserve(buffers.size());
    }
    std::vector<int> neighbours;
    if (buffers[i].is_for_neighbours) {
      Neighbours all = neighbours_of(arguments.get<MPI_Comm>(Parameter::Comm));
      neighbours = std::move(buffers[i].is_written ? all.sources : all.destinations);
    }
    staged->buffers_.emplace_back(runtime, arguments, buffers[i], neighbours,
                                  may_stay_on_device ? Space::Device : Space::Pinned, location.device);
    const bool is_message =
        call.operation() == Operation::PointToPoint || call.operation() == Operation::Replace;
    if (is_message && buffers[i].is_written && (arguments.has(Parameter::Status) || !buffers[i].is_read))
      staged->needs_status_ = true;
  }
  return staged;
}

void StagedCall::add_packing(Transfer& transfer) const {
  runtime_.streams.throw_if_work_failed({});
  for (const StagedBuffer& buffer : buffers_) buffer.add_packing(transfer);
}

void StagedCall::add_unpacking(Transfer& transfer, int result, const MPI_Status* status) const {
  if (result != MPI_SUCCESS && !(needs_status_ && has_delivered_a_prefix(result))) return;
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  if (needs_status_) {
    int is_cancelled = 0;
    MPI_Count received = 0;
    MPI_Test_cancelled(status, &is_cancelled);
    if (is_cancelled == 0) MPI_Get_elements_x(status, MPI_BYTE, &received);
    bytes = static_cast<std::size_t>(std::max<MPI_Count>(received, 0));
  }
  for (const StagedBuffer& buffer : buffers_) buffer.add_unpacking(transfer, bytes);
}

std::size_t StagedCall::pinned_bytes() const {
  std::size_t bytes = 0;
  for (const StagedBuffer& buffer : buffers_) bytes += buffer.pinned_bytes();
  return bytes;
}

bool StagedCall::reads() const { return std::ranges::any_of(buffers_, &StagedBuffer::is_read); }

bool StagedCall::writes() const { return std::ranges::any_of(buffers_, &StagedBuffer::is_written); }

void StagedCall::pack() const {
  Transfer transfer(runtime_, Packing::Pack);
  add_packing(transfer);
  transfer.run();
}

void StagedCall::unpack(int result, const MPI_Status* status) const {
  Transfer transfer(runtime_, Packing::Unpack);
  add_unpacking(transfer, result, status);
  transfer.run();
}

void StagedCall::abandon() noexcept {
  for (StagedBuffer& buffer : buffers_) buffer.abandon();
}

}  // namespace twinmem::interpose
