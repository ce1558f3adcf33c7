#include "sim/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace twinmem::detail {
namespace {

struct Name {
  pid_t process;
  int file;
  std::size_t bytes;
};

}  // namespace

std::span<std::byte> SharedMemory::map(const Mapping& mapping) {
  if (mapping.file < 0) return {};
  void* const memory = mmap(nullptr, mapping.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapping.file, 0);
  if (memory == MAP_FAILED) {
    ::close(mapping.file);
    return {};
  }
  const std::scoped_lock lock(mutex_);
  mappings_[memory] = mapping;
  return {static_cast<std::byte*>(memory), mapping.bytes};
}

std::span<std::byte> SharedMemory::create(std::size_t bytes, SharedHandle& handle) {
  const Name name = {getpid(), memfd_create("twinmem-sim", MFD_CLOEXEC), bytes};
  if (name.file >= 0 && ftruncate(name.file, static_cast<off_t>(bytes)) != 0) {
    ::close(name.file);
    return {};
  }
  std::memcpy(handle.data(), &name, sizeof name);
  return map({name.file, bytes});
}

std::span<std::byte> SharedMemory::open(const SharedHandle& handle) {
  Name name = {};
  std::memcpy(&name, handle.data(), sizeof name);
  const std::string path = fmt::format("/proc/{}/fd/{}", name.process, name.file);
  return map({::open(path.c_str(), O_RDWR | O_CLOEXEC), name.bytes});  // NOLINT(*-vararg)
}

void SharedMemory::close(void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(memory);
  if (found == mappings_.end()) return;
  munmap(memory, found->second.bytes);
  ::close(found->second.file);
  mappings_.erase(found);
}

}  // namespace twinmem::detail
