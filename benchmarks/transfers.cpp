// Every transfer is timed to its completion.
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;
using twinmem::AllocKind;
using twinmem::Side;
using Bytes = twinmem::Array<std::byte>;

std::string size_name(std::size_t bytes) {
  if (bytes < kib) return fmt::format("{} B", bytes);
  return bytes < mib ? fmt::format("{} KiB", bytes / kib) : fmt::format("{} MiB", bytes / mib);
}

std::string_view direction(Side to) { return to == Side::Device ? "up" : "down"; }

std::int64_t iterations_for(std::size_t bytes) {
  return static_cast<std::int64_t>(std::clamp<std::size_t>(1024 * mib / bytes, 2, 1000));
}

/// Contenders copy the same memory, so that where it happens to lie favours neither.
template <class Work>
auto on_array(std::size_t bytes, AllocKind kind, Work work) {
  return [=](State& state) {
    Bytes array(bytes, {.kind = kind});
    std::memset(array.data(), 1, bytes);
    const twinmem::OwnedStream stream;
    std::byte* const device = array.device_data();
    repeat(state, [&] {
      work(array.data(), device, stream);
      check(cudaStreamSynchronize(stream.native()));
    });
  };
}

void add_sync(std::size_t bytes, AllocKind kind, Side to, const std::string& target) {
  const bool up = to == Side::Device;
  const auto ours = [=](std::byte* host, std::byte*, const twinmem::OwnedStream& stream) {
    up ? twinmem::to_device(host, bytes, stream) : twinmem::to_host(host, bytes, stream);
  };
  const auto raw = [=](std::byte* host, std::byte* device, const twinmem::OwnedStream& stream) {
    check(cudaMemcpyAsync(up ? device : host, up ? host : device, bytes,
                          up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost, stream.native()));
  };
  const bool pinned = kind == AllocKind::HostPinned;
  add({fmt::format("{} sync, {} {}", pinned ? "Pinned" : "Pageable", size_name(bytes), direction(to)),
       std::max<std::int64_t>(2, iterations_for(bytes) / (pinned ? 1 : 8)),
       {{"twinmem", on_array(bytes, kind, ours)}, {"`cudaMemcpyAsync`", on_array(bytes, kind, raw), target}},
       1,
       bytes < 64 * mib ? 21 : 7});
}

struct Batch {
  Batch(std::size_t count, std::size_t bytes) {
    // Every other block, so that no two are adjacent.
    for (std::size_t i = 0; i < 2 * count; ++i) arrays.emplace_back(bytes);
    for (std::size_t i = 0; i < 2 * count; i += 2) {
      regions.push_back(twinmem::region(arrays[i]));
      hosts.push_back(arrays[i].data());
      devices.push_back(arrays[i].device_data());
      sizes.push_back(bytes);
    }
  }

  std::vector<Bytes> arrays;
  std::vector<twinmem::Region> regions;
  std::vector<const void*> hosts;
  std::vector<void*> devices;
  std::vector<std::size_t> sizes;
  twinmem::OwnedStream stream;
};

void add_batch(std::size_t count, std::size_t bytes, [[maybe_unused]] const std::string& target = {}) {
  const auto on_batch = [=](void (*work)(Batch&)) {
    return [=](State& state) {
      Batch batch(count, bytes);
      repeat(state, [&] {
        work(batch);
        check(cudaStreamSynchronize(batch.stream.native()));
      });
    };
  };
  const auto loop = [](Batch& batch) {
    for (std::size_t i = 0; i < batch.sizes.size(); ++i) {
      check(cudaMemcpyAsync(batch.devices[i], batch.hosts[i], batch.sizes[i], cudaMemcpyHostToDevice,
                            batch.stream.native()));
    }
  };
  Contest contest = {
      fmt::format("Batch, {} × {} up", count, size_name(bytes)),
      iterations_for(count * std::max(bytes, 64 * kib)),
      {{"twinmem", on_batch([](Batch& batch) { twinmem::to_device(batch.regions, batch.stream); })},
       {"a loop of copies", on_batch(loop), "1"}},
      1,
      count < 100 ? 21 : 5};
#if CUDART_VERSION >= 13000
  const auto batch_call = [](Batch& batch) {
    cudaMemcpyAttributes attributes = {};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    check(cudaMemcpyBatchAsync(batch.devices.data(), batch.hosts.data(), batch.sizes.data(),
                               batch.sizes.size(), &attributes, &first, 1, batch.stream.native()));
  };
  if (!target.empty()) contest.contenders.push_back({"`cudaMemcpyBatchAsync`", on_batch(batch_call), target});
#endif
  add(contest);
}

