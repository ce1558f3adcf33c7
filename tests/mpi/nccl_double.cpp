// NCCL for simulated devices, against NCCL's own header. Messages are files, which work on the stream writes
// and awaits.
//
// Like the real one, it refuses two ranks on one device, holds a stream up until its peers come or it is
// aborted, and matches messages only if both ends made their calls in the same order and captured them alike.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <twinmem/twinmem.hpp>
#include <vector>

#pragma GCC visibility push(default)
#include <nccl.h>
#include <sstream>
#pragma GCC visibility pop

#include "channel/nccl_library.hpp"
#include "services/streams.hpp"

namespace {

namespace fs = std::filesystem;
using Declared = twinmem::mpi::detail::NcclLibrary;

static_assert(sizeof(Declared::UniqueId) == sizeof(ncclUniqueId) &&
              sizeof(Declared::Result) == sizeof(ncclResult_t));
static_assert(Declared::success == ncclSuccess && Declared::in_progress == ncclInProgress &&
              Declared::type_of_bytes == ncclUint8);

struct Shared {
  fs::path folder;
  std::atomic<bool> aborted = false;
  std::atomic<ncclResult_t> error = ncclSuccess;
};

struct Message {
  std::shared_ptr<Shared> shared;
  std::string name;
  const char* from;
  char* to;
  std::size_t bytes;
  twinmem::Event* last_call = nullptr;  ///< its communicator's
};

thread_local int group_depth = 0;
thread_local std::vector<Message> group;
thread_local cudaStream_t group_stream = nullptr;

void publish(const fs::path& path, std::string_view bytes) {
  const fs::path draft = path.string() + ".draft";
  std::ofstream(draft, std::ios::binary) << bytes;
  std::error_code ignored;
  fs::rename(draft, path, ignored);
}

/// Empty after an abort.
std::string await(const Shared& shared, const fs::path& path) {
  for (; !shared.aborted; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    if (std::ifstream file(path, std::ios::binary); file) return (std::ostringstream() << file.rdbuf()).str();
  }
  return {};
}

void carry(const std::vector<Message>& messages, std::size_t run) {
  const auto path_of = [&](const Message& message) {
    return message.shared->folder / (message.name + std::to_string(run));
  };
  for (const Message& message : messages) {
    if (message.from != nullptr && !message.shared->aborted)
      publish(path_of(message), {message.from, message.bytes});
  }
  for (const Message& message : messages) {
    if (message.to == nullptr) continue;
    const std::string bytes = await(*message.shared, path_of(message));
    if (bytes.size() != message.bytes) message.shared->error = ncclInvalidUsage;
    bytes.copy(message.to, message.bytes);
    fs::remove(path_of(message));
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct ncclComm {
  std::shared_ptr<Shared> shared = std::make_shared<Shared>();
  int rank = 0;
  int ranks = 0;
  twinmem::Event last_call;  // NCCL runs a communicator's calls in order, whatever their streams
  std::map<std::pair<int, int>, int> sends;  // from and to
  std::map<std::pair<int, int>, int> receives;
};

namespace {

ncclResult_t add(ncclComm& comm, std::pair<int, int> ends, Message message, ncclDataType_t type,
                 cudaStream_t stream) {
  if (type != ncclUint8 || std::min(ends.first, ends.second) < 0 ||
      std::max(ends.first, ends.second) >= comm.ranks ||
      twinmem::classify(message.to != nullptr ? message.to : message.from) != twinmem::MemoryType::Device) {
    return ncclInvalidArgument;
  }
  if (!group.empty() && stream != group_stream) return ncclInvalidUsage;
  message.shared = comm.shared;
  message.last_call = &comm.last_call;
  int& calls = (message.from != nullptr ? comm.sends : comm.receives)[ends];
  for (const int number : {ends.first, ends.second, calls++}) message.name += std::to_string(number) + '-';
  ncclGroupStart();
  group.push_back(std::move(message));
  group_stream = stream;
  return ncclGroupEnd();
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (fs::temp_directory_path() / "nccl-double-XXXXXX").string().copy(&id->internal[0], sizeof id->internal - 1);
  return mkdtemp(&id->internal[0]) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* result, int ranks, ncclUniqueId id, int rank) {
  auto comm = std::make_unique<ncclComm>();
  comm->rank = rank;
  comm->ranks = ranks;
  const fs::path& folder = comm->shared->folder = &id.internal[0];
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  const std::string device = host.data() + std::to_string(twinmem::current_device());
  publish(folder / std::to_string(rank), device);
  for (int other = 0; other < ranks; ++other) {
    if (await(*comm->shared, folder / std::to_string(other)) == device && other != rank)
      return ncclInvalidUsage;
  }
  *result = comm.release();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> ended(comm);
  std::error_code ignored;  // the last rank finds the folder empty
  fs::remove(comm->shared->folder / std::to_string(comm->rank), ignored);
  fs::remove(comm->shared->folder, ignored);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> ended(comm);
  comm->shared->aborted = true;
  std::error_code ignored;
  fs::remove_all(comm->shared->folder, ignored);
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = comm->shared->error;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "some other error";
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  if (--group_depth != 0 || group.empty()) return ncclSuccess;
  try {
    const std::vector<Message> messages = std::exchange(group, {});
    const twinmem::Stream stream(group_stream);
    twinmem::Event& last_call = *messages.front().last_call;
    const bool captured = twinmem::detail::services::is_captured(stream);
    if (!captured) last_call.order(stream);
    stream.enqueue([messages, runs = std::make_shared<std::size_t>()] { carry(messages, (*runs)++); });
    if (!captured) last_call.record(stream);
  } catch (const std::exception&) {
    return ncclUnhandledCudaError;
  }
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(*comm, {comm->rank, peer}, {{}, {}, static_cast<const char*>(from), nullptr, count}, type,
             stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(*comm, {peer, comm->rank}, {{}, {}, nullptr, static_cast<char*>(to), count}, type, stream);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
