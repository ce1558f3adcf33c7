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

void Flight::abandon() noexcept {
  receives_.abandon();
  sends_.abandon();
  leases_.clear();
  // Kernels may be reading peers' memory, which is about to be unmapped.
  or_warn("abandoning an exchange", [&] { runtime_.streams.wait_all(); });
  program_.reset();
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
  const auto pinned = [&](std::size_t bytes) { return runtime_.pools.staging(bytes, device_); };
  const auto on_device = [&](std::size_t bytes) { return runtime_.pools.device_scratch(bytes, device_); };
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

void Flight::launch_packing() {
  const Program& program = *program_;
  if (!stream_) return;
  if (unpacking_on_ != no_stream && unpacking_on_ != stream_.id) {
    runtime_.backend->order_after(unpacked_->native, stream_.native);  // it may be reading the local buffer
  }
  packed_.resize(std::max(packed_.size(), program.chunks_out()));
  auto step = program.packing().begin();
  for (std::size_t chunk = 0; chunk < program.chunks_out(); ++chunk) {
    for (; step != program.packing().end() && step->chunk == chunk; ++step) {
      if (step->side == Side::Device) program.pack(*step, bases_, stream_.native);
    }
    if (program.chunks_out() > 1) runtime_.streams.mark_again(packed_[chunk], stream_);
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
      check(MPI_Irecv(into.data(), static_cast<int>(into.size()), MPI_BYTE, peer.rank, tag_, comm_.get(),
                      receives_.add(peer.rank)),
            "MPI_Irecv");
    }
    first_receive_.push_back(receives_.handles.size());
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
    check(MPI_Isend(from.data(), static_cast<int>(from.size()), MPI_BYTE, peer.rank, tag_, comm_.get(),
                    sends_.add(peer.rank)),
          "MPI_Isend");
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
  tag_ = wire_.take_tag(program_->number());
  receives_.clear();
  sends_.clear();
  first_receive_.assign(1, 0);
  chunks_unpacked_ = steps_unpacked_ = 0;
  const bool remote = std::ranges::any_of(program_->peers(),
                                          [](const Program::Peer& peer) { return peer.way != Way::Local; });

  set_bases();
  if (!stream || host_fields_) runtime_.streams.wait(stream);
  touch_fields(ends_at_once || program_->packing_writes_fields() ? Access::ReadWrite : Access::Read);
  launch_packing();
  // The last unpack must be over before its buffer is received into again.
  if (remote || host_fields_) settle(true);
  post_receives();

  const bool overlaps =
      ends_at_once && program_->chunks_out() > 1 && program_->key().call.operation == Operation::Forward;
  auto step = program_->packing().begin();
  for (std::size_t chunk = 0; chunk < program_->chunks_out(); ++chunk) {
    for (; step != program_->packing().end() && step->chunk == chunk; ++step) {
      if (step->side == Side::Host) program_->pack(*step, bases_, nullptr);
    }
    if (stream_ && program_->chunks_out() > 1) {
      runtime_.backend->wait_event(packed_[chunk]->native);
    } else if (stream_ && (remote || (!stream && !ends_at_once))) {
      runtime_.backend->wait_stream(stream_.native);
    }
    send(chunk);
    // Unpacking on the host could overwrite entries that are yet to be packed there.
    while (overlaps && !host_fields_ && chunks_unpacked_ < program_->chunks_in() &&
           arrived(chunks_unpacked_)) {
      unpack(chunks_unpacked_++);
    }
  }
  if (!ends_at_once) leases_.clear();
  between_calls_ = !ends_at_once;
}

bool Flight::arrived(std::size_t chunk) {
  return wire_.test(receives_, first_receive_[chunk], first_receive_[chunk + 1]);
}

bool Flight::progress() {
  const bool received = wire_.test(receives_, 0, receives_.handles.size());
  if (wire_.test(sends_, 0, sends_.handles.size()) && received) return true;
  for (const Program::Peer& peer : program_->peers()) wire_.watch(peer.rank, tag_, program_->terms());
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
  if (chunk == 0) read_notices();
  const std::span<const Program::Step> steps = program_->unpacking();
  for (; steps_unpacked_ < steps.size() && steps[steps_unpacked_].chunk == chunk; ++steps_unpacked_) {
    program_->unpack(steps[steps_unpacked_], bases_, stream_.native);
  }
}

void Flight::end() {
  while (chunks_unpacked_ < program_->chunks_in()) {
    const std::size_t chunk = chunks_unpacked_++;
    wire_.wait(receives_, first_receive_[chunk], first_receive_[chunk + 1], tag_, program_->terms());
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
  wire_.wait(sends_, 0, sends_.handles.size(), tag_, program_->terms());
  if (stream_ && !users_stream_) runtime_.backend->wait_stream(stream_.native);
  leases_.clear();
  program_.reset();
}

}  // namespace twinmem::mpi::detail