void add_face(std::size_t axis, Side to) {
  constexpr std::size_t side = 256;
  constexpr std::size_t row = side * sizeof(double);
  twinmem::Box box = {{side, side, side}, {}, {side, side, side}};
  box.count.at(axis) = 2;
  const bool up = to == Side::Device;
  const auto ours = [=](std::byte* host, std::byte*, const twinmem::OwnedStream& stream) {
    up ? manager().to_device(host, sizeof(double), box, stream)
       : manager().to_host(host, sizeof(double), box, stream);
  };
  const auto raw = [=](std::byte* host, std::byte* device, const twinmem::OwnedStream& stream) {
    cudaMemcpy3DParms copy = {};
    copy.dstPtr = {up ? device : host, row, side, side};
    copy.srcPtr = {up ? host : device, row, side, side};
    copy.extent = {box.count[0] * sizeof(double), box.count[1], box.count[2]};
    copy.kind = up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    check(cudaMemcpy3DAsync(&copy, stream.native()));
  };
  add({fmt::format("{} face of 256³ doubles, depth 2, {}", std::string_view("xyz").at(axis), direction(to)),
       100,
       {{"twinmem", on_array(row * side * side, AllocKind::HostPinned, ours)},
        {"`cudaMemcpy3DAsync`", on_array(row * side * side, AllocKind::HostPinned, raw), "1"}},
       1,
       11});
}

void current_access(State& state) {
  Bytes array(mib);
  const twinmem::OwnedStream stream;
  repeat(state, [&] {
    benchmark::DoNotOptimize(twinmem::on_device(array, twinmem::Access::ReadWrite, stream).data());
  });
}

void event_record(State& state) {
  const twinmem::OwnedStream stream;
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  repeat(state, [&] { check(cudaEventRecord(event, stream.native())); });
  check(cudaEventDestroy(event));
}

/// Marks 64 of every 128 bytes, in random order, and uploads them.
auto stale_ranges(std::size_t count) {
  return [=](State& state) {
    Bytes array(128 * count);
    array.to_device();
    std::vector<std::size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(1));
    const twinmem::OwnedStream stream;
    repeat(state, [&] {
      for (const std::size_t i : order) twinmem::mark_modified(&array[128 * i], 64, Side::Host);
      array.prefetch(Side::Device, stream);
      stream.wait();
    });
  };
}

}  // namespace

void add_transfer_contests() {
  cpu_set_t allowed = {};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const bool threaded = twinmem::config().copy_threads.value_or(CPU_COUNT(&allowed)) != 1;
  for (const Side to : {Side::Device, Side::Host}) {
    add_sync(4 * kib, AllocKind::HostPinned, to, "at most 0.5 µs more");
    for (const std::size_t bytes : {mib, 512 * mib}) add_sync(bytes, AllocKind::HostPinned, to, "0.97");
    add_sync(16 * mib, AllocKind::HostAligned, to, "");
    const std::string threaded_target = to == Side::Device ? "4" : "3";
    add_sync(512 * mib, AllocKind::HostAligned, to, threaded ? threaded_target : "1");
    for (std::size_t axis = 0; axis < 3; ++axis) add_face(axis, to);
  }
  add_batch(1000, 4 * kib, "10");
  for (const auto& [count, bytes] : std::array<std::pair<std::size_t, std::size_t>, 8>{{{1, 4 * kib},
                                                                                        {2, 256},
                                                                                        {2, 64 * kib},
                                                                                        {2, 512 * kib},
                                                                                        {1000, 64 * kib},
                                                                                        {100, 512 * kib},
                                                                                        {100, mib},
                                                                                        {4, 16 * mib}}}) {
    add_batch(count, bytes);
  }
  add({"`on_device` of a current range",
       100000,
       {{"twinmem", current_access}, {"one `cudaEventRecord`", event_record, "1"}}});
  add({"100,000 stale ranges in one block",
       3,
       {{"twinmem", stale_ranges(100000)}, {"10,000", stale_ranges(10000), "0.067"}}});
}

}  // namespace bench
