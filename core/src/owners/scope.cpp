#include <fmt/core.h>

#include <mutex>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include <twinmem/scope.hpp>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem {

/// Lists the scope's blocks by record and version. If the program releases one of them directly, a later
/// block that reuses the record is therefore not mistaken for it.
class Scope::State {
 public:
  explicit State(const ScopeOptions& options) : label_(options.label), leftovers_(options.leftovers) {
    const std::scoped_lock lock(all().mutex);
    all().scopes.insert(this);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (detail::unusable_after_fork()) return;
    {
      const std::scoped_lock lock(all().mutex);
      all().scopes.erase(this);
    }
    if (leftovers_ == Leftovers::Release) {
      for (const auto& entry : blocks_) detail::running()->blocks.release_owned(entry.second, {});
    } else if (size() != 0) {
      detail::or_warn("the end of a Scope", [&] {
        const std::string list = detail::running()->blocks.queries().list(
            [&](const detail::BlockView& block) { return owns(block); });
        detail::warn(fmt::format("{} ended with {} block(s) not released: {}", title(), size(), list));
      });
    }
  }

  void* allocate(std::size_t bytes, std::size_t type_alignment, AllocOptions options, CallSite site) {
    if (options.label.empty()) options.label = label_;
    detail::Runtime& runtime = detail::runtime();
    void* const ptr = runtime.allocate(bytes, type_alignment, options, site);
    if (ptr == nullptr) return nullptr;
    runtime.resizer.set_listener(&keep_resized_block);
    const detail::BlockView block = runtime.registry.find(ptr);
    try {
      const std::scoped_lock lock(mutex_);
      blocks_[block.record] = block;
    } catch (...) {
      runtime.blocks.release(ptr, options.stream);
      throw;
    }
    return ptr;
  }

  void release(const void* ptr, Stream stream) {
    if (ptr == nullptr) return;
    detail::Runtime& runtime = detail::runtime();
    const detail::BlockView block = runtime.registry.find(ptr);
    {
      const std::scoped_lock lock(mutex_);
      if (!block || !owns(block) || block.offset_of(ptr) != 0) {
        throw InvalidPointer(
            fmt::format("twinmem: {}: release of {}: {}", title(), ptr,
                        !block ? "no live block is there"
                               : runtime.blocks.queries().describe(block) +
                                     (owns(block) ? " starts before that" : " is not its own")));
      }
      blocks_.erase(block.record);
    }
    runtime.blocks.release(ptr, stream);
  }

  std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return static_cast<std::size_t>(std::ranges::count_if(
        blocks_, [](const auto& entry) { return entry.first->version.load() == entry.second.version; }));
  }

 private:
  struct AllScopes {
    detail::Mutex<detail::LockRank::ScopeList> mutex;
    std::unordered_set<State*> scopes;
  };
  static AllScopes& all() {
    static auto* const scopes = new AllScopes;  // It is never destroyed, since a static scope may outlive it.
    return *scopes;
  }

  /// Gives the block that a resize has made to the scope that owns the old block, if any does.
  static void keep_resized_block(const detail::BlockView& old, const detail::BlockView& resized) {
    const std::scoped_lock list_lock(all().mutex);
    for (State* const scope : all().scopes) {
      const std::scoped_lock lock(scope->mutex_);
      if (scope->owns(old)) scope->blocks_[resized.record] = resized;
    }
  }

  std::string title() const { return label_.empty() ? "a Scope" : fmt::format("scope '{}'", label_); }
  bool owns(const detail::BlockView& block) const {
    const auto found = blocks_.find(block.record);
    return found != blocks_.end() && found->second.version == block.version;
  }

  std::string label_;
  Leftovers leftovers_;
  mutable detail::Mutex<detail::LockRank::Owner> mutex_;
  std::unordered_map<const detail::Record*, detail::BlockView> blocks_;
};

Scope::Scope() : Scope(ScopeOptions{}) {}
Scope::Scope(const ScopeOptions& options) : state_(std::make_unique<State>(options)) {}
Scope::Scope(Scope&& other) noexcept = default;
Scope& Scope::operator=(Scope&& other) noexcept = default;
Scope::~Scope() {
  // The state is leaked, since another thread may have been changing it at the fork.
  if (detail::unusable_after_fork()) std::ignore = state_.release();
}

Scope::State& Scope::state() const {
  if (!state_) throw Error("twinmem: the Scope has been moved from");
  return *state_;
}

void* Scope::allocate_bytes(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                            CallSite site) {
  return state().allocate(bytes, type_alignment, options, site);
}
void Scope::release(const void* ptr, Stream stream) { state().release(ptr, stream); }
std::size_t Scope::size() const { return state_ ? state_->size() : 0; }

}  // namespace twinmem
