#include "communication/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace twinmem::detail {
namespace {

/// A handle holds these values. The inode is among them because, in another container, the same process id
/// names another process, whose file must be left alone.
struct SharedFile {
  pid_t process;
  int descriptor;
  dev_t file_system;
  ino_t inode;
  std::size_t bytes;
};

}  // namespace

std::unique_ptr<SharedMemory> SharedMemory::create(std::size_t bytes) {
  std::unique_ptr<SharedMemory> memory(new SharedMemory);
  const int file = memory->file_ = memfd_create("twinmem", MFD_CLOEXEC);
  struct stat status = {};
  if (file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0 || fstat(file, &status) != 0 ||
      !memory->map(bytes)) {
    return nullptr;
  }
  const SharedFile name = {getpid(), file, status.st_dev, status.st_ino, bytes};
  std::memcpy(memory->handle_.data(), &name, sizeof name);
  return memory;
}

std::unique_ptr<SharedMemory> SharedMemory::open(const SharedHandle& handle) {
  SharedFile name = {};
  std::memcpy(&name, handle.data(), sizeof name);
  const std::string path = fmt::format("/proc/{}/fd/{}", name.process, name.descriptor);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || status.st_dev != name.file_system || status.st_ino != name.inode)
    return nullptr;
  std::unique_ptr<SharedMemory> memory(new SharedMemory);
  memory->file_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);  // NOLINT(*-vararg)
  if (memory->file_ < 0 || !memory->map(name.bytes)) return nullptr;
  memory->close_file();
  return memory;
}

SharedMemory::~SharedMemory() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  close_file();
}

bool SharedMemory::map(std::size_t bytes) {
  void* const first = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (first != MAP_FAILED) bytes_ = {static_cast<std::byte*>(first), bytes};
  return first != MAP_FAILED;
}

void SharedMemory::close_file() noexcept {
  if (file_ >= 0) close(std::exchange(file_, -1));
}

}  // namespace twinmem::detail
