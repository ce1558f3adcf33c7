#include "exchange/pass_table.hpp"

#include <algorithm>
#include <array>

namespace twinmem::mpi::detail {
namespace {

Combine combine_of(ReductionKind kind) {
  if (kind == ReductionKind::Min) return Combine::Min;
  return kind == ReductionKind::Max ? Combine::Max : Combine::Sum;
}

}  // namespace

PassTable::PassTable(const Source& source, MessageLayout PeerMessages::* direction)
    : partials_(source.fields.size() - 1),
      position_extents_(source.stage.position_extents),
      sends_(direction == &PeerMessages::out) {
  for (const PeerMessages& peer : source.messages) {
    if ((peer.*direction).bytes != 0) messages_.push_back(peer.*direction);
  }
}

PassTable::Slot PassTable::slot_of(const Source& source, std::size_t number, std::optional<Side> writes_on) {
  Slot slot = {number, source.roles.reductions[number]};
  if (source.fields[source.roles.inputs].side == writes_on) slot.results = source.roles.inputs;
  if (slot.fields.where && source.fields[*slot.fields.where].side == writes_on)
    slot.place = slot.fields.where;
  return slot;
}

PassTable::Launch& PassTable::add_pass(const ReductionPass& pass, int device) {
  Launch& launch = launches_.emplace_back(Launch{pass.side, {.scalar = pass.scalar}, {}, pass.boxes});
  launch.pass.boxes = launch.boxes.data();
  launch.pass.box_count = static_cast<std::uint32_t>(pass.boxes.size());
  launch.pass.tiles = pass.tiles;
  if (!pass.boxes.empty()) launch.pass.first_box = pass.boxes.front();
  launch.pass.counted_entries = pass.counted_entries;
  launch.pass.ids = pass.ids;
  if (pass.side == Side::Host) return launch;

  launch.pass.workspace.blocks = PassWorkspace::blocks_for(pass.tiles);
  const std::span table = std::as_bytes(std::span(pass.boxes));
  const std::size_t workspace = round_up(table.size(), alignof(PartialResult));
  std::vector<std::byte> contents(workspace + launch.pass.workspace.bytes_for(pass.reductions.size()));
  std::ranges::copy(table, contents.begin());
  launch.on_device = upload_to_scratch(contents, device);
  launch.pass.boxes = reinterpret_cast<const ReducedBox*>(launch.on_device.data());
  launch.pass.workspace.memory = launch.on_device.data() + workspace;
  return launch;
}

void PassTable::add_merge(Side side, const Slot& slot, bool keeps_partials) {
  auto launch = std::ranges::find_if(launches_, [&](const Launch& one) {
    return one.side == side && one.slots.size() < max_reductions_per_pass;
  });
  if (launch == launches_.end())
    launch =
        launches_.insert(launch, {side, {.task = FieldPass::Task::Merge, .keeps_partials = keeps_partials}});
  launch->slots.push_back(slot);
}

std::unique_ptr<PassTable> PassTable::for_sending(const Source& source, int device) {
  auto table = std::make_unique<PassTable>(source, &PeerMessages::out);
  for (const ReductionPass& pass : source.stage.passes) {
    Launch& launch = table->add_pass(pass, device);
    for (const std::size_t number : pass.reductions)
      launch.slots.push_back(
          slot_of(source, number, source.messages.empty() ? std::optional(pass.side) : std::nullopt));
  }
  for (std::size_t number = 0; source.stage.passes.empty() && number < source.roles.reductions.size();
       ++number)
    table->add_merge(source.fields.back().side, slot_of(source, number, std::nullopt), false);
  return table;
}

// In the last stage, each side that has results merges for itself, so neither may change the partials.
std::unique_ptr<PassTable> PassTable::for_receiving(const Source& source) {
  auto table = std::make_unique<PassTable>(source, &PeerMessages::in);
  const auto write_results = [&](std::size_t number, std::optional<Side> except_on) {
    for (const Side side : {Side::Host, Side::Device}) {
      const Slot slot = slot_of(source, number, side);
      if (side != except_on && (slot.results || slot.place)) table->add_merge(side, slot, false);
    }
  };
  if (source.messages.empty()) {
    // With no peers, each pass has written the results on its own side.
    for (const ReductionPass& pass : source.stage.passes) {
      for (const std::size_t number : pass.reductions) write_results(number, pass.side);
    }
    return table;
  }
  for (std::size_t number = 0; number < source.roles.reductions.size(); ++number) {
    if (source.stage.is_last) {
      write_results(number, std::nullopt);
    } else {
      table->add_merge(source.fields.back().side, slot_of(source, number, std::nullopt), true);
    }
  }
  return table;
}

bool PassTable::has_work(std::size_t chunk, Side side) const {
  return chunk == 0 && std::ranges::count(launches_, side, &Launch::side) != 0;
}

void PassTable::run(std::size_t /*chunk*/, Side side, std::span<void* const> bases, const StreamRef& stream,
                    const std::uint64_t* rounds, const CompletionFlag& completion) const {
  PassMessages messages = {sends_, 0, rounds};
  for (const MessageLayout& message : messages_)
    messages.of_peers[messages.count++] = {static_cast<std::byte*>(bases[message.base]) + message.offset,
                                           message.buffer_stride};
  for (const Launch& launch : launches_) {
    if (launch.side != side) continue;
    FieldPass pass = launch.pass;
    pass.messages = messages;
    std::ranges::copy(position_extents_, std::begin(pass.position_extents));
    const auto read = [&](std::size_t field) {
      return launch.boxes.empty() ? nullptr : static_cast<const std::byte*>(bases[field]);
    };
    for (const auto& [number, fields, results, place] : launch.slots) {
      pass.reductions[pass.count++] = {combine_of(fields.kind),
                                       fields.kind == ReductionKind::Dot,
                                       fields.where.has_value(),
                                       static_cast<std::uint32_t>(number),
                                       {read(fields.first), read(fields.second)},
                                       static_cast<PartialResult*>(bases[partials_]) + number,
                                       results ? static_cast<double*>(bases[*results]) + number : nullptr,
                                       place ? static_cast<std::int64_t*>(bases[*place]) : nullptr};
    }
    if (side == Side::Host) {
      run_pass_on_host(pass);
    } else {
      communication().run_pass(pass, stream.native);
    }
  }
  if (completion) communication().queue_stream_mem_ops({&completion.step, 1}, stream.native);
}

std::size_t PassTable::bytes() const {
  std::size_t bytes = 0;
  for (const Launch& launch : launches_) bytes += launch.on_device.bytes();
  return bytes;
}

void PassTable::release_idle() noexcept {
  for (Launch& launch : launches_) launch.on_device.release_idle();
}

}  // namespace twinmem::mpi::detail
