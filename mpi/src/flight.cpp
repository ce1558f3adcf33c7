#include "flight.hpp"

#include <algorithm>

#include "base/warnings.hpp"

namespace twinmem::mpi::detail {
namespace {

std::span<std::byte> chunk_of(const Program::Message& message, std::size_t chunk,
                              std::span<void* const> bases) {
  const std::size_t first = chunk * message.chunk_bytes;
  if (message.bytes == 0) return {};
  return {static_cast<std::byte*>(bases[message.base]) + message.offset + first,
          std::min(message.chunk_bytes, message.bytes - first)};
}

}  // namespace

Flight::~Flight() {
  if (!or_warn("destroying a plan", [&] { settle(true); })) return;
  for (Pooled* buffer : {&staged_out_, &staged_in_, &local_on_host_, &local_on_device_})
    buffer->memory.release_idle();
}

bool Flight::abandon() noexcept {
  const bool receiving = mailbox_.abandon(receives_);
  const bool sending = mailbox_.abandon(sends_);
  leases_.clear();
  // Kernels may be reading peers' memory, which is about to be unmapped.
  const bool idle = or_warn("abandoning an exchange", [&] { runtime_.streams.wait_all(); });
  program_.reset();
  return receiving || sending || !idle;
}

void Flight::settle(bool wait) {
  if (unpacking_on_ != no_stream) {
    if (wait) {
      runtime_.backend->wait_event(unpacked_->native);
    } else if (borrowed_.empty() || !runtime_.backend->done(unpacked_->native)) {
      return;
    }
    unpacking_on_ = no_stream;
  }
  for (const auto& [rank, outbox] : borrowed_) ipc_.finished_reading(rank, outbox);
  borrowed_.clear();
}

template <class Take>
std::byte* Flight::reserve(Pooled& buffer, std::size_t bytes, const Take& take) {
  if (bytes > buffer.bytes) {
    settle(true);
    buffer.memory.release_idle();
    buffer.bytes = 0;
    buffer = {take(bytes), bytes};
  }
  return buffer.memory.data();
}

std::byte* Flight::reserve(DeviceBuffer& buffer, std::size_t bytes) {
  if (bytes > buffer.bytes()) {
    settle(true);
    buffer = {};
    buffer = DeviceBuffer(bytes, device_, false);
  }
  return buffer.data();
}

void Flight::set_bases() {
  const Program& program = *program_;
  const auto pinned = [&](std::size_t bytes) { return runtime_.scratch.pinned(bytes, device_); };
  const auto on_device = [&](std::size_t bytes) { return runtime_.scratch.on_device(bytes, device_); };
  const auto base = [&](Area area) -> void*& { return bases_[program.base_of(area)]; };
  bases_.assign(program.base_count(), nullptr);
  std::ranges::transform(fields_, bases_.begin(), &Operand::data);
  base(Area::StagedOut) = reserve(staged_out_, program.bytes_of(Area::StagedOut), pinned);
  base(Area::StagedIn) = reserve(staged_in_, program.bytes_of(Area::StagedIn), pinned);
  base(Area::DirectOut) = reserve(direct_out_, program.bytes_of(Area::DirectOut));
  base(Area::DirectIn) = reserve(direct_in_, program.bytes_of(Area::DirectIn));
  base(Area::Local) = host_fields_ ? reserve(local_on_host_, program.bytes_of(Area::Local), pinned)
                                   : reserve(local_on_device_, program.bytes_of(Area::Local), on_device);
  outbox_ = Notice::nothing;
  if (program.bytes_of(Area::Outbox) != 0) {
    outbox_ = ipc_.claim(program.bytes_of(Area::Outbox));
    base(Area::Outbox) = ipc_.data(outbox_);
  }
}

void Flight::touch_fields(Access access) {
  for (const Operand& field : fields_) {
    leases_.push_back(
        runtime_.mirrors.touch(field, access, field.side == Side::Device ? users_stream_ : StreamRef{}));
  }
}

void Flight::launch_packing(std::size_t chunks) {
  const Program& program = *program_;
  for (; stream_ && chunks_launched_ < std::min(chunks, program.chunks_out()); ++chunks_launched_) {
    const Phase phase(runtime_.timeline.get(), "halo pack", {}, 0, stream_);
    for (const Program::Step& step :
         std::ranges::equal_range(program.packing(), chunks_launched_, {}, &Program::Step::chunk)) {
      if (step.side == Side::Device) program.pack(step, bases_, stream_.native);
    }
    if (program.chunks_out() > 1) runtime_.streams.mark_again(packed_[chunks_launched_], stream_);
  }
}

void Flight::post_receives() {
  const std::vector<Program::Peer>& peers = program_->peers();
  notices_in_.resize(peers.size());
  for (std::size_t chunk = 0; chunk < program_->chunks_in(); ++chunk) {
    for (std::size_t i = 0; i < peers.size(); ++i) {
      const Program::Peer& peer = peers[i];
      if (peer.way == Way::Local || chunk >= peer.in.chunks()) continue;
      const std::span<std::byte> into = peer.way == Way::Ipc
                                            ? std::as_writable_bytes(std::span(&notices_in_[i], 1))
                                            : chunk_of(peer.in, chunk, bases_);
      receives_.receive(comm_, into, peer.rank, tag_ + peer.tag_offset);
    }
    first_receive_.push_back(receives_.size());
  }
}

void Flight::send(std::size_t chunk) {
  const std::vector<Program::Peer>& peers = program_->peers();
  notices_out_.resize(peers.size());
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const Program::Peer& peer = peers[i];
    if (peer.way == Way::Local || chunk >= peer.out.chunks()) continue;
    std::span<std::byte> from;
    if (peer.way == Way::Ipc) {
      if (peer.out.bytes != 0) ipc_.lend(outbox_, peer.rank);
      notices_out_[i] =
          ipc_.notice(peer.rank, peer.out.bytes == 0 ? Notice::nothing : outbox_, peer.out.offset);
      from = std::as_writable_bytes(std::span(&notices_out_[i], 1));
    } else {
      from = chunk_of(peer.out, chunk, bases_);
    }
    sends_.send(comm_, from, peer.rank, tag_ + peer.tag_offset);
  }
}

