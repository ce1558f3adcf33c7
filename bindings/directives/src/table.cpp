#include "table.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <string>

#include <twinmem/directives.hpp>
#include <twinmem/memory_manager.hpp>

#include "services/access.hpp"

namespace twinmem {
namespace detail {
namespace {

/// The kernel reads it for us, and so a GPU's address is an error and not a fault.
bool host_can_read(const void* byte) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) throw Error("twinmem: make_present: the process has no file descriptors left");
  const bool readable = write(ends[1], byte, 1) == 1;
  for (const int end : ends) close(end);
  return readable;
}

std::byte* last_byte(void* first, std::size_t bytes) { return static_cast<std::byte*>(first) + bytes - 1; }

/// A runtime may have ended before the program's last static objects do, and its table no longer matters
/// then.
std::function<void()> until_exit(std::function<void()> work) {
  static constinit std::atomic<bool> exiting = false;
  [[maybe_unused]] static const int registered = std::atexit([] { exiting = true; });
  return [work = std::move(work)] {
    if (!exiting) work();
  };
}

}  // namespace

void Table::refuse_missing(std::string_view function) const {
  throw Error(
      fmt::format("twinmem: this program has no {0} runtime with {1}; compile and link it for {0} offload",
                  name_, function));
}

/// The runtimes number devices in their own ways, so the answer comes from a sample of the device's memory.
Table::Reach Table::reach_of(int device) const {
  if (const auto known = reaches_.find(device); known != reaches_.end()) return known->second;
  const auto give_back = [this](void* memory) { free(memory); };
  const std::unique_ptr<void, decltype(give_back)> sample(allocate(1), give_back);
  if (!sample) throw OutOfMemory(fmt::format("twinmem: make_present: {}'s device {} is full", name_, device));
  const Operand found = services::operand_at("make_present", sample.get(), 1);
  const Reach reach =
      found.side == Side::Device ? Reach{found.device, false} : Reach{{}, host_can_read(sample.get())};
  return reaches_[device] = reach;
}

/// Neither runtime says whether a range overlaps its table, so this tries both ends and evenly between them.
bool Table::is_any_mapped(void* host, std::size_t bytes) const {
  constexpr std::size_t samples = 64;
  for (std::size_t offset = 0; offset < bytes; offset += (bytes / samples) + 1) {
    if (is_mapped(static_cast<std::byte*>(host) + offset)) return true;
  }
  return is_mapped(last_byte(host, bytes));
}

void* Table::mirror_of(void* host, std::size_t bytes) const {
  if (!current_device()) return nullptr;
  std::byte* const last = last_byte(host, bytes);
  if (!is_any_mapped(host, bytes)) return nullptr;
  void* const mirror = is_mapped(host) && is_mapped(last) ? mapped_address(host) : nullptr;
  if (mirror == nullptr || mapped_address(last) != last_byte(mirror, bytes))
    throw Error(
        fmt::format("twinmem: adopt at {}: {} has mapped a part of it, but not all as one", host, name_));
  return mirror;
}

std::function<void()> Table::map(const Block& block) const {
  const auto refuse = [&](std::string_view reason) {
    throw Error(fmt::format("twinmem: {} cannot be present for {}: {}", services::describe_block(block.host),
                            name_, reason));
  };
  const std::string_view backend = MemoryManager::instance().backend();
  const std::scoped_lock lock(mutex_);
  const std::optional<int> device = current_device();
  if (!device) {
    if (block.host == block.device) return {};
    refuse(
        fmt::format("its regions run on the host, and the mirror is on {}; compile for offload, or set "
                    "TWINMEM_BACKEND=cpu",
                    backend));
  }
  const Reach reach = reach_of(*device);
  if (!reach.device && (backend == "cuda" || !reach.host_memory))
    refuse(fmt::format("its regions run on a device that the {} backend does not have", backend));
  if (reach.device && *reach.device != block.device_id && block.host != block.device) {
    refuse(fmt::format(
        "its regions run on device {}, and the mirror is on device {}; select the same one in both",
        *reach.device, block.device_id));
  }
  if (is_any_mapped(block.host, block.bytes)) {
    if (is_mapped(block.host) && is_mapped(last_byte(block.host, block.bytes)) && maps_to_mirror(block))
      return {};
    refuse("a directive has mapped it to other memory; end that first, or adopt the array with this option");
  }
  std::function<void()> undo = associate(block);
  if (!undo) refuse("the runtime would not map it");
  if (backend != "cuda") services::expose_to_host(block.host);
  return until_exit(std::move(undo));
}

}  // namespace detail

void make_present(const void* ptr, const Directives* directives) {
  if (directives == nullptr) throw Error("twinmem: make_present needs OpenACC or OpenMP");
  if (ptr != nullptr) detail::services::enter_in(*directives, ptr);
}

}  // namespace twinmem
