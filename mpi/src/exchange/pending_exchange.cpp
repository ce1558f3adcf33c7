#include "exchange/pending_exchange.hpp"

#include <algorithm>
#include <utility>

#include "services/failures.hpp"
#include "services/trace.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Packing keeps only a little ahead of MPI, which then finds each chunk still in the processor's cache.
constexpr std::size_t chunks_packed_ahead = 2;

}  // namespace

PendingExchange::~PendingExchange() {
  if (!or_warn("destroying a plan", [&] { wait_until_idle(); })) return;
  for (const auto& entry : endpoints_) entry.second->release_idle();
}

bool PendingExchange::abandon() noexcept {
  const bool receiving = mailbox_.abandon(round_.receives);
  const bool sending = mailbox_.abandon(round_.sends);
  for (const auto& entry : endpoints_) entry.second->let_go();
  leases_.clear();
  // Kernels may be reading peers' memory, which is about to be unmapped.
  const bool idle = or_warn("abandoning an exchange", [&] { wait_for({}); });
  schedule_.reset();
  return receiving || sending || !idle;
}

void PendingExchange::recycle() {
  for (const auto& entry : endpoints_) entry.second->recycle(round_.last_unpack);
}

void PendingExchange::wait_until_idle() {
  round_.last_unpack.wait_on_host();
  recycle();
}

std::optional<DeviceScope> PendingExchange::scope_for_mpi() const {
  if (!schedule_->needs_current_device) return std::nullopt;
  return std::optional<DeviceScope>(std::in_place, device_);
}

void PendingExchange::move_to(const StreamRef& stream) {
  users_stream_ = stream;
  round_.stream = {};
  if (schedule_->device_work) round_.stream = stream ? stream : blocking_stream(device_);
}

/// Chooses the stream and the tag, and has each channel provide its buffers.
void PendingExchange::set_up(const Arguments& arguments) {
  fields_ = arguments.arrays;
  schedule_->writes.describe(arguments.layouts, fields_);
  move_to(arguments.stream);
  chunks_launched_ = chunks_unpacked_ = 0;
  packed_.resize(std::max(packed_.size(), schedule_->chunks_out));

  round_.tag = terms_.next_tag(schedule_->terms_number);
  mailbox_.count_exchange();
  round_.receives.clear();
  round_.sends.clear();
  round_.host_fields = schedule_->host_work;
  round_.bases.assign(schedule_->base_count, nullptr);
  std::ranges::copy(arguments.bases, round_.bases.begin());

  carriers_.clear();
  for (const auto& [channel, traffic] : schedule_->shipments) {
    if (!endpoints_.contains(channel)) endpoints_.emplace(channel, channel->make_endpoint());
    carriers_.push_back({*endpoints_.at(channel), traffic});
    carriers_.back().endpoint.provide(traffic, round_);
  }
  if (carriers_.empty() && round_.stream) round_.last_unpack.wait_on(round_.stream);  // as endpoints do
}

/// Orders what follows against the user's tracked accesses to the fields.
void PendingExchange::touch_fields(Access access) {
  for (const Operand& field : fields_)
    leases_.push_back(touch(field, access, field.side == Side::Device ? users_stream_ : StreamRef{}));
}

void PendingExchange::launch_packing_up_to(std::size_t chunks) {
  for (; chunks_launched_ < std::min(chunks, schedule_->chunks_out); ++chunks_launched_) {
    Milestone& packed = packed_[chunks_launched_];
    if (round_.stream) {
      const TraceSpan span("halo pack", 0, round_.stream);
      schedule_->packing.run(chunks_launched_, Side::Device, round_.bases, round_.stream);
    }
    // With several chunks, the stream gets more work before this one is sent, so only an event marks its end.
    round_.stream && schedule_->chunks_out > 1 ? packed.set(round_.stream)
                                               : packed.set_at_end_of(round_.stream);
  }
}

