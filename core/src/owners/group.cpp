#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <vector>

#include <twinmem/advice.hpp>
#include <twinmem/group.hpp>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "blocks/first_launch.hpp"
#include "front/runtime.hpp"
#include "owners/free_ranges.hpp"

namespace twinmem {

using detail::BlockView;
using detail::Range;

namespace {

using Counter = std::atomic<std::uint64_t>;

/// A `Graph` replays the copies of the pages that were in use when `move_to` was recorded, and no others.
class CapturedMove final : public detail::GraphPart {
 public:
  CapturedMove(std::shared_ptr<const Counter> page_additions, std::string label)
      : page_additions_(std::move(page_additions)), recorded_(*page_additions_), label_(std::move(label)) {}

  void check() override {
    if (*page_additions_ == recorded_) return;
    throw Error(
        fmt::format("twinmem: launch of a Graph: group '{}' has objects on pages that its move_to in the "
                    "graph does not copy; make the graph again",
                    label_));
  }

 private:
  std::shared_ptr<const Counter> page_additions_;
  std::uint64_t recorded_;
  std::string label_;
};

}  // namespace

/// Places objects on pages, which it takes from chunks. A chunk is a block in the registry. Page numbers
/// leave gaps between chunks, and byte numbers leave gaps between pages, so free ranges merge only inside a
/// chunk or a page.
class Group::State {
 public:
  State(const GroupOptions& options, CallSite site)
      : runtime_(detail::runtime()),
        label_(options.label.empty() ? "Group" : options.label),
        options_{.kind = options.kind,
                 .label = label_,
                 .alignment = options.page_size,
                 .device = options.device.value_or(runtime_.streams.current_device()),
                 .pool = options.pool},
        site_(site),
        page_size_(options.page_size),
        alignment_(options.alignment) {
    if (!std::has_single_bit(page_size_) || page_size_ > detail::gib) {
      refuse(fmt::format("the page size {} is not a power of two up to 1 GiB", page_size_));
    }
    check_alignment(alignment_);
    runtime_.blocks.allocate(0, 1, options_, site_);  // An empty allocation checks the options.
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { clear(); }

  std::size_t page_size() const { return page_size_; }
  std::size_t pages() const {
    const std::scoped_lock lock(mutex_);
    return pages_in_use_;
  }

  void* allocate(std::size_t bytes, std::size_t alignment, std::size_t type_alignment) {
    detail::Recording::refuse("Group::allocate");
    check_alignment(alignment);
    check_alignment(type_alignment);
    if (bytes == 0) return nullptr;
    if (bytes > detail::max_bytes) detail::throw_size_overflow(bytes, 1);
    alignment = std::max({alignment, type_alignment, alignment_});
    const std::scoped_lock lock(mutex_);
    // A release must not allocate.
    released_objects_.reserve(std::bit_ceil(objects_.size() + released_objects_.size() + 1));
    std::optional<Object> object = place(bytes, alignment);
    // Released memory is reused after one device-wide wait, once there is enough of it to justify the wait.
    if (!object && released_bytes_ >= std::max(bytes, pages_held_ * page_size_ / 4)) {
      wait_and_reuse_released();
      object = place(bytes, alignment);
    }
    if (!object) {
      add_chunk(detail::divide_up(bytes, page_size_));
      object = place(bytes, alignment);
    }
    Chunk& chunk = chunks_.at(object->page / chunk_stride);
    std::byte* const address = chunk.first() + (object->page % chunk_stride * page_size_) + object->offset;
    try {
      const std::size_t first = chunk.block.offset_of(address);
      detail::TrackedAccesses::add_group_object({chunk.block, {first, first + bytes}});
      objects_.emplace(address, *object);
    } catch (...) {
      defer_reuse(*object);
      throw;
    }
    detail::FirstLaunch::note_new_block(address, bytes);
    ++chunk.objects;
    const std::size_t pages_before = pages_in_use_;
    for_each_page(*object, [&](std::uint32_t& users) { pages_in_use_ += users++ == 0 ? 1 : 0; });
    if (pages_in_use_ != pages_before) ++*page_additions_;
    return address;
  }

  void release(const void* ptr) {
    if (ptr == nullptr) return;
    detail::Recording::refuse("Group::release");
    const std::scoped_lock lock(mutex_);
    const BlockView block = runtime_.registry.find(ptr);
    const auto found = block ? objects_.find(Chunk::first_of(block) + block.offset_of(ptr)) : objects_.end();
    if (found == objects_.end()) {
      throw InvalidPointer(fmt::format(
          "twinmem: group '{}': release of {}: it is not the first byte of one of its live objects", label_,
          ptr));
    }
    const Object object = found->second;
    const std::size_t first = block.offset_of(ptr);
    const detail::BlockRange released = {block, {first, first + object.bytes}};
    detail::TrackedAccesses::remove_group_object(released);
    runtime_.members.before_release(released);
    detail::FirstLaunch::note_release(found->first, object.bytes);
    objects_.erase(found);
    for_each_page(object, [&](std::uint32_t& users) { pages_in_use_ -= --users == 0 ? 1 : 0; });
    defer_reuse(object);
    if (--chunks_.at(object.page / chunk_stride).objects == 0) release_chunk(object.page / chunk_stride);
  }

  void clear() noexcept {
    if (detail::unusable_after_fork()) return;
    const std::scoped_lock lock(mutex_);
    // All members are detached first, or one that points into another chunk would be reported as dangling.
    for (const auto& [number, chunk] : chunks_)
      runtime_.member_table.remove_all_in({chunk.block, {0, chunk.block.bytes}});
    for (const auto& entry : chunks_) runtime_.blocks.release_owned(entry.second.block, {});
    chunks_.clear();
    objects_.clear();
    released_objects_.clear();
    free_pages_ = {};
    free_bytes_ = {};
    pages_in_use_ = pages_held_ = released_bytes_ = 0;
  }

  void move_to(Side side, std::optional<int> device, Stream stream, CallSite site) {
    if (detail::Recording* const recording = detail::Recording::current())
      recording->part<CapturedMove>(page_additions_.get(), page_additions_, label_);
    const std::vector<Region> runs = runs_in_use();
    const AllocKind kind = options_.kind.value_or(runtime_.config.kind);
    if (device) detail::require_device(runtime_.backend->traits(), *device, "group", label_);
    if (!device || device == options_.device || kind == AllocKind::Mapped) {
      MemoryManager& manager = MemoryManager::instance();
      side == Side::Device ? manager.to_device(runs, stream, site) : manager.to_host(runs, stream, site);
    } else if (detail::pages_migrate(kind)) {
      runtime_.syncs.prefetch_to_device(runs, *device, stream);
    } else {
      refuse(fmt::format("its mirror is on device {}, so it cannot move to device {}", *options_.device,
                         *device));
    }
  }

  void advise(Advice advice, std::optional<int> device) {
    detail::advise_bytes(nullptr, 0, advice, device);  // An empty range checks the arguments.
    const std::scoped_lock lock(mutex_);
    const std::pair entry(advice, device);
    std::erase_if(advice_, [&](const auto& earlier) { return advice == Advice::None || earlier == entry; });
    if (advice != Advice::None) advice_.push_back(entry);
    for (const auto& [id, chunk] : chunks_)
      detail::advise_bytes(chunk.first(), chunk.block.bytes, advice, device);
  }

 private:
  static constexpr std::size_t chunk_stride = std::size_t{1} << 32U;

  struct Chunk {
    BlockView block;
    std::vector<std::uint32_t> users;  // It counts the objects on each page.
    std::size_t objects = 0;

    static std::byte* first_of(const BlockView& view) {
      return view.host != nullptr ? view.host : view.device;
    }
    std::byte* first() const { return first_of(block); }
  };

  struct Object {
    std::size_t page;
    std::size_t offset;
    std::size_t bytes;
  };

  [[noreturn]] void refuse(std::string_view reason) const {
    throw Error(fmt::format("twinmem: group '{}': {}", label_, reason));
  }
  void check_alignment(std::size_t alignment) const {
    if (!std::has_single_bit(alignment) || alignment > page_size_) {
      refuse(fmt::format("the alignment {} is not a power of two up to the page size, {}", alignment,
                         page_size_));
    }
  }

  bool shares_a_page(std::size_t bytes) const { return bytes < page_size_; }
  std::size_t pages_of(const Object& object) const { return detail::divide_up(object.bytes, page_size_); }
  std::size_t room_of(const Object& object) const {
    return shares_a_page(object.bytes) ? object.bytes : pages_of(object) * page_size_;
  }

  /// Returns the number of a page's first byte. It is twice the page's address, which leaves a gap after each
  /// page.
  std::size_t first_byte_number(std::size_t page) const {
    return 2 *
           (detail::address_of(chunks_.at(page / chunk_stride).first()) + (page % chunk_stride * page_size_));
  }

  template <class Visit>
  void for_each_page(const Object& object, const Visit& visit) {
    std::vector<std::uint32_t>& users = chunks_.at(object.page / chunk_stride).users;
    for (std::size_t i = 0; i < pages_of(object); ++i) visit(users[(object.page % chunk_stride) + i]);
  }

  std::optional<Object> place(std::size_t bytes, std::size_t alignment) {
    if (const auto number = shares_a_page(bytes) ? free_bytes_.allocate(bytes, alignment) : std::nullopt) {
      const std::size_t offset = *number % page_size_;
      const std::uintptr_t address = (*number - offset) / 2;
      for (const auto& [id, chunk] : chunks_) {
        const std::size_t inside = address - detail::address_of(chunk.first());
        if (inside < chunk.block.bytes)
          return Object{(id * chunk_stride) + (inside / page_size_), offset, bytes};
      }
    }
    const std::optional<std::size_t> page = free_pages_.allocate(detail::divide_up(bytes, page_size_), 1);
    if (!page) return std::nullopt;
    if (shares_a_page(bytes))
      free_bytes_.deallocate({first_byte_number(*page) + bytes, first_byte_number(*page) + page_size_});
    return Object{*page, 0, bytes};
  }

  void defer_reuse(const Object& object) noexcept {
    released_objects_.push_back(object);
    released_bytes_ += room_of(object);
  }

  void wait_and_reuse_released() {
    runtime_.streams.wait_all();
    released_bytes_ = 0;
    while (!released_objects_.empty()) {
      const Object object = released_objects_.back();
      released_objects_.pop_back();
      if (shares_a_page(object.bytes)) {
        const std::size_t first = first_byte_number(object.page) + object.offset;
        const Range merged = free_bytes_.deallocate({first, first + object.bytes});
        if (merged.size() != page_size_) continue;
        free_bytes_.remove(merged);
      }
      free_pages_.deallocate({object.page, object.page + pages_of(object)});
    }
  }

  /// Adds a chunk that triples the group, by at most 64 MiB, so that a few copies move all of it. If that
  /// much memory is not available, the chunk has only the `needed` pages.
  void add_chunk(std::size_t needed) {
    if (needed >= chunk_stride) detail::throw_size_overflow(needed, page_size_);
    const std::size_t wanted =
        std::clamp(2 * pages_held_ * page_size_, 256 * detail::kib, 64 * detail::mib) / page_size_;
    const auto take = [&](std::size_t pages) {
      return runtime_.blocks.allocate_owned(pages * page_size_, options_, site_);
    };
    BlockView block;
    try {
      block = take(std::max(needed, wanted));
    } catch (const OutOfMemory&) {
      if (wanted <= needed) throw;
      block = take(needed);
    }
    const std::size_t id = chunks_.empty() ? 0 : chunks_.rbegin()->first + 1;
    const std::size_t pages = block.bytes / page_size_;
    try {
      chunks_.emplace(id, Chunk{block, std::vector<std::uint32_t>(pages)});
      for (const auto& [advice, device] : advice_)
        detail::advise_bytes(Chunk::first_of(block), block.bytes, advice, device);
      free_pages_.deallocate({id * chunk_stride, (id * chunk_stride) + pages});
    } catch (...) {
      chunks_.erase(id);
      runtime_.blocks.release_owned(block, {});
      throw;
    }
    pages_held_ += pages;
  }

  /// The pool does not reuse the chunk's memory until the device has finished with it.
  void release_chunk(std::size_t id) noexcept {
    const Chunk& chunk = chunks_.at(id);
    std::erase_if(released_objects_, [&](const Object& object) { return object.page / chunk_stride == id; });
    const std::size_t first = first_byte_number(id * chunk_stride);
    free_bytes_.remove_within({first, first + (2 * chunk.block.bytes)});
    free_pages_.remove_within({id * chunk_stride, (id + 1) * chunk_stride});
    released_bytes_ = 0;
    for (const Object& object : released_objects_) released_bytes_ += room_of(object);
    pages_held_ -= chunk.users.size();
    runtime_.blocks.release_owned(chunk.block, {});
    chunks_.erase(id);
  }

  std::vector<Region> runs_in_use() const {
    const std::scoped_lock lock(mutex_);
    std::vector<Region> runs;
    for (const auto& [id, chunk] : chunks_) {
      for (std::size_t page = 0; page < chunk.users.size(); ++page) {
        if (chunk.users[page] == 0) continue;
        if (page == 0 || chunk.users[page - 1] == 0) runs.push_back({chunk.first() + (page * page_size_), 0});
        runs.back().bytes += page_size_;
      }
    }
    return runs;
  }

  detail::Runtime& runtime_;
  std::string label_;
  AllocOptions options_;
  CallSite site_;
  std::size_t page_size_;
  std::size_t alignment_;

  mutable detail::Mutex<detail::LockRank::Owner> mutex_;
  std::map<std::size_t, Chunk> chunks_;
  std::unordered_map<const void*, Object> objects_;
  std::vector<Object> released_objects_;  // The device may still be using these objects.
  detail::FreeRanges free_pages_;
  detail::FreeRanges free_bytes_;  // These are in the pages that small objects share.
  std::vector<std::pair<Advice, std::optional<int>>> advice_;
  std::size_t pages_in_use_ = 0;
  // It counts the allocations that put an object on an empty page.
  std::shared_ptr<Counter> page_additions_ = std::make_shared<Counter>(0);
  std::size_t pages_held_ = 0;
  std::size_t released_bytes_ = 0;
};

Group::Group(const GroupOptions& options, CallSite site) : state_(std::make_unique<State>(options, site)) {}
Group::Group(Group&& other) noexcept = default;
Group& Group::operator=(Group&& other) noexcept = default;
Group::~Group() {
  // The state is leaked, since another thread may have been changing it at the fork.
  if (detail::unusable_after_fork()) std::ignore = state_.release();
}

Group::State& Group::state() const {
  if (!state_) throw Error("twinmem: the Group has been moved from");
  return *state_;
}

void* Group::allocate_bytes(std::size_t bytes, std::size_t alignment, std::size_t type_alignment) {
  return state().allocate(bytes, alignment, type_alignment);
}
void Group::release(const void* ptr) { state().release(ptr); }
void Group::clear() noexcept {
  if (state_) state_->clear();
}
void Group::move_to(Side side, Stream stream, CallSite site) {
  state().move_to(side, std::nullopt, stream, site);
}
void Group::move_to(int device, Stream stream, CallSite site) {
  state().move_to(Side::Device, device, stream, site);
}
void Group::advise(Advice advice, std::optional<int> device) { state().advise(advice, device); }
std::size_t Group::page_size() const { return state().page_size(); }
std::size_t Group::pages() const { return state_ ? state_->pages() : 0; }

}  // namespace twinmem
