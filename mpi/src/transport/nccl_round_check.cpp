#include "transport/nccl_round_check.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

constexpr Shape one_header = {sizeof(Flag)};

}  // namespace

NcclRoundCheck::NcclRoundCheck(const Messages& messages, const ConnectionContext& context)
    : header_(context.id),
      counts_on_device_(upload_to_scratch(std::vector<std::byte>(sizeof(Counts)), context.device)) {
  std::vector<BoxCopy> boxes;
  for (const PeerMessages& peer : messages.peers) {
    if (peer.rank == context.comm.rank) continue;
    if (peer.out.bytes != 0) {
      auto* const message = static_cast<std::byte*>(context.bases[peer.out.base]) + peer.out.offset;
      runtime().copier.copy({Side::Device, HostMemory::Pageable, context.device},
                            Copy{message - header_bytes, &header_, sizeof header_}, {});
    }
    if (peer.in.bytes == 0) continue;
    for (const Combine combine : {Combine::Min, Combine::Max}) {
      boxes.push_back({dense(one_header, boxes.size() * sizeof(Flag), 0),
                       dense(one_header, peer.in.offset - header_bytes, 1), one_header, combine,
                       Scalar::UInt64});
    }
  }
  boxes_ = upload_to_scratch(std::as_bytes(std::span(boxes)), context.device);
  on_host_ = runtime().scratch.pinned(sizeof(Counts) + (boxes.size() * sizeof(Flag)), context.device);
  counts_in(on_host_) = {};
  seen_ = {reinterpret_cast<Flag*>(on_host_.data() + sizeof(Counts)), boxes.size()};
  std::ranges::fill(seen_, header_);
  bases_ = {seen_.data(), context.bases[messages.in.base]};
}

void NcclRoundCheck::count(Flag Counts::* which, const StreamRef& stream) const {
  Counts& on_host = counts_in(on_host_);
  communication().signal_round(
      {&(counts_in(counts_on_device_).*which), &(on_host.*which), &on_host.never_set, nullptr, 0},
      stream.native);
}

void NcclRoundCheck::after_nccl(const StreamRef& stream) const {
  if (!seen_.empty()) {
    communication().copy_boxes(
        {reinterpret_cast<const BoxCopy*>(boxes_.data()), seen_.size(), one_header.bytes()}, bases_,
        stream.native);
  }
  count(&Counts::complete, stream);
}

Progress NcclRoundCheck::progress() const {
  const std::uint64_t complete = read_flag(counts_in(on_host_).complete);
  return {read_flag(counts_in(on_host_).begun), complete};
}

bool NcclRoundCheck::has_seen_wrong_header() const {
  return std::ranges::any_of(seen_, [&](const Flag& header) { return read_flag(header) != header_; });
}

void NcclRoundCheck::release_idle() noexcept {
  for (ScratchMemory* memory : {&counts_on_device_, &on_host_, &boxes_}) memory->release_idle();
}

}  // namespace twinmem::mpi::detail
