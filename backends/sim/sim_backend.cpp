#include "sim/sim_backend.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <map>
#include <thread>

#include <twinmem/error.hpp>
#include <twinmem/sim.hpp>

#include <unistd.h>
#include <bit>
#include <cstdlib>
#include "base/backend.hpp"
#include "base/box_operations.hpp"
#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/shared_memory.hpp"
#include "base/warnings.hpp"
#include "sim/address_space.hpp"
#include "sim/page_advice.hpp"
#include "sim/sim_streams.hpp"

namespace twinmem::detail {
namespace {

using sim::Call;

/// One more than its device, or zero if it has chosen none.
thread_local DeviceChoice thread_choice = 0;
thread_local bool in_stream_work = false;

/// On a GPU this would be forbidden, and here it would wait for itself.
void refuse_in_stream_work() {
  if (in_stream_work) throw Error("twinmem: sim: work given to enqueue must not call twinmem");
}

/// Counts calls, and fails those that a test has asked to fail.
class Faults {
 public:
  void plan(const sim::Failure& failure) {
    const std::scoped_lock lock(mutex_);
    of(failure.call).planned = failure;
  }
  std::size_t calls(Call call) {
    const std::scoped_lock lock(mutex_);
    return of(call).calls;
  }
  bool strikes(Call call) {
    const std::scoped_lock lock(mutex_);
    ++of(call).calls;
    sim::Failure& planned = of(call).planned;
    if (planned.times == 0) return false;
    const bool now = planned.after == 0;
    --(now ? planned.times : planned.after);
    return now;
  }
  void check(Call call, std::string_view what) {
    refuse_in_stream_work();
    if (strikes(call)) throw Error(fmt::format("twinmem: sim: injected failure of {}", what));
  }

 private:
  struct Kind {
    std::size_t calls = 0;
    sim::Failure planned = {.call = {}, .times = 0};
  };
  Kind& of(Call call) { return kinds_.at(static_cast<std::size_t>(call)); }

  Mutex<LockRank::Leaf> mutex_;
  std::array<Kind, static_cast<std::size_t>(Call::Flag) + 1> kinds_;
};

class QueuedStamp final : public Stamp {
 public:
  std::function<void()> passing() const {
    return [passed = passed_] { *passed = Clock::now(); };
  }
  std::optional<Clock::time_point> time() const override {
    const Clock::time_point passed = *passed_;
    return passed == Clock::time_point() ? std::nullopt : std::optional(passed);
  }

 private:
  std::shared_ptr<std::atomic<Clock::time_point>> passed_ =
      std::make_shared<std::atomic<Clock::time_point>>();
};

class SimBackend final : public Backend {
 public:
  explicit SimBackend(const Config& config)
      : Backend({.name = "sim", .device_count = config.sim_devices, .simulated = true}),
        capacity_(config.sim_capacity),
        memory_(config.sim_devices, capacity_),
        scheduler_(config.sim_seed),
        streams_(*this, scheduler_) {}

  Faults& faults() { return faults_; }
  const PageAdvice& advice() const { return advice_; }

  int current_device() override {
    return thread_choice == 0 ? default_device_.load() : static_cast<int>(thread_choice - 1);
  }
  void set_device(int device) override { thread_choice = static_cast<DeviceChoice>(device) + 1; }
  void set_default_device(int device) override { default_device_ = device; }
  DeviceChoice enter_device(int device) override {
    const DeviceChoice before = thread_choice;
    set_device(device);
    return before;
  }
  void leave_device(DeviceChoice before) noexcept override { thread_choice = before; }
  std::size_t capacity(int /*device*/) override { return capacity_; }
  /// Processes on one machine share its simulated devices.
  DeviceIdentity identity(int device) override {
    std::array<char, 256> host = {};
    gethostname(host.data(), host.size() - 1);
    return std::bit_cast<DeviceIdentity>(std::array<std::uint64_t, 2>{
        std::hash<std::string_view>()(host.data()), static_cast<std::uint64_t>(device)});
  }
  bool shares_managed_memory(int /*device*/) override { return true; }

  /// Only a program that asks for a coherent device gets one, so that others still have their kernels
  /// checked.
  std::optional<std::string_view> admit_system_memory(int /*device*/) override {
    coherent_ = true;
    return std::nullopt;
  }