void Flight::begin(std::shared_ptr<const Program> program, std::span<const Operand> fields,
                   const StreamRef& stream, bool ends_at_once) {
  program_ = std::move(program);
  fields_.assign(fields.begin(), fields.end());
  const auto has_side = [&](Side side) {
    return std::ranges::any_of(program_->key().fields, [&](const FieldLayout& field) {
      return field.side == side && field.span_bytes() != 0;
    });
  };
  host_fields_ = has_side(Side::Host);
  users_stream_ = stream;
  stream_ = {};
  if (has_side(Side::Device))
    stream_ = stream ? stream : runtime_.streams.service(Service::Blocking, device_);
  tag_ = terms_.take_tag(program_->number());
  receives_.clear();
  sends_.clear();
  first_receive_.assign(1, 0);
  chunks_launched_ = chunks_unpacked_ = 0;
  packed_.resize(std::max(packed_.size(), program_->chunks_out()));
  const bool remote = std::ranges::any_of(program_->peers(),
                                          [](const Program::Peer& peer) { return peer.way != Way::Local; });

  const Phase phase(runtime_.timeline.get(), "halo begin");
  set_bases();
  if (!stream || host_fields_) runtime_.streams.wait(stream);
  touch_fields(ends_at_once || program_->packing_writes_fields() ? Access::ReadWrite : Access::Read);
  if (stream_ && unpacking_on_ != no_stream && unpacking_on_ != stream_.id) {
    runtime_.backend->order_after(unpacked_->native, stream_.native);  // it may be reading the local buffer
  }
  // Packing keeps only a little ahead of MPI, which then finds each chunk still in the processor's cache.
  constexpr std::size_t lead = 2;
  launch_packing(lead);
  // The last unpack must be over before its buffer is received into again.
  if (remote || host_fields_) settle(true);
  post_receives();

  const bool overlaps = ends_at_once && program_->chunks_out() > 1 && program_->independent();
  for (std::size_t chunk = 0; chunk < program_->chunks_out(); ++chunk) {
    launch_packing(chunk + lead);
    for (const Program::Step& step :
         std::ranges::equal_range(program_->packing(), chunk, {}, &Program::Step::chunk)) {
      if (step.side == Side::Host) program_->pack(step, bases_, nullptr);
    }
    if (stream_ && program_->chunks_out() > 1) {
      runtime_.backend->wait_event(packed_[chunk]->native);
    } else if (stream_ && (remote || (!stream && !ends_at_once))) {
      runtime_.backend->wait_stream(stream_.native);
    }
    send(chunk);
    while (overlaps && chunks_unpacked_ < program_->chunks_in() && arrived(chunks_unpacked_)) {
      unpack(chunks_unpacked_++);
    }
  }
  if (!ends_at_once) leases_.clear();
  between_calls_ = !ends_at_once;
}

