// GCC's OpenACC runtime with sim's devices as its GPUs. Like the real one, it stops the program where a call
// is wrong, starts on each thread at its first use there, and makes a queue at that queue's first use.
#include <openacc.h>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <mutex>
#include <vector>

#include <twinmem/twinmem.hpp>

namespace {

struct Mapping {
  std::byte* device;
  std::size_t bytes;
  bool by_map_data;
};
using Mappings = std::map<std::byte*, Mapping>;

struct Device {
  Mappings mappings;
  std::map<int, twinmem::OwnedStream> queues;
};

struct Thread {
  int device = 0;
  bool started = false;
};

Thread& this_thread() {
  thread_local Thread thread;
  return thread;
}

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::cerr << "OpenACC double: " << otherwise << '\n';
  std::abort();
}

/// The calling thread's device, locked, and current in twinmem.
class Locked {
 public:
  Locked() {
    this_thread().started = true;
    twinmem::set_device(this_thread().device);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { twinmem::set_device(before_); }

  Device* operator->() const { return &all_.devices[this_thread().device]; }

  Mappings::iterator overlapping(void* host, std::size_t bytes) const {
    Mappings& mappings = (*this)->mappings;
    auto* const first = static_cast<std::byte*>(host);
    auto found = mappings.lower_bound(first + bytes);
    if (found == mappings.begin()) return mappings.end();
    --found;
    return found->first + found->second.bytes > first ? found : mappings.end();
  }

 private:
  struct All {
    std::recursive_mutex mutex;
    std::map<int, Device> devices;
  };
  static All& all() {
    static All* const everything = new All;
    return *everything;
  }

  All& all_ = all();
  std::scoped_lock<std::recursive_mutex> lock_{all_.mutex};
  int before_ = twinmem::current_device();
};

void map(void* host, void* device, std::size_t bytes, bool by_map_data) {
  const Locked locked;
  require(host != nullptr && device != nullptr && bytes != 0, "a bad map");
  require(locked.overlapping(host, bytes) == locked->mappings.end(), "the host address is mapped already");
  locked->mappings[static_cast<std::byte*>(host)] = {static_cast<std::byte*>(device), bytes, by_map_data};
}

void unmap(void* host, bool by_map_data) {
  require(this_thread().started, "no device is active");
  const Locked locked;
  const auto found = locked->mappings.find(static_cast<std::byte*>(host));
  require(found != locked->mappings.end() && found->second.by_map_data == by_map_data,
          "it was not mapped so");
  locked->mappings.erase(found);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

acc_device_t acc_get_device_type() noexcept { return acc_device_nvidia; }
int acc_get_device_num(acc_device_t /*type*/) noexcept { return this_thread().device; }
void acc_set_device_num(int device, acc_device_t /*type*/) noexcept { this_thread() = {device, true}; }

void* acc_malloc(std::size_t bytes) noexcept {
  const Locked locked;
  return twinmem::PlainAllocator().allocate(twinmem::Side::Device, bytes);
}

void acc_free(void* device) noexcept { twinmem::PlainAllocator().release(twinmem::Side::Device, device); }
void acc_map_data(void* host, void* device, std::size_t bytes) noexcept { map(host, device, bytes, true); }
void acc_unmap_data(void* host) noexcept { unmap(host, true); }

void* acc_deviceptr(void* host) noexcept {
  const Locked locked;
  const auto found = locked.overlapping(host, 1);
  if (found == locked->mappings.end()) return nullptr;
  return found->second.device + (static_cast<std::byte*>(host) - found->first);
}

int acc_is_present(void* host, std::size_t bytes) noexcept {
  const Locked locked;
  const auto first = locked.overlapping(host, 1);
  const auto last = locked.overlapping(static_cast<std::byte*>(host) + bytes - 1, 1);
  return static_cast<int>(first != locked->mappings.end() && first == last);
}

void* acc_create(void* host, std::size_t bytes) noexcept {
  void* const device = acc_malloc(bytes);
  map(host, device, bytes, false);
  return device;
}

void acc_delete(void* host, std::size_t /*bytes*/) noexcept {
  void* const device = acc_deviceptr(host);
  unmap(host, false);
  acc_free(device);
}

void acc_wait_all_async(int queue) noexcept {
  require(this_thread().started, "no device is active");
  const Locked locked;
  locked->queues[queue];
}

void* acc_get_cuda_stream(int queue) noexcept {
  if (!this_thread().started) return nullptr;
  const Locked locked;
  const auto found = locked->queues.find(queue);
  return found == locked->queues.end() ? nullptr : found->second.native();
}

/// What GCC makes of a region. This one runs it after all earlier work, whatever its queue.
void GOACC_parallel_keyed(int /*flags*/, void (*region)(void*), std::size_t count,
                          void** hosts,  // NOLINT(cert-dcl50-cpp)
                          const std::size_t* sizes, const std::uint16_t* kinds, ...) {
  constexpr std::uint16_t pointer = 4;  // as GCC numbers them
  constexpr std::uint16_t force_present = 6;
  std::vector<void*> arguments(hosts, hosts + count);
  std::vector<void*> pointers(count);
  for (std::size_t i = 0; i < count; ++i) {
    if ((kinds[i] & 0xFFU) == force_present) {
      require(acc_is_present(hosts[i], sizes[i]) != 0, "an array in a present clause is not present");
      arguments[i] = acc_deviceptr(hosts[i]);
    } else if ((kinds[i] & 0xFFU) == pointer) {  // its size is how far into the array the mapping starts
      pointers[i] =
          static_cast<std::byte*>(acc_deviceptr(*static_cast<std::byte**>(hosts[i]) + sizes[i])) - sizes[i];
      arguments[i] = static_cast<void*>(&pointers[i]);
    }
  }
  twinmem::Stream().enqueue([&] { region(static_cast<void*>(arguments.data())); });
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
