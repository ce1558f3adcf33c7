#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <twinmem/config.hpp>
#include <twinmem/types.hpp>

#include "base/arena_command.hpp"
#include "base/backend_traits.hpp"
#include "base/box.hpp"
#include "base/combine.hpp"
#include "base/flags.hpp"
#include "base/graph_capture.hpp"
#include "base/partition.hpp"
#include "base/stream_ref.hpp"

namespace twinmem::detail {

enum class Space : std::uint8_t { Device, Pinned, Unified, Pageable };

constexpr MemoryType type_of(Space space) {
  constexpr std::array types = {MemoryType::Device, MemoryType::Pinned, MemoryType::Unified,
                                MemoryType::Pageable};
  return types[static_cast<std::size_t>(space)];
}

enum class Pinning : std::uint8_t { Done, AlreadyPinned, Refused };

struct Location {
  MemoryType type;
  int device;
};

/// A thread's choice of a device, or the lack of one, in a backend's own terms.
using DeviceChoice = std::uintptr_t;

using Clock = std::chrono::steady_clock;

/// A point on a stream, for the timeline.
class Stamp {
 public:
  Stamp() = default;
  Stamp(const Stamp&) = delete;
  Stamp& operator=(const Stamp&) = delete;
  virtual ~Stamp() = default;

  /// When the stream passed it, if it has. Never blocks, or moves a simulated stream along.
  virtual std::optional<Clock::time_point> time() const = 0;
};

/// A device, as core sees it. Thread-safe. Failures throw `Error` unless a result says otherwise, streams are
/// never null, and no call changes the caller's device unless its name says so.
class Backend {
 public:
  explicit Backend(BackendTraits traits) : traits_(traits) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  const BackendTraits& traits() const { return traits_; }

  /// True once the process is exiting, and device work is left undone.
  virtual bool exiting() const { return false; }
  /// The same, with a warning.
  virtual bool too_late() { return false; }

  virtual int current_device() = 0;
  virtual void set_device(int device) = 0;
  /// For threads that have chosen none.
  virtual void set_default_device(int device) = 0;
  /// For `DeviceScope`.
  virtual DeviceChoice enter_device(int device) = 0;
  virtual void leave_device(DeviceChoice before) noexcept = 0;
  virtual std::size_t capacity(int device) = 0;
  /// Its product name, for people.
  virtual std::string model(int /*device*/) { return std::string(traits_.name); }
  /// The same in every process that uses this device, and in no other.
  virtual DeviceIdentity identity(int /*device*/) { return {}; }
  /// Whether the host may touch managed memory while the device is busy.
  virtual bool shares_managed_memory(int device) = 0;
  /// Call before kernels are given plain host memory. Gives the reason if they could not use it.
  virtual std::optional<std::string_view> admit_system_memory(int /*device*/) { return std::nullopt; }

  /// Null when there is no room. Pinned memory has the same address on every device.
  virtual void* allocate(Space space, std::size_t bytes, int device) = 0;
  /// Does not wait for work that uses the memory.
  virtual void deallocate(Space space, void* memory, std::size_t bytes, int device) noexcept = 0;
  virtual Pinning pin(void* memory, std::size_t bytes, int device) = 0;
  virtual void unpin(void* memory, int device) noexcept = 0;
  /// Overwrites recycled device memory, so that it never passes for synced data. With a null stream, at once.
  virtual void poison(void* /*memory*/, std::size_t /*bytes*/, NativeStream /*stream*/) noexcept {}
  virtual Location locate(const void* address) = 0;

  /// Device memory that other processes can open. Null if there is no room, or no such thing here.
  virtual void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) = 0;
  virtual void deallocate_shared(void* memory, int device) noexcept = 0;
  /// Null if kernels on `device` cannot reach it. It is closed before its owner frees it.
  virtual void* open_shared(const SharedHandle& handle, int device) = 0;
  virtual void close_shared(void* memory, int device) noexcept = 0;

  virtual NativeStream create_stream(int device) = 0;
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  /// Never zero, and never shared by two streams, as handles can be.
  virtual std::uint64_t stream_id(NativeStream stream) = 0;
  virtual int stream_device(NativeStream stream) = 0;
  virtual bool capturing(NativeStream stream) = 0;
  /// Never blocks.
  virtual bool idle(NativeStream stream) = 0;
  virtual void wait_stream(NativeStream stream) = 0;
  virtual void wait_device(int device) = 0;
  /// It runs once, so the stream is not being captured.
  virtual void enqueue(NativeStream stream, std::function<void()> host_work) = 0;
  /// The same, for work that outlives every run of it. It can be captured.
  virtual void call(NativeStream stream, const std::function<void()>& host_work) = 0;