bool Flight::arrived(std::size_t chunk) {
  return receives_.test(first_receive_[chunk], first_receive_[chunk + 1]);
}

bool Flight::progress() {
  const bool received = receives_.test(0, receives_.size());
  if (sends_.test(0, sends_.size()) && received) return true;
  for (Requests* requests : {&receives_, &sends_}) {
    for (std::size_t i = 0; i < requests->size(); ++i)
      mailbox_.watch(*requests, i, terms_.diagnosis(program_->terms()));
  }
  return false;
}

void Flight::read_notices() {
  const std::vector<Program::Peer>& peers = program_->peers();
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (peers[i].way != Way::Ipc) continue;
    const Notice& notice = notices_in_[i];
    bases_[peers[i].in.base] = ipc_.read(peers[i].rank, notice);
    if (notice.outbox != Notice::nothing) borrowed_.emplace_back(peers[i].rank, notice.outbox);
  }
}

void Flight::unpack(std::size_t chunk) {
  const Phase phase(runtime_.timeline.get(), "halo unpack", {}, 0, stream_);
  if (chunk == 0) read_notices();
  for (const Program::Step& step :
       std::ranges::equal_range(program_->unpacking(), chunk, {}, &Program::Step::chunk)) {
    program_->unpack(step, bases_, stream_.native);
  }
}

void Flight::end() {
  if (between_calls_) runtime_.streams.refuse_capture(users_stream_.native, "the end of an exchange");
  while (chunks_unpacked_ < program_->chunks_in()) {
    const std::size_t chunk = chunks_unpacked_++;
    {
      const Phase phase(runtime_.timeline.get(), "halo wait");
      mailbox_.wait(receives_, first_receive_[chunk], first_receive_[chunk + 1],
                    terms_.diagnosis(program_->terms()));
    }
    if (chunk == 0 && between_calls_) {
      // Work since `begin` may be reading what is about to change. Waiting only now lets MPI overlap it.
      if (!users_stream_ || host_fields_) runtime_.streams.wait(users_stream_);
      touch_fields(Access::ReadWrite);
    }
    unpack(chunk);
  }
  if (stream_ && users_stream_) {
    runtime_.streams.mark_again(unpacked_, stream_);
    unpacking_on_ = stream_.id;
  }
  mailbox_.wait(sends_, 0, sends_.size(), terms_.diagnosis(program_->terms()));
  if (stream_ && !users_stream_) runtime_.backend->wait_stream(stream_.native);
  leases_.clear();
  program_.reset();
}

}  // namespace twinmem::mpi::detail