  void* allocate(Space space, std::size_t bytes, int device) override {
    return faults_.strikes(Call::Allocate) ? nullptr : memory_.allocate(space, bytes, device);
  }
  void deallocate(Space /*space*/, void* memory, std::size_t /*bytes*/, int /*device*/) noexcept override {
    memory_.deallocate(memory);
  }
  Pinning pin(void* memory, std::size_t bytes, int /*device*/) override {
    return faults_.strikes(Call::Allocate) ? Pinning::Refused : memory_.pin(memory, bytes);
  }
  void unpin(void* memory, int /*device*/) noexcept override { memory_.unpin(memory); }
  Location locate(const void* address) override { return memory_.locate(address); }

  void poison(void* memory, std::size_t bytes, NativeStream stream) noexcept override {
    const auto overwrite = [=] { std::memset(memory, 0xFF, bytes); };  // NaN, as floats of any width
    if (stream == nullptr) {
      overwrite();
    } else {
      or_warn("sim", [&] { streams_.submit(stream, {overwrite}); });
    }
  }

  void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) override {
    std::unique_ptr<SharedMemory> memory =
        faults_.strikes(Call::Share) ? nullptr : SharedMemory::create(bytes);
    if (memory) handle = memory->handle();
    return as_device_memory(std::move(memory), device);
  }
  void deallocate_shared(void* memory, int device) noexcept override { close_shared(memory, device); }
  void* open_shared(const SharedHandle& handle, int device) override {
    return faults_.strikes(Call::Share) ? nullptr : as_device_memory(SharedMemory::open(handle), device);
  }
  void close_shared(void* memory, int /*device*/) noexcept override {
    memory_.unpin(memory);
    const std::scoped_lock lock(mutex_);
    shared_.erase(memory);
  }

  NativeStream create_stream(int device) override { return streams_.create(device); }
  void destroy_stream(NativeStream stream) noexcept override { streams_.destroy(stream); }
  std::uint64_t stream_id(NativeStream stream) override {
    return streams_.uncaptured_queue(stream, "asking for a stream's id")->id();
  }
  int stream_device(NativeStream stream) override { return streams_.queue(stream)->device(); }
  bool capturing(NativeStream stream) override { return streams_.capturing(stream); }
  bool idle(NativeStream stream) override {
    return scheduler_.passed(scheduler_.end_of(streams_.uncaptured_queue(stream, "a query of a stream")));
  }
  void wait_stream(NativeStream stream) override {
    faults_.check(Call::Wait, "a wait for a stream");
    scheduler_.wait(scheduler_.end_of(streams_.uncaptured_queue(stream, "a wait for a stream")));
  }
  void wait_device(int device) override {
    faults_.check(Call::WaitForDevice, "a wait for the device");
    scheduler_.wait_device(device);
  }
  void enqueue(NativeStream stream, std::function<void()> host_work) override {
    faults_.check(Call::Launch, "a launch");
    streams_.submit(stream, {[work = std::move(host_work)] {
                      in_stream_work = true;
                      work();
                      in_stream_work = false;
                    }});
  }
  void call(NativeStream stream, const std::function<void()>& host_work) override {
    enqueue(stream, [&host_work] { host_work(); });
  }

  std::unique_ptr<Stamp> stamp(NativeStream stream) override {
    auto stamp = std::make_unique<QueuedStamp>();
    scheduler_.submit(streams_.uncaptured_queue(stream, "timing"), stamp->passing());
    return stamp;
  }

  NativeEvent create_event(int /*device*/) override {
    return reinterpret_cast<NativeEvent>(new SimStreams::Event);
  }
  void destroy_event(NativeEvent event) noexcept override { delete &simulated(event); }
  void record(NativeEvent event, NativeStream stream) override {
    faults_.check(Call::Event, "an event record");
    streams_.record(simulated(event), stream);
  }
  bool done(NativeEvent event) override { return scheduler_.poll(streams_.point_of(simulated(event))); }
  bool glance(NativeEvent event) override {
    stop_at_exit();
    return scheduler_.glance(streams_.point_of(simulated(event)));
  }
  void wait_event(NativeEvent event) override {
    faults_.check(Call::Wait, "a wait for an event");
    scheduler_.wait(streams_.point_of(simulated(event)));
  }
  void order_after(NativeEvent event, NativeStream stream) override {
    faults_.check(Call::Event, "a stream's wait for an event");
    streams_.order_after(simulated(event), stream);
  }

