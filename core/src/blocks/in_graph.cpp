// Blocks that are allocated or released inside the work of a `Graph`.

#include <algorithm>
#include <vector>

#include <bit>
#include "base/naming.hpp"
#include "base/warnings.hpp"
#include "blocks/blocks.hpp"

namespace twinmem::detail {

/// The blocks that were allocated inside one graph. Each launch uses them, so one that is released inside
/// stays live, as the graph's own, until the graph ends.
class Blocks::InGraph final : public Replayed {
 public:
  struct Entry {
    BlockView block;
    std::string label;
    bool reusable;  ///< by a request that differs only in its size
    bool released = false;
    NativeStream released_on = nullptr;
  };

  explicit InGraph(Blocks& blocks) : blocks_(blocks) {}
  InGraph(const InGraph&) = delete;
  InGraph& operator=(const InGraph&) = delete;
  ~InGraph() override {
    for (const Entry& entry : entries_) {
      if (entry.released) blocks_.release_own(entry.block, {});
    }
  }

  void check() override {
    for (const Entry& entry : entries_) {
      if (is_live(entry.block)) continue;
      throw InvalidPointer(
          fmt::format("twinmem: launch of a Graph: a block{} that was allocated in its work has been "
                      "released or resized; make the graph again",
                      in_quotes(entry.label)));
    }
  }
  void after(const StreamRef& stream) override {
    for (const Entry& entry : entries_) entry.block.record->note_work_on(stream.id);
  }

  std::vector<Entry>& entries() { return entries_; }

 private:
  Blocks& blocks_;
  std::vector<Entry> entries_;
};

[[gnu::cold, gnu::noinline]] void* Blocks::allocate_in_graph(Recording& recording, std::size_t bytes,
                                                             std::size_t type_alignment,
                                                             const AllocOptions& options, CallSite site) {
  std::vector<InGraph::Entry>& entries = recording.part<InGraph>(this, *this).entries();
  const Placement placement = placement_of("allocate", options.kind.value_or(config_.kind), options);
  const bool reusable = placement.kind == AllocKind::Device && options.pool == nullptr;
  // Only its own stream is known to follow a block's last use.
  const auto spare = std::ranges::find_if(entries, [&](const InGraph::Entry& entry) {
    return entry.reusable && entry.released_on != nullptr && entry.released_on == options.stream.native() &&
           entry.block.bytes == bytes && entry.block.placement.device_id == placement.device_id &&
           entry.label == options.label &&
           address_of(entry.block.device) % std::max(options.alignment, type_alignment) == 0;
  });
  if (reusable && spare != entries.end()) {
    spare->released = false;
    spare->released_on = nullptr;
    return spare->block.device;
  }

  InGraph::Entry entry = {{}, std::string(options.label), reusable};
  entries.reserve(std::bit_ceil(entries.size() + 1));
  const Recording::Pause pause;
  AllocOptions for_any_stream = options;
  for_any_stream.stream = {};
  void* const ptr = allocate(bytes, type_alignment, for_any_stream, site);
  entry.block = registry_.find(ptr);
  if (entry.block) entries.push_back(std::move(entry));
  return ptr;
}

[[gnu::cold, gnu::noinline]] bool Blocks::release_in_graph(Recording& recording, const BlockView& block,
                                                           Stream stream) noexcept {
  try {
    for (InGraph::Entry& entry : recording.part<InGraph>(this, *this).entries()) {
      if (entry.block.record != block.record || entry.block.version != block.version) continue;
      if (std::exchange(entry.released, true)) {
        warn("release", fmt::format("{} was released already", describe(block)));
      }
      entry.released_on = stream.native();
      return true;
    }
    if (is_live(block)) {
      recording.spoil(
          fmt::format("it releases {}, which it did not allocate; release that outside", describe(block)));
    }
  } catch (const std::exception& error) {
    recording.spoil(error.what());
  }
  return false;
}

}  // namespace twinmem::detail
