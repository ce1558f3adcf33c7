#include "check/source_lines.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <sys/auxv.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace twinmem::detail {
namespace {

/// Identifies an instruction by the address that it has in its binary's file.
struct Frame {
  std::uintptr_t address = 0;
  std::string_view library = {};  ///< It is empty for the executable.
};

Frame frame_at(std::uintptr_t instruction) {
  Frame frame = {.address = instruction};
  const auto visit = [](dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    Frame& sought = *static_cast<Frame*>(data);
    const std::uintptr_t address = sought.address - binary->dlpi_addr;
    for (const auto& segment : std::span(binary->dlpi_phdr, binary->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_memsz) continue;
      sought = {address, binary->dlpi_name};
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &frame);
  return frame;
}

/// Returns the faulting instruction, and then the call that each of its callers made.
std::vector<Frame> frames_from(std::uintptr_t instruction) {
  struct Stack {
    std::array<std::uintptr_t, 128> addresses = {};
    std::size_t size = 0;
  } stack;
  const auto visit = [](_Unwind_Context* context, void* data) {
    // The entry point `_start` has no line of the program's.
    if (_Unwind_GetRegionStart(context) == getauxval(AT_ENTRY)) return _URC_END_OF_STACK;
    Stack& seen = *static_cast<Stack*>(data);
    seen.addresses[seen.size++] = _Unwind_GetIP(context);
    return seen.size == seen.addresses.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &stack);

  std::vector<Frame> frames = {frame_at(instruction)};
  bool past_handler = false;
  for (const std::uintptr_t address : std::span(stack.addresses).first(stack.size)) {
    // A return address may belong to the line after the call.
    if (past_handler && address != 0) frames.push_back(frame_at(address - 1));
    past_handler = past_handler || address == instruction;
  }
  return frames;
}

/// `argv[0]` need not be a path, and a program may change its working directory.
std::string executable_path() {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", error);
  return error ? program_invocation_name : path.string();
}

/// Returns true if the system installed `library`, or it is a compiler's, MPI's, CUDA's or twinmem's own.
bool is_runtime_library(std::string_view library) {
  constexpr auto folders = std::to_array<std::string_view>({"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"});
  constexpr auto names = std::to_array<std::string_view>(
      {"libc.",    "libm.",     "libstdc++", "libc++",      "libgcc_s",   "libgfortran", "libquadmath",
       "libflang", "libifcore", "libintlc",  "libnvf.",     "libgomp",    "libomp",      "libiomp",
       "libasan",  "libtsan",   "libmpi",    "libopen-pal", "mca_",       "libucp",      "libuct",
       "libucs",   "libfabric", "libcuda",   "libkokkos",   "libtwinmem", "libpython"});
  const std::string_view name = library.substr(library.rfind('/') + 1);
  return std::ranges::any_of(folders, [&](std::string_view folder) { return library.starts_with(folder); }) ||
         std::ranges::any_of(names, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

std::string addr2line_commands(const void* instruction) {
  // Templates and statically linked runtimes put frames of their own in the program's binary.
  constexpr std::size_t most_frames = 16;
  if (instruction == nullptr) return {};
  std::vector<Frame> frames = frames_from(reinterpret_cast<std::uintptr_t>(instruction));
  const Frame faulting = frames.front();
  std::erase_if(frames, [](const Frame& frame) { return is_runtime_library(frame.library); });
  if (frames.empty()) frames = {faulting};

  std::string commands;
  while (!frames.empty()) {
    const std::string_view library = frames.front().library;
    std::vector<std::uintptr_t> addresses;
    for (const Frame& frame : frames) {
      if (frame.library == library && addresses.size() < most_frames) addresses.push_back(frame.address);
    }
    std::erase_if(frames, [&](const Frame& frame) { return frame.library == library; });
    commands +=
        fmt::format(" [addr2line -ie {} {:#x}]", library.empty() ? executable_path() : std::string(library),
                    fmt::join(addresses, " "));
  }
  return commands;
}

}  // namespace twinmem::detail
