#include "program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/box_operations.hpp"

namespace twinmem::mpi::detail {
namespace {

std::size_t chunk_bytes_for(std::size_t bytes, const Program::Peer& peer) {
  if (peer.way == Way::Local || peer.way == Way::Ipc) return max_bytes;
  if (!peer.chunked || bytes < 2 * mib) return gib;  // MPI counts in int
  constexpr std::size_t enough_to_overlap = 32;
  return std::clamp(round_up(bytes / enough_to_overlap, 4 * kib), mib, gib);
}

/// Cuts a box into pieces of about `most` bytes, so that no piece holds up many chunks.
std::vector<BoxCopy> pieces_of(const BoxCopy& box, std::size_t most) {
  return split_box(box, box.combine == Combine::Replace ? most : max_bytes);
}

void move_into(Place& place, const Program::Message& message) {
  place.base = static_cast<std::uint32_t>(message.base);
  place.offset += message.offset;
}

}  // namespace

struct Program::Scheduled {
  std::size_t chunk;
  std::size_t group;
  Side side;
  BoxCopy box;
  std::size_t position = 0;

  auto step() const { return std::tuple(chunk, group, side); }
};

Scratch upload(std::span<const std::byte> bytes, int device) {
  Scratch memory = runtime().scratch.on_device(bytes.size(), device);
  const Copy copy = {memory.data(), bytes.data(), bytes.size()};
  if (!bytes.empty()) runtime().copier.copy({Side::Device, HostMemory::Pageable, device}, {&copy, 1}, {});
  return memory;
}

Program::Program(Key key, Terms terms, std::size_t number, std::vector<Peer> peers, const Recipe& recipe,
                 int device)
    : key_(std::move(key)),
      terms_(std::move(terms)),
      number_(number),
      peers_(std::move(peers)),
      reduction_(recipe.reduction),
      packing_writes_fields_(!recipe.own.empty()),
      independent_(recipe.independent) {
  place_messages(recipe);
  plan_packing(recipe);
  plan_unpacking(recipe);
  if (std::ranges::count(key_.fields, Side::Device, &FieldLayout::side) == 0) return;
  if (base_count_ > max_bases) {
    throw Error(fmt::format("twinmem: {} fields are too many for one exchange, which takes {}",
                            key_.fields.size(), max_bases - (base_count_ - key_.fields.size())));
  }
  device_boxes_ = upload(std::as_bytes(std::span(boxes_)), device);
}

Program::Message Program::place(Area area, std::size_t bytes, const Peer& peer) {
  std::size_t& used = area_bytes_[static_cast<std::size_t>(area)];
  const Message message = {base_of(area), used, bytes, chunk_bytes_for(bytes, peer)};
  used += round_up(bytes, granule_bytes);
  return message;
}

void Program::place_messages(const Recipe& recipe) {
  base_count_ = key_.fields.size() + areas;
  for (std::size_t i = 0; i < peers_.size(); ++i) {
    Peer& peer = peers_[i];
    const std::size_t out = recipe.out[i].bytes;
    const std::size_t in = recipe.in[i].bytes;
    if (peer.way == Way::Local) {
      peer.in = peer.out = place(Area::Local, out, peer);
    } else if (peer.way == Way::Ipc) {
      peer.out = place(Area::Outbox, out, peer);
      peer.in = {.base = base_count_++, .bytes = in};
    } else {
      peer.out = place(peer.way == Way::Staged ? Area::StagedOut : Area::DirectOut, out, peer);
      peer.in = place(peer.way == Way::Staged ? Area::StagedIn : Area::DirectIn, in, peer);
    }
    chunks_out_ = std::max(chunks_out_, peer.out.chunks());
    chunks_in_ = std::max(chunks_in_, peer.in.chunks());
  }
}

std::vector<Program::Step> Program::add_steps(std::vector<Scheduled> boxes) {
  // Within a step the order is kept, since a reduction finds each peer's box by its position.
  for (std::size_t i = 0; i < boxes.size(); ++i) boxes[i].position = i;
  std::ranges::sort(boxes, {}, [](const Scheduled& box) { return std::pair(box.step(), box.position); });
  std::vector<Step> steps;
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    if (i == 0 || boxes[i].step() != boxes[i - 1].step()) {
      steps.push_back({boxes[i].side, boxes[i].chunk, boxes_.size(), 0, 0});
    }
    ++steps.back().count;
    steps.back().largest_bytes = std::max(steps.back().largest_bytes, boxes[i].box.shape.bytes());
    boxes_.push_back(boxes[i].box);
  }
  return steps;
}

void Program::plan_packing(const Recipe& recipe) {
  std::vector<Scheduled> boxes;
  for (std::size_t i = 0; i < peers_.size(); ++i) {
    const Message& message = peers_[i].out;
    for (const BoxCopy& whole : recipe.out[i].boxes) {
      for (BoxCopy& box : pieces_of(whole, message.chunk_bytes)) {
        const std::size_t chunk = box.to.offset / message.chunk_bytes;
        move_into(box.to, message);
        boxes.push_back({chunk, 0, key_.fields[box.from.base].side, box});
      }
    }
  }
  for (const BoxCopy& box : recipe.own)
    boxes.push_back({chunks_out_ - 1, 0, key_.fields[box.from.base].side, box});
  packing_ = add_steps(std::move(boxes));
}

void Program::plan_unpacking(const Recipe& recipe) {
  std::vector<Scheduled> boxes;
  for (std::size_t i = 0; i < peers_.size(); ++i) {
    const Message& message = peers_[i].in;
    for (std::size_t j = 0; j < recipe.in[i].boxes.size(); ++j) {
      const BoxCopy& whole = recipe.in[i].boxes[j];
      // A reduction has a step for each field, with a box for each peer.
      for (BoxCopy& box : reduction_ ? std::vector{whole} : pieces_of(whole, message.chunk_bytes)) {
        const bool folds = box.combine != Combine::Replace;
        const std::size_t chunk =
            folds ? chunks_in_ - 1 : (end_of(box.from, box.shape) - 1) / message.chunk_bytes;
        const std::size_t group = recipe.groups.empty() ? 0 : recipe.groups[i][j];
        move_into(box.from, message);
        boxes.push_back({chunk, reduction_ ? j : group, key_.fields[box.to.base].side, box});
      }
    }
  }
  unpacking_ = add_steps(std::move(boxes));
}

const BoxCopy* Program::boxes_of(const Step& step) const {
  return (step.side == Side::Host ? boxes_.data() : reinterpret_cast<const BoxCopy*>(device_boxes_.data())) +
         step.first;
}

void Program::pack(const Step& step, std::span<void* const> bases, NativeStream stream) const {
  if (step.side == Side::Device) {
    runtime().backend->copy_boxes({boxes_of(step), step.count, step.largest_bytes}, bases, stream);
    return;
  }
  for (const BoxCopy& box : std::span(boxes_of(step), step.count)) copy_on_host(box, bases);
}

void Program::unpack(const Step& step, std::span<void* const> bases, NativeStream stream) const {
  if (!reduction_) {
    pack(step, bases, stream);
    return;
  }
  Reduction reduction = (*reduction_)[index_of(step.side)];
  reduction.boxes = boxes_of(step);
  if (step.largest_bytes == 0) return;
  if (step.side == Side::Host) {
    reduce_share(reduction, bases.data(), 0, 1);
  } else {
    const Shape& shape = boxes_[step.first].shape;
    runtime().backend->reduce(reduction, reduction.target_count * shape.planes * shape.row_bytes / 4, bases,
                              stream);
  }
}

}  // namespace twinmem::mpi::detail
