#include "mpi/handlers/measured_call.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iterator>
#include <vector>

#include "comm/world_ranks.hpp"
#include "front/interception.hpp"
#include "mpi/handlers/buffers.hpp"
#include "mpi/handlers/request_peers.hpp"

namespace twinmem::interpose {
namespace {

using mpi::detail::Clock;
using mpi::detail::OperationMeter;
using mpi::detail::PeerCounters;

bool communicates(const FunctionInfo& call) {
  constexpr std::array others = {Operation::PointToPoint, Operation::Replace,  Operation::OneSided,
                                 Operation::Start,        Operation::Complete, Operation::Synchronize};
  return call.is_collective() || std::ranges::find(others, call.operation()) != others.end();
}

/// Returns true for a function that returns only once other ranks have done their part.
bool blocks(const FunctionInfo& call) {
  if (call.operation() == Operation::Complete) return call.name().starts_with("MPI_Wait");
  return call.operation() != Operation::OneSided && !call.has(Parameter::Request) &&
         !call.has(Parameter::Flag);
}

std::size_t bytes_in(const BufferPart& part) {
  MPI_Count element_bytes = 0;
  if (part.count > 0) MPI_Type_size_x(part.type, &element_bytes);
  return static_cast<std::size_t>(part.count) * static_cast<std::size_t>(element_bytes);
}

/// Returns the size of what a call that has succeeded gave MPI to send.
std::size_t bytes_sent_by(const Arguments& arguments) {
  const FunctionInfo& call = arguments.function();
  if (!call.is_collective() && (!call.has(Parameter::Dest) || arguments.is(Parameter::Dest, MPI_PROC_NULL)))
    return 0;
  std::size_t bytes = 0;
  const CallBuffers buffers(arguments);
  for (const BufferArgument& buffer : buffers.all()) {
    if (buffer.own_part) return bytes_in(buffer.part(*buffer.own_part));
    for (std::size_t i = 0; buffer.is_read && i < buffer.parts; ++i) bytes += bytes_in(buffer.part(i));
    if (buffer.is_read) break;  // The input comes first, and `MPI_Isendrecv` reads its other buffer too.
  }
  return bytes;
}

/// Returns true if only the call's status will say for whom it has waited.
bool waits_for_any_source(const Arguments& arguments) {
  return arguments.is(Parameter::Source, MPI_ANY_SOURCE) && arguments.has(Parameter::Status) &&
         blocks(arguments.function());
}

std::optional<int> world_rank_in(const Arguments& arguments, Parameter peer) {
  if (!arguments.has(peer) || !arguments.has(Parameter::Comm)) return std::nullopt;
  int rank = arguments.get<int>(peer);
  if (peer == Parameter::Source && waits_for_any_source(arguments))
    rank = arguments.get<const MPI_Status*>(Parameter::Status)->MPI_SOURCE;
  if (rank == MPI_PROC_NULL || rank == MPI_ANY_SOURCE) return std::nullopt;
  return mpi::detail::world_rank_of(arguments.get<MPI_Comm>(Parameter::Comm), rank);
}

/// `given` has the program's arguments, and `passed` those that MPI got.
CallPeers peers_of(const Arguments& given, const Arguments& passed) {
  const auto is_staged = [&](Parameter buffer) {
    return given.has(buffer) && given.get<Word>(buffer) != passed.get<Word>(buffer);
  };
  CallPeers peers = {
      .destination = world_rank_in(given, Parameter::Dest),
      .transport = is_staged(Parameter::SendBuf) || is_staged(Parameter::RecvBuf) ? "staged" : "MPI",
      .bytes_sent = bytes_sent_by(given)};
  const bool receives = given.has(Parameter::Source) && !given.is(Parameter::Source, MPI_PROC_NULL);
  peers.awaited = receives ? world_rank_in(given, Parameter::Source) : peers.destination;
  return peers;
}

void count_bytes(const OperationMeter& meter, const CallPeers& peers) {
  meter.add_bytes(peers.bytes_sent,
                  peers.destination ? &meter.peer(*peers.destination, peers.transport) : nullptr);
}

void count_wait(const OperationMeter& meter, const CallPeers& peers, Clock::duration time) {
  if (!peers.awaited) return meter.add_wait(time, {});
  const std::array<PeerCounters*, 1> peer = {&meter.peer(*peers.awaited, peers.transport)};
  meter.add_wait(time, peer);
}

std::span<const MPI_Request> requests_of(const Arguments& arguments) {
  const auto* const first = arguments.get<const MPI_Request*>(Parameter::Request);
  const int count = arguments.has(Parameter::RequestCount) ? arguments.get<int>(Parameter::RequestCount) : 1;
  return {first, first != nullptr ? static_cast<std::size_t>(std::max(count, 0)) : 0};
}

/// Measures one call, in the steps before and after it.
class MeasuredCall {
 public:
  MeasuredCall(detail::MessageStatistics& statistics, const Arguments& arguments)
      : words_(arguments.words()),
        given_(arguments.function(), nullptr, words_),
        meter_(statistics, arguments.function().name()) {
    const FunctionInfo& call = arguments.function();
    if (call.operation() == Operation::Complete && blocks(call)) {
      const bool awaits_all = !call.has(Parameter::Index) && !call.has(Parameter::OutCount);
      has_sampled_wait_ = sample_wait(meter_, requests_of(arguments), awaits_all);
    }
    if (call.operation() == Operation::Complete && call.has(Parameter::Request))
      std::ranges::copy(requests_of(arguments), std::back_inserter(requests_before_));
  }
  MeasuredCall(const MeasuredCall&) = delete;
  MeasuredCall& operator=(const MeasuredCall&) = delete;

