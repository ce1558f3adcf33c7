#include "channel/ipc_flags.hpp"

#include "channel/ipc_outboxes.hpp"

namespace twinmem::mpi::detail {
namespace {

Flag* flag_of(const SharedPages& flags, std::size_t outbox) {
  return reinterpret_cast<Flag*>(flags.data()) + outbox;
}

}  // namespace

OutboxFlags::~OutboxFlags() {
  // If this rank's device has failed, its peers' devices must still go on.
  for (std::size_t outbox = 0; own_ && outbox < max_outboxes; ++outbox)
    write_flag(*flag_of(*own_, outbox), latest_);
}

SharedHandle OutboxFlags::offer() {
  if (!own_ && has_flags(device_)) own_ = SharedPages::create(max_outboxes * sizeof(Flag), device_);
  return own_ ? own_->handle() : SharedHandle{};
}

bool OutboxFlags::open(int rank, const SharedHandle& handle) {
  close(rank);
  std::unique_ptr<SharedPages> flags =
      own_ && handle != SharedHandle{} ? SharedPages::open(handle, device_) : nullptr;
  if (flags) theirs_[rank] = std::move(flags);
  return shared_with(rank);
}

Flag OutboxFlags::raise(std::size_t outbox, const StreamRef& stream) {
  const FlagStep step = {FlagStep::Kind::Set, flag_of(*own_, outbox), ++latest_};
  use_flags({&step, 1}, stream);
  return step.value;
}

FlagStep OutboxFlags::wait_for(int rank, std::size_t outbox, Flag value) const {
  return {FlagStep::Kind::Await, flag_of(*theirs_.at(rank), outbox), value};
}

}  // namespace twinmem::mpi::detail
