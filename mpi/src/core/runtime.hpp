// This header names the classes of the core that the MPI library uses.
#pragma once

#include <span>

#include "communication/communication_api.hpp"
#include "core/types.hpp"
#include "front/private_api.hpp"

namespace twinmem::mpi::detail {

using twinmem::detail::abort_waits_on;
using twinmem::detail::AccessGuard;
using twinmem::detail::BackendTraits;
using twinmem::detail::Bucket;
using twinmem::detail::CommunicationApi;
using twinmem::detail::CompletionFlag;
using twinmem::detail::Coordinates;
using twinmem::detail::Copy;
using twinmem::detail::Departure;
using twinmem::detail::DeviceIdentity;
using twinmem::detail::DeviceScope;
using twinmem::detail::DoubleBufferedFlag;
using twinmem::detail::Ending;
using twinmem::detail::fail_process;
using twinmem::detail::FallibleWork;
using twinmem::detail::Flag;
using twinmem::detail::GraphExec;
using twinmem::detail::GraphPart;
using twinmem::detail::HostCall;
using twinmem::detail::HostMemory;
using twinmem::detail::intercepting_runtime;
using twinmem::detail::InternalStream;
using twinmem::detail::Location;
using twinmem::detail::MessageStatistics;
using twinmem::detail::NativeStream;
using twinmem::detail::no_stream;
using twinmem::detail::Operand;
using twinmem::detail::or_warn;
using twinmem::detail::Partition;
using twinmem::detail::per_thread_handle;
using twinmem::detail::Pinning;
using twinmem::detail::Platform;
using twinmem::detail::Pool;
using twinmem::detail::program_line;
using twinmem::detail::read_flag;
using twinmem::detail::recorded_messages;
using twinmem::detail::Recording;
using twinmem::detail::ResidencyPin;
using twinmem::detail::RoundSignal;
using twinmem::detail::running;
using twinmem::detail::runtime;
using twinmem::detail::Runtime;
using twinmem::detail::ScopedAccess;
using twinmem::detail::ScratchAllocator;
using twinmem::detail::ScratchMemory;
using twinmem::detail::SharedHandle;
using twinmem::detail::SharedMemory;
using twinmem::detail::Space;
using twinmem::detail::stay_loaded;
using twinmem::detail::StreamId;
using twinmem::detail::StreamMemOp;
using twinmem::detail::StreamRef;
using twinmem::detail::SyncPoint;
using twinmem::detail::throw_out_of_memory;
using twinmem::detail::TraceSpan;
using twinmem::detail::warn;
using twinmem::detail::write_flag;
using twinmem::detail::write_page;
using twinmem::detail::WrittenBytes;

/// Returns the part of the running backend that serves this library.
inline CommunicationApi& communication() { return runtime().backend->communication(); }

/// Returns a copy of the bytes in device memory, which is complete on return.
inline ScratchMemory upload_to_scratch(std::span<const std::byte> bytes, int device) {
  ScratchMemory memory = runtime().scratch.on_device(bytes.size(), device);
  if (!bytes.empty())
    runtime().copier.copy({Side::Device, HostMemory::Pageable, device},
                          Copy{memory.data(), bytes.data(), bytes.size()}, {});
  return memory;
}

}  // namespace twinmem::mpi::detail
