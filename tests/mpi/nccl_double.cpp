// NCCL for simulated devices, against NCCL's own header. Messages are files, which work on the stream writes
// and awaits.
//
// Like the real one, it refuses two ranks on one device, holds a stream up until its peers come or it is
// aborted, and matches messages only if both ends made their calls in the same order and captured them alike.
// A non-blocking communicator finishes each call only as it is polled, and takes no other meanwhile. With
// `TEST_NCCL_ONLY_BLOCKS` defined it has none, like NCCL before 2.14.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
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

#include "front/private_api.hpp"
#include "nccl_double.hpp"

namespace {

namespace fs = std::filesystem;

constinit twinmem::test::NcclDouble state;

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
  ncclComm* comm = nullptr;
};

thread_local std::string device_error;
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
  const bool large = messages.front().bytes >= std::size_t{512} * 1024;
  std::this_thread::sleep_for(std::chrono::milliseconds(large ? state.large_message_delay_ms.load()
                                                              : state.small_message_delay_ms.load()));
  for (const Message& message : messages) {
    if (message.from != nullptr && !message.shared->aborted && !state.loses_messages)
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
  bool blocking = true;
  std::function<ncclResult_t()> unfinished;  // each poll runs it, until it is no longer in progress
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
  if (comm.unfinished) return ncclInvalidArgument;
  if (!group.empty() && stream != group_stream) return ncclInvalidUsage;
  if (message.from != nullptr) ++state.sends;
  message.shared = comm.shared;
  message.comm = &comm;
  int& calls = (message.from != nullptr ? comm.sends : comm.receives)[ends];
  for (const int number : {ends.first, ends.second, calls++}) message.name += std::to_string(number) + '-';
  ncclGroupStart();
  group.push_back(std::move(message));
  group_stream = stream;
  return ncclGroupEnd();
}

/// Blocks until the work has a result, or leaves it to the polls of a non-blocking communicator.
ncclResult_t run(ncclComm& comm, std::function<ncclResult_t()> work) {
  if (!comm.blocking) {
    comm.unfinished = std::move(work);
    return ncclInProgress;
  }
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (const ncclResult_t result = work(); result != ncclInProgress) return result;
  }
}

/// A rank that fails tells no other.
ncclResult_t start(ncclComm_t* result, int ranks, const ncclUniqueId& id, int rank, bool blocking) {
  ncclComm& comm = *(*result = new ncclComm);
  ++state.starts;
  ++state.live_handles;
  comm.rank = rank;
  comm.ranks = ranks;
  comm.blocking = blocking;
  const fs::path& folder = comm.shared->folder = &id.internal[0];
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  const std::string device = host.data() + std::to_string(twinmem::current_device());
  if (!state.start_fails && !state.start_hangs) publish(folder / std::to_string(rank), device);
  return run(comm, [=, &comm] {
    if (state.start_fails) return ncclSystemError;
    for (int other = 0; other < ranks; ++other) {
      std::ifstream file(folder / std::to_string(other));
      if (!file) return ncclInProgress;
      if (std::string theirs; other != comm.rank && file >> theirs && theirs == device)
        return ncclInvalidUsage;
    }
    return ncclSuccess;
  });
}

ncclResult_t launch(const std::vector<Message>& messages, cudaStream_t native) {
  try {
    const twinmem::Stream stream(native);
    twinmem::Event& last_call = messages.front().comm->last_call;
    const bool captured = twinmem::detail::runtime().streams.capturing(stream);
    if (!captured) last_call.order(stream);
    stream.enqueue([messages, runs = std::make_shared<std::size_t>()] { carry(messages, (*runs)++); });
    if (!captured) last_call.record(stream);
  } catch (const std::exception& error) {
    device_error = error.what();
    return ncclUnhandledCudaError;
  }
  return ncclSuccess;
}

}  // namespace

twinmem::test::NcclDouble* twinmem::test::nccl_double_state() { return &state; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (fs::temp_directory_path() / "nccl-double-XXXXXX").string().copy(&id->internal[0], sizeof id->internal - 1);
  return mkdtemp(&id->internal[0]) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* result, int ranks, ncclUniqueId id, int rank) {
  return start(result, ranks, id, rank, true);
}

#ifndef TEST_NCCL_ONLY_BLOCKS
ncclResult_t ncclCommInitRankConfig(ncclComm_t* result, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  if (config->magic != defaults.magic || config->size < offsetof(ncclConfig_t, cgaClusterSize))
    return ncclInvalidArgument;
  return start(result, ranks, id, rank, config->version < NCCL_VERSION(2, 14, 0) || config->blocking != 0);
}
#endif

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> ended(comm);
  --state.live_handles;
  std::error_code ignored;  // the last rank finds the folder empty
  fs::remove(comm->shared->folder / std::to_string(comm->rank), ignored);
  fs::remove(comm->shared->folder, ignored);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> ended(comm);
  --state.live_handles;
  comm->shared->aborted = true;
  std::error_code ignored;
  fs::remove_all(comm->shared->folder, ignored);
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  if (comm->unfinished) {
    *error = comm->unfinished();
    if (*error != ncclInProgress) comm->unfinished = nullptr;
    if (*error != ncclSuccess) return ncclSuccess;
  }
  *error = comm->shared->error;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclUnhandledCudaError) return device_error.c_str();
  return result == ncclInvalidUsage ? "invalid usage" : "some other error";
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  if (--group_depth != 0 || group.empty()) return ncclSuccess;
  const std::vector<Message> messages = std::exchange(group, {});
  return run(*messages.front().comm, [messages, stream = group_stream] { return launch(messages, stream); });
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