  /// Null where work runs as it is submitted.
  virtual std::unique_ptr<Stamp> stamp(NativeStream /*stream*/) { return nullptr; }
  /// Named spans of the calling thread, for the vendor's profiler.
  virtual void push_range(const std::string& /*name*/) noexcept {}
  virtual void pop_range() noexcept {}

  /// An event is recorded only on streams of its own device.
  virtual NativeEvent create_event(int device) = 0;
  virtual void destroy_event(NativeEvent event) noexcept = 0;
  virtual void record(NativeEvent event, NativeStream stream) = 0;
  virtual bool done(NativeEvent event) = 0;
  /// The same, but a simulated device never runs work on the caller's thread, where it might block.
  virtual bool glance(NativeEvent event) { return done(event); }
  virtual void wait_event(NativeEvent event) = 0;
  virtual void order_after(NativeEvent event, NativeStream stream) = 0;

  /// False if the driver refuses the range, as it does one that is only partly pinned.
  /// A pageable source may be read at once, ahead of the stream.
  [[nodiscard]] virtual bool try_copy(const Copy& copy, NativeStream stream) = 0;

  // The rest take only addresses that kernels on the stream's device can use.

  /// In any order.
  virtual void copy_many(std::span<const Copy> copies, NativeStream stream) = 0;
  /// Bases 0 and 1 are `to` and `from`.
  virtual void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) = 0;
  /// One launch. The table stays in place until the stream has passed it.
  virtual void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) = 0;
  /// It writes at most `values` numbers.
  virtual void reduce(const Reduction& reduction, std::size_t values, std::span<void* const> bases,
                      NativeStream stream) = 0;
  virtual void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) = 0;
  virtual void run(const ArenaCommand& command, NativeStream stream) = 0;
  virtual void run_partition(const Partition& partition, NativeStream stream) = 0;

  // Graphs and flags, which only a discrete backend has. The others throw.
  virtual std::unique_ptr<GraphCapture> begin_capture(NativeStream stream);
  /// Makes a graph of the launches and flag steps that `work` gives to `stream`, which nothing else may be
  /// using. By default it captures them.
  virtual std::unique_ptr<Replay> build_graph(NativeStream stream, const std::function<void()>& work);
  /// Identifies the capture that the stream is in, for the life of the process. Zero if it is in none.
  virtual std::uint64_t capture_id(NativeStream /*stream*/) { return 0; }
  /// Keeps `object` until the graph that the stream is capturing, its copies and all their launches have
  /// ended. Its destructor may run on a thread of the driver, so it must not block or call the driver.
  virtual void keep_with_graph(NativeStream stream, std::shared_ptr<void> object);
  virtual bool supports_stream_mem_ops(int /*device*/) { return false; }
  virtual void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream);
  virtual void signal(const Signal& signal, NativeStream stream);
  /// Other processes depend on this stream. A simulated one runs by itself from now on.
  virtual void let_simulated_stream_run(NativeStream /*stream*/) {}
  /// A kernel's first launch may wait for every stream, which this does in its place.
  virtual void load_kernels(int /*device*/) {}

  // Hints for managed memory, and for system memory.

  virtual void migrate(const void* memory, std::size_t bytes, Side to, int device, NativeStream stream) = 0;
  /// `Advice::None` clears that of every device.
  virtual void advise(const void* memory, std::size_t bytes, Advice advice, int device) = 0;

 private:
  BackendTraits traits_;
};

/// Makes a device current while it lives, for code that is not twinmem's. A thread that had chosen none is
/// left so.
class DeviceScope {
 public:
  DeviceScope(Backend& backend, int device) : backend_(backend), before_(backend.enter_device(device)) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { backend_.leave_device(before_); }

 private:
  Backend& backend_;
  DeviceChoice before_;
};

/// Starts the runtime if need be.
Backend& running_backend();

/// Defined by the one file that knows all backends.
std::unique_ptr<Backend> make_backend(const Config& config);

}  // namespace twinmem::detail
