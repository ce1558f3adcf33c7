#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <twinmem/sim.hpp>
#include <twinmem/twinmem.hpp>

#include "expect.h"

namespace {

using namespace twinmem;  // NOLINT(google-build-using-namespace)

template <class Exception, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Exception& error) {
    return *error.what() != '\0';
  }
  return false;
}

void settings() {
  Config wanted = {BackendKind::Auto,
                   AllocKind::HostPinned,
                   Budget(std::size_t{1} << 30U),
                   Budget::share(0.25),
                   2,
                   Transport::Auto,
                   false,
                   0,
                   1,
                   std::size_t{2} << 30U,
                   true,
                   true};
  wanted.upstream = nullptr;
  wanted.check = wanted.report = false;
  wanted.trace = "";
  initialize(wanted);
  EXPECT(config().pinned_budget.bytes_of(100) == 25 && config().copy_threads == 2);
  set_device(current_device());
  EXPECT(device_count() >= 1 && TWINMEM_VERSION_MAJOR >= 1 &&
         TWINMEM_VERSION_MINOR + TWINMEM_VERSION_PATCH >= 0);
}

void registry(Stream stream) {
  MemoryManager& memory = MemoryManager::instance();
  int* u = memory.allocate<int>(12, {AllocKind::HostPinned, "u", stream, 512, 0, Mirror::Eager, nullptr},
                                CallSite::here());
  const auto [host, device, bytes, kind, device_id] = *memory.find(u + 3);
  EXPECT(host == u && device == memory.device_ptr(u) && memory.host_ptr(device) == u && bytes == 48);
  EXPECT(kind == AllocKind::HostPinned && device_id == 0 && memory.label(u) == "u" &&
         memory.debug_count() == 1);
  EXPECT(classify(nullptr) == MemoryType::Null && !memory.using_unified_memory());

  std::fill_n(u, 12, 1);
  const std::array regions = {Region{u, 8}, region(u + 4, 2)};
  const Box box = {.extents = {4, 3}, .first = {1}, .count = {1, 3}};
  memory.to_device(u, 48);
  memory.to_device(regions, stream);
  memory.to_device(u, sizeof(int), box, stream);
  fill(device_ptr(u), 12, 2, stream);
  memory.to_host(regions, stream);
  memory.to_host(u, sizeof(int), box, stream);
  memory.to_host(u + 11, 4);
  EXPECT(u[0] + u[9] + u[11] == 6 && first_difference(u, 2) == std::nullopt);
  u = memory.resize(u, 20);
  memory.prefetch(u, 80, Side::Host);
  EXPECT(u[11] == 2 && throws<InvalidPointer>([&] { memory.to_host(u, 81); }));
  EXPECT(throws<OutOfMemory>([&] { memory.allocate<int>(~std::size_t{0}); }) &&
         throws<Error>([] { set_device(-1); }));
  memory.release(u, stream);

  std::array<int, 4> own = {};
  memory.adopt(own.data(), sizeof own);
  memory.release(own.data());
  std::string warning;
  const WarningHandler previous = set_warning_handler([&](std::string_view line) { warning = line; });
  memory.release(own.data());
  set_warning_handler(previous);
  EXPECT(!warning.empty());
}

void typed(const OwnedStream& stream) {
  Array<int> u(8, {.label = "u"});
  std::vector<int> v(8, 3);
  Adoption adoption(v);
  std::ranges::fill(u, 1);
  u.to_device(stream.native());
  to_device(v, stream);
  to_device({region(u), region(v)}, stream);
  to_device(u, Box{{8}, {0}, {2}}, static_cast<void*>(stream.native()));
  copy(u.device_data(), device_span(std::span(v)).data(), 4, stream);
  to_host(u.data(), 4, stream);
  to_host(v);
  u.to_host();
  EXPECT(u[3] == 3 && u[4] == 1 && host_ptr(u.device_data()) == u.data());

  {
    const DeviceAccess<int> access = on_device(u, Access::ReadWrite, stream);
    fill(access.data(), access.size(), 5, stream);
  }
  u.prefetch(Side::Host, stream);
  prefetch(v, Side::Device);
  EXPECT(on_host(u, Access::Read)[7] == 5 && is_current(u, Side::Device));
  on_host(u.data(), 1, Access::Write)[0] = 6;
  mark_modified(u, Side::Host);
  advise(u, Advice::ReadMostly);
  u.resize(16);
  Array<int> other;
  other.swap(u);
  EXPECT(u.empty() && other.size() == 16 && other[0] == 6);
  other.reset(stream);
  adoption.reset();
  bool ran = false;
  stream.enqueue([&] { ran = true; });
  stream.wait();
  EXPECT(ran);
}