  void count(const Arguments& passed, bool has_succeeded, Clock::duration in_mpi) const {
    meter_.add_calls(1);
    meter_.add_call_time(Clock::now() - start_);
    for (std::size_t i = 0; i < requests_before_.size(); ++i) {
      if (requests_of(given_)[i] != requests_before_[i]) forget_request(requests_before_[i]);
    }
    if (!has_succeeded) return;
    const FunctionInfo& call = given_.function();
    if (call.operation() == Operation::Complete) {
      if (blocks(call) && !has_sampled_wait_) meter_.add_wait(in_mpi, {});
    } else if (call.operation() == Operation::Start) {
      for (MPI_Request request : requests_of(given_))
        count_bytes(meter_, peers_of_request(request).value_or(CallPeers{}));
    } else {
      const CallPeers peers = peers_of(given_, passed);
      if (!call.is_persistent()) count_bytes(meter_, peers);
      if (call.has(Parameter::Request)) remember_request(requests_of(given_).front(), peers);
      if (blocks(call)) count_wait(meter_, peers, in_mpi);
    }
  }

 private:
  Clock::time_point start_ = Clock::now();
  Words words_;
  Arguments given_;  // Staging changes the arguments of the call itself.
  OperationMeter meter_;
  bool has_sampled_wait_ = false;
  std::vector<MPI_Request> requests_before_;  // MPI overwrites the handles of those that the call frees.
};

}  // namespace

detail::MessageStatistics* statistics_of_calls() noexcept {
  static constinit std::atomic<bool> has_looked = false;
  if (!has_looked.load(std::memory_order_relaxed) && !has_looked.exchange(true) &&
      (std::getenv("TWINMEM_PROFILE") != nullptr || std::getenv("TWINMEM_REPORT") != nullptr))
    detail::interception::is_observed();
  return detail::recorded_messages();
}

int measure_call(detail::MessageStatistics& statistics, Arguments& arguments, int (*make_call)(Arguments&)) {
  if (arguments.function().operation() == Operation::Free && arguments.has(Parameter::Request))
    std::ranges::for_each(requests_of(arguments), forget_request);
  if (mpi::detail::MeasuredScope::is_active() || !communicates(arguments.function()))
    return make_call(arguments);
  const mpi::detail::MeasuredScope calls_of_profilers;
  constexpr std::string_view on_failure = "an MPI call is not in the report";
  MPI_Status own_status = {};
  if (waits_for_any_source(arguments) && arguments.is<MPI_Status*>(Parameter::Status, MPI_STATUS_IGNORE))
    arguments.set(Parameter::Status, &own_status);
  std::optional<MeasuredCall> call;
  detail::or_warn(on_failure, [&] { call.emplace(statistics, arguments); });
  Clock::duration in_mpi = {};
  arguments.add_time_in_mpi_to(in_mpi);
  const int result = make_call(arguments);
  if (call) detail::or_warn(on_failure, [&] { call->count(arguments, result == MPI_SUCCESS, in_mpi); });
  return result;
}

}  // namespace twinmem::interpose