  bool try_copy(const Copy& copy, NativeStream stream) override {
    faults_.check(Call::Copy, "a copy");
    if (!memory_.uniform(copy.to, copy.bytes) || !memory_.uniform(copy.from, copy.bytes)) return false;
    streams_.submit(stream, {[copy] { std::memcpy(copy.to, copy.from, copy.bytes); }});
    return true;
  }
  void copy_many(std::span<const Copy> copies, NativeStream stream) override {
    for (const Copy& copy : copies) require_reach({copy.to, copy.from}, stream);
    faults_.check(Call::Copy, "a copy");
    streams_.submit(stream, {[list = std::vector(copies.begin(), copies.end())] {
                      for (const Copy& copy : list) std::memcpy(copy.to, copy.from, copy.bytes);
                    }});
  }
  void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) override {
    require_reach({to, from}, stream);
    enqueue(stream, [=] { copy_on_host(box, std::array{to, from}); });
  }
  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) override {
    require_reach({table.boxes}, stream);
    if (table.completion) require_reach({table.completion.step.flag}, stream);
    if (table.completion.counter != nullptr) require_reach({table.completion.counter}, stream);
    enqueue(stream,
            [table, addresses = std::vector(bases.begin(), bases.end())] { copy_on_host(table, addresses); });
    if (table.completion) set_going(stream, false);
  }
  void reduce(const Reduction& reduction, std::size_t /*values*/, std::span<void* const> bases,
              NativeStream stream) override {
    require_reach({reduction.boxes, reduction.targets}, stream);
    enqueue(stream, [reduction, addresses = std::vector(bases.begin(), bases.end())] {
      reduce_share(reduction, addresses.data(), 0, 1);
    });
  }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) override {
    require_reach({to}, stream);
    enqueue(stream,
            [=, value = std::vector(pattern.begin(), pattern.end())] { fill_on_host(to, bytes, value); });
  }
  void run(const ArenaCommand& command, NativeStream stream) override {
    require_reach({command.memory()}, stream);
    enqueue(stream, [command] { command.run(); });
  }
  void run_partition(const Partition& partition, NativeStream stream) override {
    if (partition.task == Partition::Task::Find)
      require_reach(
          {partition.leavers, partition.by_rank, partition.workspace, partition.found, partition.buckets},
          stream);
    if (partition.task == Partition::Task::Place) require_reach({partition.table}, stream);
    if (partition.owners.count != 0) require_reach({partition.owners.nodes}, stream);
    enqueue(stream, [partition] { run_partition_on_host(partition); });
  }
  std::unique_ptr<GraphCapture> begin_capture(NativeStream stream) override {
    return std::make_unique<SimCapture>(*this, stream);
  }
  std::uint64_t capture_id(NativeStream stream) override { return streams_.capture_id(stream); }
  bool supports_stream_mem_ops(int /*device*/) override { return true; }
  void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream) override {
    faults_.check(Call::Flag, "a stream's use of a flag");
    for (const StreamMemOp& step : steps) {
      require_reach({step.flag}, stream);
      streams_.submit(stream, simulated(step));
      if (step.kind != StreamMemOp::Kind::Await) set_going(stream, false);
    }
  }
  void signal(const Signal& signal, NativeStream stream) override {
    require_reach({signal.rounds, signal.begun, signal.halted}, stream);
    enqueue(stream, [signal] { signal.run(); });
  }
  void let_simulated_stream_run(NativeStream stream) override { set_going(stream, true); }

  void migrate(const void* /*memory*/, std::size_t /*bytes*/, Side /*to*/, int /*device*/,
               NativeStream /*stream*/) override {
    faults_.check(Call::Hint, "a prefetch");
  }
  void advise(const void* memory, std::size_t bytes, Advice advice, int /*device*/) override {
    faults_.check(Call::Hint, "advice");
    advice_.apply(memory, bytes, advice);
  }

 private:
  class SimReplay final : public Replay {
   public:
    SimReplay(SimBackend& backend, std::shared_ptr<const Capture> capture)
        : backend_(backend), capture_(std::move(capture)) {}

    void launch(NativeStream stream) override {
      backend_.faults_.check(Call::Launch, "a graph's launch");
      Scheduler& scheduler = backend_.scheduler_;
      const auto queue = backend_.streams_.uncaptured_queue(stream, "a graph's launch");
      if (last_.queue != queue) scheduler.order_after(queue, last_);
      for (const Scheduler::Step& step : capture_->steps()) scheduler.push(queue, step);
      last_ = scheduler.end_of(queue);
      if (capture_->unattended()) backend_.set_going(stream, true);
    }

   private:
    SimBackend& backend_;
    std::shared_ptr<const Capture> capture_;
    Scheduler::Point last_;
  };

  class SimCapture final : public GraphCapture {
   public:
    SimCapture(SimBackend& backend, NativeStream stream) : backend_(backend), stream_(stream) {
      backend.streams_.begin_capture(stream);
    }

    // A launch runs the steps of all streams in the order of their capture, so it needs no barriers.
    void add_barrier() override {}
    std::unique_ptr<Replay> end() override {
      return std::make_unique<SimReplay>(backend_, backend_.streams_.end_capture(stream_));
    }

   private:
    SimBackend& backend_;
    NativeStream stream_;
  };

  static SimStreams::Event& simulated(NativeEvent event) {
    return *reinterpret_cast<SimStreams::Event*>(event);
  }

  static Scheduler::Step simulated(StreamMemOp step) {
    if (step.kind == StreamMemOp::Kind::Await)
      return {.allowed = [step] { return read_flag(*step.flag) >= step.value; }};
    if (step.kind == StreamMemOp::Kind::Set) return {[step] { write_flag(*step.flag, step.value); }};
    return {[step] { lower_flag(*step.flag); }};
  }

  void set_going(NativeStream stream, bool for_ever) {
    stop_at_exit();
    streams_.set_going(stream, for_ever);
  }

  /// Work must not run while what it refers to is being destroyed.
  void stop_at_exit() {
    static Scheduler* const scheduler = &scheduler_;
    [[maybe_unused]] static const int registered = std::atexit([] {
      if (!lost_in_fork()) scheduler->stop();
    });
  }

  void* as_device_memory(std::unique_ptr<SharedMemory> memory, int device) {
    if (!memory) return nullptr;
    const std::span<std::byte> bytes = memory->bytes();
    const std::scoped_lock lock(mutex_);
    const auto entry = shared_.emplace(bytes.data(), std::move(memory)).first;
    try {
      memory_.pin(bytes.data(), bytes.size(), {MemoryType::Device, device});
    } catch (...) {
      shared_.erase(entry);
      throw;
    }
    return bytes.data();
  }

  /// A real kernel would fault on pageable memory, or on another device's.
  void require_reach(std::initializer_list<const void*> addresses, NativeStream stream) {
    for (const void* address : addresses) {
      const Location location = memory_.locate(address);
      if ((location.type == MemoryType::Pageable && !coherent_) ||
          (location.type == MemoryType::Device && location.device != stream_device(stream))) {
        throw Error(fmt::format("twinmem: sim: a kernel on device {} cannot reach {}", stream_device(stream),
                                address));
      }
    }
  }

  std::size_t capacity_;
  std::atomic<int> default_device_ = 0;
  std::atomic<bool> coherent_ = false;
  AddressSpace memory_;
  PageAdvice advice_;
  Scheduler scheduler_;
  SimStreams streams_;
  Faults faults_;
  Mutex<LockRank::Driver> mutex_;
  std::map<void*, std::unique_ptr<SharedMemory>> shared_;
};

SimBackend& running_sim() {
  auto* const backend = dynamic_cast<SimBackend*>(&running_backend());
  if (backend == nullptr) throw Error("twinmem: twinmem::sim needs the sim backend; set TWINMEM_BACKEND=sim");
  return *backend;
}

}  // namespace

std::unique_ptr<Backend> make_sim_backend(const Config& config) {
  return std::make_unique<SimBackend>(config);
}

}  // namespace twinmem::detail

namespace twinmem::sim {

void inject(const Failure& failure) { detail::running_sim().faults().plan(failure); }

std::size_t calls(Call call) { return detail::running_sim().faults().calls(call); }

std::vector<Advice> advice_at(const void* ptr) { return detail::running_sim().advice().at(ptr); }

}  // namespace twinmem::sim