void owners(Stream stream) {
  Group group({AllocKind::Mapped, 4096, "group", 128, 0, nullptr});
  group.release(group.allocate<int>(1, 256));
  *group.allocate<int>(2000) = 1;
  group.advise(Advice::PreferDevice);
  group.move_to(Side::Device, stream);
  group.move_to(0);
  EXPECT(group.pages() == 2 && group.page_size() == 4096);
  group.clear();

  Scope scope({"scope", Leftovers::Report});
  scope.release(scope.allocate<int>(1), stream);
  EXPECT(scope.size() == 0 && Scope().allocate<int>(1) != nullptr);

  Arena arena(64, {.kind = AllocKind::Mapped});
  const ArenaRef ref = arena.ref();
  EXPECT(ref.allocate<double>(8) != nullptr && ref.allocate<char>(1) == nullptr && arena.exhausted());
  arena.reset(stream);
  EXPECT(arena.high_water(stream) == arena.capacity());

  PitchedArray<float> pitched({3, 2, 2});
  const Pitched<float> host = pitched.host();
  host(2, 1, 1) = 1;
  pitched.to_device();
  pitched.to_device({2, 1, 1}, {1, 1, 1}, stream);
  pitched.to_host({2, 1, 1}, {1, 1, 1}, stream);
  pitched.to_host();
  EXPECT(host.row(1, 1)[2] == 1 && host.bytes() == pitched.storage().size() && pitched.device().pitch == 256);
  EXPECT(host.width * host.height * host.depth == 12 && pitched.at(host.data).data == host.data);
}

void allocators() {
  PoolAllocator pool({"pool", std::size_t{1} << 26U, std::make_shared<PlainAllocator>()});
  PinnedAllocator pinned;
  for (Allocator* allocator : std::array<Allocator*, 2>{&pool, &pinned}) {
    allocator->release(Side::Device, allocator->allocate(Side::Device, Allocator::alignment));
    allocator->release(Side::Host, allocator->allocate_pitched<int>(Side::Host, {3, 3}).data);
  }
  pool.trim();
  const PoolUsage usage = pool.usage(MemoryType::Device);
  EXPECT(usage.reserved_bytes + usage.free_bytes + usage.largest_free_bytes + usage.blocks +
             usage.free_blocks ==
         0);

  MemoryResource resource({.label = pool.label(), .pool = &pool});
  const std::pmr::vector<int> first(3, 1, &resource);
  const std::vector<int, StdAllocator<int>> second(3, 1, StdAllocator<int>({.label = "second"}));
  EXPECT(device_ptr(first.data()) != nullptr && device_ptr(second.data()) != nullptr);
}

void reports() {
  const Report all = report();
  const auto row = std::ranges::find(all.blocks, "second", &BlockReport::label);
  EXPECT(all.recorded && row != all.blocks.end() && row->site.line > 0 && !row->site.file.empty() &&
         row->syncs.empty());
  EXPECT(row->live_blocks + row->live_bytes + row->to_device.copies + row->to_host.bytes == 0 &&
         row->peak_bytes >= 12);
  for (const PoolReport& pool : all.pools) EXPECT(pool.type != MemoryType::Null && pool.fragmentation <= 1);
  for (const Finding& finding : all.findings)
    EXPECT(finding.waste == Waste::SmallCopies && finding.bytes >= finding.copies);
  EXPECT(to_table(all).find("second") != std::string::npos && to_json(all).starts_with("{"));
  MemoryManager::instance().trim();
  const Stats stats = MemoryManager::instance().stats();
  EXPECT(stats.live_blocks + stats.live_bytes + stats.reserved_bytes + stats.pinned_fallbacks +
             stats.evictions ==
         0);
  EXPECT(stats.peak_bytes == all.totals.peak_bytes && stats.upstream_allocations > 0);

  if (MemoryManager::instance().backend() != "sim") return;
  EXPECT(stats.bytes_to_device > 0 && stats.bytes_to_host > 0 && sim::advice_at(nullptr).empty());
  sim::inject({.call = sim::Call::Allocate, .after = 0, .times = 100});
  EXPECT(throws<std::bad_alloc>([] { Array<int>(1); }) && sim::calls(sim::Call::Copy) > 0);
}

}  // namespace

int main() try {
  settings();
  start_report();
  const OwnedStream stream;
  registry(stream);
  typed(stream);
  owners(stream);
  allocators();
  reports();
  finalize();
} catch (const std::exception& error) {
  puts(error.what());
  return 1;
}
