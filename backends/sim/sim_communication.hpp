#pragma once

#include "communication/communication_api.hpp"
#include "sim/sim_graphs.hpp"
#include "sim/sim_memory.hpp"

namespace twinmem::detail {

class SimCommunication final : public CommunicationApi {
 public:
  SimCommunication(SimStreams& streams, SimMemory& memory)
      : streams_(streams), faults_(streams.faults()), memory_(memory) {}

  void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) override {
    std::unique_ptr<SharedMemory> memory =
        faults_.should_fail(sim::Call::Share) ? nullptr : SharedMemory::create(bytes);
    if (memory) handle = memory->handle();
    return as_device_memory(std::move(memory), device);
  }
  void deallocate_shared(void* memory, int device) noexcept override { close_shared(memory, device); }
  void* open_shared(const SharedHandle& handle, int device) override {
    if (faults_.should_fail(sim::Call::Share)) return nullptr;
    return as_device_memory(SharedMemory::open(handle), device);
  }
  void close_shared(void* memory, int /*device*/) noexcept override {
    memory_.addresses().unpin(memory);
    const std::scoped_lock lock(mutex_);
    shared_.erase(memory);
  }

  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) override {
    memory_.require_accessible({table.boxes}, stream);
    for (const BoxCopy& box : std::span(table.boxes, table.crosses_link ? table.count : 0))
      memory_.require_accessible({bases[box.to.base], bases[box.from.base]}, stream);
    if (table.completion) memory_.require_accessible({table.completion.step.flag}, stream);
    if (table.completion.counter != nullptr) memory_.require_accessible({table.completion.counter}, stream);
    launch(stream,
           [table, addresses = std::vector(bases.begin(), bases.end())] { copy_on_host(table, addresses); });
    if (table.completion) streams_.run_in_background(stream, false);
  }
  void reduce(const RowReduction& reduction, std::size_t /*values*/, std::span<void* const> bases,
              NativeStream stream) override {
    memory_.require_accessible({reduction.boxes, reduction.targets}, stream);
    launch(stream, [reduction, addresses = std::vector(bases.begin(), bases.end())] {
      reduce_on_host(reduction, addresses);
    });
  }
  void run_pass(const FieldPass& pass, NativeStream stream) override {
    const auto require_unless_null = [&](std::initializer_list<const void*> addresses) {
      for (const void* address : addresses) {
        if (address != nullptr) memory_.require_accessible({address}, stream);
      }
    };
    require_unless_null({pass.boxes, pass.workspace.memory, pass.counted_entries, pass.ids});
    for (const PassReduction& one : std::span(pass.reductions).first(pass.count))
      require_unless_null({one.bases[0], one.bases[1], one.partial, one.result, one.place});
    for (const PassMessages::Message& message : pass.messages.of_peers)
      require_unless_null({message.first_buffer});
    launch(stream, [pass] { run_pass_on_host(pass); });
  }
  void pack(Packing direction, std::span<const PackJob> jobs, NativeStream stream) override {
    for (const PackJob& job : jobs) {
      const std::byte* const first = job.address_of(job.run_at(job.begin));
      const std::byte* const last_word = job.address_of(job.run_at(job.end - job.word_bytes));
      memory_.require_accessible({job.packed, first, last_word}, stream);
      if (job.table != nullptr) memory_.require_accessible({job.table}, stream);
      if ((address_of(job.packed) | address_of(first) | address_of(last_word)) % job.word_bytes != 0)
        throw Error("twinmem: sim: a kernel would access a misaligned address");
    }
    launch(stream, [direction, list = std::vector(jobs.begin(), jobs.end())] {
      for (const PackJob& job : list) pack_on_host(direction, job);
    });
  }
  void run_partition(const Partition& partition, NativeStream stream) override {
    if (partition.task == Partition::Task::Find) {
      memory_.require_accessible(
          {partition.leavers, partition.by_rank, partition.workspace, partition.found, partition.buckets},
          stream);
    }
    if (partition.task == Partition::Task::Place) memory_.require_accessible({partition.table}, stream);
    if (partition.owners.count != 0) memory_.require_accessible({partition.owners.nodes}, stream);
    launch(stream, [partition] { run_partition_on_host(partition); });
  }

  bool supports_stream_mem_ops(int /*device*/) override { return true; }
  void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream) override {
    faults_.check(sim::Call::Flag, "a stream's use of a flag");
    for (const StreamMemOp& step : steps) {
      memory_.require_accessible({step.flag}, stream);
      streams_.submit(stream, simulated(step));
      if (step.kind != StreamMemOp::Kind::Await) streams_.run_in_background(stream, false);
    }
  }
  void signal_round(const RoundSignal& signal, NativeStream stream) override {
    memory_.require_accessible({signal.rounds, signal.begun, signal.aborted}, stream);
    streams_.enqueue(stream, [signal] { signal.run(); });
  }
  std::unique_ptr<GraphExec> build_graph(NativeStream stream, const std::function<void()>& work) override {
    SimCapture capture(streams_, stream);
    try {
      work();
    } catch (...) {
      capture.end();
      throw;
    }
    return capture.end();
  }

  void let_simulated_stream_run(NativeStream stream) override { streams_.run_in_background(stream, true); }

 private:
  /// Queues a kernel on the program's fields, whose reads check mode checks.
  template <class Kernel>
  void launch(NativeStream stream, Kernel kernel) {
    streams_.enqueue(stream, [kernel = std::move(kernel), call = own_kernels_site] {
      const StreamWorkScope scope(call);
      kernel();
    });
  }

  static Scheduler::Step simulated(StreamMemOp step) {
    if (step.kind == StreamMemOp::Kind::Await)
      return {.allowed = [step] { return read_flag(*step.flag) >= step.value; }};
    if (step.kind == StreamMemOp::Kind::Set) return {[step] { write_flag(*step.flag, step.value); }};
    return {[step] { lower_flag(*step.flag); }};
  }

  void* as_device_memory(std::unique_ptr<SharedMemory> memory, int device) {
    if (!memory) return nullptr;
    const std::span<std::byte> bytes = memory->bytes();
    const std::scoped_lock lock(mutex_);
    const auto entry = shared_.emplace(bytes.data(), std::move(memory)).first;
    try {
      memory_.addresses().pin(bytes.data(), bytes.size(), {MemoryType::Device, device});
    } catch (...) {
      shared_.erase(entry);
      throw;
    }
    return bytes.data();
  }

  SimStreams& streams_;
  Faults& faults_;
  SimMemory& memory_;
  Mutex<LockRank::Driver> mutex_;
  std::map<void*, std::unique_ptr<SharedMemory>> shared_;
};

}  // namespace twinmem::detail
