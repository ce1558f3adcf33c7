#include "front/runtime.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include <twinmem/device.hpp>
#include <twinmem/error.hpp>

#include "base/locks.hpp"
#include "base/out_of_memory.hpp"
#include "base/process.hpp"
#include "base/warnings.hpp"

namespace twinmem {
namespace detail {
namespace {

constinit std::atomic<Runtime*> instance = nullptr;
constinit std::atomic<Runtime*> early = nullptr;
constinit std::atomic<Runtime*> newest = nullptr;
constinit Mutex<LockRank::Start> starting;

/// Holds the allocator's lock and those of the streams' caches across each fork, so that a child finds the
/// pools and the registry consistent. Other locks may be held for as long as a copy takes, so a child only
/// learns whether any of them was held.
void prepare_for_forks() {
  static thread_local Runtime* locked = nullptr;
  static thread_local AllocatorLock::mutex_type* allocator_lock = nullptr;
  const auto before = [] {
    locked = newest;
    allocator_lock = locked->pools.lock().release();
    locked->blocks.context().caches.lock_all();
  };
  static constexpr auto in_parent = [] {
    locked->blocks.context().caches.unlock_all();
    allocator_lock->unlock();
  };
  const auto in_child = [] {
    in_parent();
    if (CriticalSection::on_any_thread() || !locked->backend->traits().survives_fork)
      forked_in_unusable_state = true;
  };
  if (pthread_atfork(before, in_parent, in_child) != 0) warn("a child of fork may hang when it exits");
}

Runtime* make_runtime(const Config& settings) {
  if (Runtime* const replaced = newest; replaced != nullptr && replaced->timeline) replaced->timeline->stop();
  auto* const made = new Runtime(settings);
  if (newest.exchange(made) == nullptr) prepare_for_forks();
  set_out_of_memory_listener([](const FailedRequest& request, std::string_view message) noexcept {
    newest.load()->diagnostics.record_out_of_memory({request.label, current_site}, request.type,
                                                    request.bytes, message);
  });
  if (made->diagnostics.on() &&
      std::atexit([] { newest.load()->diagnostics.shut_down(Diagnostics::Shutdown::AtExit); }) != 0) {
    warn("diagnostics will not be written at exit; call finalize");
  }
  return made;
}

/// Starts a runtime in `instance` or `early`, unless the process's runtime has started.
[[gnu::noinline]] Runtime& start(const Config& settings, std::atomic<Runtime*>& slot) {
  stay_loaded(&instance);  // This precedes the lock, since a thread that loads a plug-in holds the loader's.
  const std::scoped_lock lock(starting);
  if (instance != nullptr) return *instance;
  slot = early != nullptr && early.load()->config == settings ? early.load() : make_runtime(settings);
  return *slot;
}

[[gnu::noinline]] Runtime& start(std::atomic<Runtime*>& slot) {
  const CriticalSection reading_settings;  // A warning handler that calls twinmem must find it running.
  return start(with_environment({}, environment()), slot);
}

}  // namespace

void Runtime::count_staged(std::string_view call, std::optional<Side> to, std::size_t bytes) {
  if (diagnostics.on()) diagnostics.staging().add(call, to, bytes);
}

Runtime* running() noexcept { return instance.load(std::memory_order_acquire); }

Runtime& runtime() {
  Runtime* const started = running();
  return started != nullptr ? *started : start(instance);
}

Runtime& intercepting_runtime() {
  Runtime* const started = newest_runtime();
  return started != nullptr ? *started : start(early);
}

Runtime* newest_runtime() noexcept { return newest.load(std::memory_order_acquire); }

Backend& runtime_backend() { return *runtime().backend; }

}  // namespace detail

void initialize(const Config& config) {
  const detail::CriticalSection reading_settings;
  const Config settings = detail::with_environment(config, detail::environment());
  if (detail::start(settings, detail::instance).config != settings) {
    throw Error(
        "twinmem: initialize: twinmem is already running with other settings; call it before any other use");
  }
}

const Config& config() { return detail::runtime().config; }

void finalize() {
  detail::Runtime* const runtime = detail::running();
  if (runtime == nullptr || detail::unusable_after_fork()) return;
  if (runtime->streams.any_device_used()) runtime->streams.wait_all();
  runtime->diagnostics.shut_down(detail::Diagnostics::Shutdown::AtFinalize);
  runtime->blocks.queries().warn_of_leaks();
  MemoryManager::instance().trim();
}

void start_report() { detail::runtime().diagnostics.start_report(); }

Report report() { return detail::runtime().diagnostics.report(); }

int device_count() { return detail::runtime().backend->traits().device_count; }

int current_device() { return detail::runtime().streams.current_device(); }

void set_device(int device) {
  detail::require_device(detail::runtime().backend->traits(), device, "set_device");
  detail::runtime().backend->devices().set_current(device);
}

MemoryType classify(const void* ptr) {
  return ptr == nullptr ? MemoryType::Null : detail::runtime().backend->memory().locate(ptr).type;
}

}  // namespace twinmem