void PendingExchange::expect_all() {
  first_receive_.assign(1, 0);
  for (std::size_t chunk = 0; chunk < schedule_->chunks_in; ++chunk) {
    for (const auto& [endpoint, traffic] : carriers_) endpoint.expect(traffic, chunk, round_);
    first_receive_.push_back(round_.receives.size());
  }
}

void PendingExchange::begin(std::shared_ptr<const Schedule> schedule, const Arguments& arguments,
                            bool ends_at_once) {
  schedule_ = std::move(schedule);
  const TraceSpan span("halo begin");
  set_up(arguments);
  // The host and the library's own stream are not ordered after the user's earlier work.
  if (!users_stream_ || round_.host_fields) wait_for_results(users_stream_);
  touch_fields(ends_at_once || schedule_->packing_writes_fields ? Access::ReadWrite : Access::Read);
  launch_packing_up_to(chunks_packed_ahead);

  const std::optional<DeviceScope> scope = scope_for_mpi();
  expect_all();
  const bool overlaps = ends_at_once && schedule_->chunks_out > 1 && schedule_->unpacks_early;
  for (std::size_t chunk = 0; chunk < schedule_->chunks_out; ++chunk) {
    launch_packing_up_to(chunk + chunks_packed_ahead);
    schedule_->packing.run(chunk, Side::Host, round_.bases, {});
    for (const auto& [endpoint, traffic] : carriers_) endpoint.send(traffic, chunk, packed_[chunk], round_);
    while (overlaps && chunks_unpacked_ < schedule_->chunks_in &&
           round_.receives.test(first_receive_[chunks_unpacked_], first_receive_[chunks_unpacked_ + 1])) {
      unpack_next_chunk();
    }
  }

  user_had_control_ = !ends_at_once;
  if (ends_at_once) return;
  // The user may now change what was packed, and cannot order that after the library's own stream.
  if (!users_stream_) packed_[schedule_->chunks_out - 1].wait_on_host();
  leases_.clear();
}

bool PendingExchange::progress() {
  const std::optional<DeviceScope> scope = scope_for_mpi();
  const bool received = round_.receives.test();
  if (round_.sends.test() && received) return true;
  for (Requests* requests : {&round_.receives, &round_.sends}) {
    for (std::size_t i = 0; i < requests->size(); ++i)
      mailbox_.watch(*requests, i, terms_.diagnosis(schedule_->terms));
  }
  return false;
}

void PendingExchange::unpack_next_chunk() {
  const std::size_t chunk = chunks_unpacked_++;
  const TraceSpan span("halo unpack", 0, round_.stream);
  for (const auto& [endpoint, traffic] : carriers_) endpoint.accept(traffic, chunk, round_);
  for (const Side side : {Side::Device, Side::Host})
    schedule_->unpacking.run(chunk, side, round_.bases, round_.stream);
}

void PendingExchange::end() {
  if (user_had_control_) refuse_capture(users_stream_, "the end of an exchange");
  const std::optional<DeviceScope> scope = scope_for_mpi();
  const Mailbox::Diagnose diagnosis = terms_.diagnosis(schedule_->terms);
  while (chunks_unpacked_ < schedule_->chunks_in) {
    {
      const TraceSpan span("halo wait");
      mailbox_.wait(round_.receives, first_receive_[chunks_unpacked_], first_receive_[chunks_unpacked_ + 1],
                    diagnosis);
    }
    if (chunks_unpacked_ == 0 && user_had_control_) {
      // Work since `begin` may be reading what is about to change. Waiting only now lets MPI overlap it.
      if (!users_stream_ || round_.host_fields) wait_for_results(users_stream_);
      touch_fields(Access::ReadWrite);
    }
    unpack_next_chunk();
  }
  // Each endpoint has waited for the previous value, on the host or on this stream, so this one implies it.
  if (round_.stream && users_stream_) round_.last_unpack.set(round_.stream);
  mailbox_.wait(round_.sends, 0, round_.sends.size(), diagnosis);
  if (round_.stream && !users_stream_) wait_for_results(round_.stream);
  leases_.clear();
  schedule_.reset();
}

}  // namespace twinmem::mpi::detail
