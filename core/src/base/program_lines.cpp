#include "base/program_lines.hpp"

#include <backtrace.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/locks.hpp"
#include "base/scope_exit.hpp"

namespace twinmem::detail {
namespace {

bool starts_with_any(std::string_view text, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool contains_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != text.npos; });
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Returns true if the system installed `binary`, or it is a compiler's, MPI's, CUDA's or twinmem's own.
bool is_runtime_binary(std::string_view binary) {
  constexpr auto folders = std::to_array<std::string_view>({"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"});
  constexpr auto names = std::to_array<std::string_view>(
      {"libc.",     "libm.",     "libstdc++", "libc++",      "libgcc_s",   "libgfortran", "libquadmath",
       "libflang",  "libifcore", "libintlc",  "libnvf.",     "libgomp",    "libomp",      "libiomp",
       "libasan",   "libtsan",   "libmpi",    "libopen-pal", "mca_",       "libucp",      "libuct",
       "libucs",    "libfabric", "libcuda",   "libkokkos",   "libtwinmem", "libpython",   "libhdf5",
       "libnetcdf", "libcublas", "libcufft",  "libcusparse", "libnccl",    "linux-vdso"});
  return starts_with_any(binary, folders) || starts_with_any(base_name(binary), names);
}

/// Returns true for a header of the system, of a compiler, of CUDA, of Kokkos or of twinmem.
bool is_library_header(std::string_view file) {
  constexpr auto folders = std::to_array<std::string_view>(
      {"/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "-linux/include/", "/cuda/include/",
       "/include/twinmem/", "/tpls/mdspan/", "/include/experimental/__p", "/desul/", "/tmpxft_"});
  return contains_any(file, folders) || base_name(file).starts_with("Kokkos_");
}

/// Returns true for a function that a static library or a template has put in the program's binary.
bool is_library_function(std::string_view name) {
  constexpr auto starts =
      std::to_array<std::string_view>({"twinmem::", "twinmem_", "__twinmem",
                                       "std::", "Kokkos::", "thrust::", "cuda", "__cudart", "libcudart"});
  const std::string_view qualified = name.substr(0, name.find_first_of("<("));
  return starts_with_any(qualified.substr(qualified.rfind(' ') + 1), starts);
}

/// Returns a function's name without its parameters, which can fill several lines.
std::string short_name(std::string_view name) {
  std::string text;
  int depth = 0;
  for (const char c : name) {
    if (c == '(') ++depth;
    // Dropping "(anonymous namespace)" must not leave two "::" in a row, or one at the start.
    if (depth == 0 && (c != ':' || !(text.empty() || text.ends_with("::")))) text += c;
    if (c == ')' && depth != 0) --depth;
  }
  if (text.ends_with(" const")) text.resize(text.rfind(' '));
  return text;
}

/// While this is set, `__wrap_dl_iterate_phdr` skips the runtime binaries.
thread_local constinit bool is_reading_binaries = false;

/// Maps instructions to the program's lines, and remembers the answers. The class is thread-safe.
class LineTable {
 public:
  /// Describes one instruction. It has several lines if functions were inlined there.
  struct Frame {
    std::vector<CallSite> lines;
    CallSite function;  ///< It is set only if the program's code has no debug information there.
  };

  static LineTable& instance() {
    static auto* const table = new LineTable;  // It is never destroyed, since reports are made at exit.
    return *table;
  }

  const Frame& frame_at(std::uintptr_t instruction) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = frames_.find(instruction); found != frames_.end()) return found->second;
    }
    // `dladdr` takes the loader's lock, whose holder may be calling twinmem.
    Dl_info binary = {};
    dladdr(reinterpret_cast<void*>(instruction), &binary);  // NOLINT(performance-no-int-to-ptr)
    const std::scoped_lock lock(mutex_);
    return frames_.try_emplace(instruction, resolve(instruction, binary)).first->second;
  }

  const char* intern(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    return texts_.emplace(text).first->c_str();
  }

 private:
  using FileLines = std::vector<std::pair<std::string, int>>;

  static void ignore_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

  FileLines lines_at(std::uintptr_t instruction) const {
    FileLines lines;
    const auto add = [](void* data, std::uintptr_t /*pc*/, const char* file, int line, const char* /*name*/) {
      if (file != nullptr && line != 0) static_cast<FileLines*>(data)->emplace_back(file, line);
      return 0;
    };
    backtrace_pcinfo(state_, instruction, add, ignore_error, &lines);
    return lines;
  }

  std::string function_at(std::uintptr_t instruction) const {
    const char* symbol = nullptr;
    const auto keep = [](void* data, std::uintptr_t /*pc*/, const char* name, std::uintptr_t /*start*/,
                         std::uintptr_t /*size*/) { *static_cast<const char**>(data) = name; };
    backtrace_syminfo(state_, instruction, keep, ignore_error, static_cast<void*>(&symbol));
    if (symbol == nullptr) return {};
    const std::unique_ptr<char, decltype(&std::free)> plain(
        abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), &std::free);
    return plain ? plain.get() : symbol;
  }

  /// libbacktrace reads the binaries that are loaded when a state is first used, and never frees a state.
  void read_binaries() {
    state_ = backtrace_create_state(nullptr, 0, ignore_error, nullptr);
    if (state_ == nullptr) throw std::bad_alloc();
    is_reading_binaries = true;
    const ScopeExit end_reading([] { is_reading_binaries = false; });
    // A static twinmem with debug information is recognised by the folder of its sources.
    for (const auto& [file, line] : lines_at(reinterpret_cast<std::uintptr_t>(&program_lines))) {
      if (const std::size_t core = file.rfind("core/src/base/"); core != std::string::npos)
        own_root_ = file.substr(0, core);
    }
  }

  bool is_own_source(std::string_view file) const {
    constexpr auto folders =
        std::to_array<std::string_view>({"core/", "mpi/", "backends/", "bindings/", "interpose/"});
    return !own_root_.empty() && file.starts_with(own_root_) &&
           starts_with_any(file.substr(own_root_.size()), folders);
  }

  Frame resolve(std::uintptr_t instruction, const Dl_info& binary) {
    if (binary.dli_fname == nullptr || is_runtime_binary(binary.dli_fname)) return {};
    const bool new_binary = binaries_.insert(binary.dli_fbase).second;
    if (state_ == nullptr || (new_binary && function_at(instruction).empty())) read_binaries();
    Frame frame;
    const FileLines lines = lines_at(instruction);
    for (const auto& [file, line] : lines) {
      if (!is_library_header(file) && !is_own_source(file))
        frame.lines.push_back({texts_.insert(file).first->c_str(), line});
    }
    if (!lines.empty()) return frame;
    std::string name = function_at(instruction);
    if (is_library_function(name)) return frame;
    name = short_name(name);
    if (name.empty()) {
      name = fmt::format("{}+{:#x}", base_name(binary.dli_fname),
                         instruction - reinterpret_cast<std::uintptr_t>(binary.dli_fbase));
    }
    frame.function = {texts_.insert(name).first->c_str(), 0};
    return frame;
  }

  Mutex<LockRank::Leaf> mutex_;
  backtrace_state* state_ = nullptr;
  std::set<const void*> binaries_;
  std::string own_root_;
  std::set<std::string, std::less<>> texts_;
  std::unordered_map<std::uintptr_t, Frame> frames_;
};

constinit std::atomic<CallSite (*)() noexcept> script_line = nullptr;

/// Collects the lines of a stack, and the names of its functions for the case that it has no lines.
struct StackWalk {
  std::span<CallSite> result;
  std::size_t lines = 0;
  std::size_t functions = 0;

  void add(const LineTable::Frame& frame) {
    for (const CallSite& line : frame.lines) {
      if (lines < result.size()) result[lines++] = line;
    }
    if (frame.function.file != nullptr && lines == 0 && functions < result.size())
      result[functions++] = frame.function;
  }
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* data) try {
  StackWalk& walk = *static_cast<StackWalk*>(data);
  int faulted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(context, &faulted);
  static const std::uintptr_t entry_point = getauxval(AT_ENTRY);
  if (address == 0 || _Unwind_GetRegionStart(context) == entry_point) return _URC_END_OF_STACK;
  // A return address may belong to the line after the call.
  walk.add(LineTable::instance().frame_at(faulted != 0 ? address : address - 1));
  return walk.lines == walk.result.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
} catch (const std::bad_alloc&) {
  return _URC_END_OF_STACK;
}

}  // namespace

// libbacktrace reads every binary that `dl_iterate_phdr` lists, which takes 0.2 s where the C library's debug
// information is installed. The shared twinmem is linked so that its calls of that function come here.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker chooses the
// names
using BinaryVisitor = int(dl_phdr_info* binary, std::size_t size, void* data);
extern "C" [[gnu::weak, gnu::visibility("default")]] int __real_dl_iterate_phdr(BinaryVisitor* visit,
                                                                                void* data);

extern "C" int __wrap_dl_iterate_phdr(BinaryVisitor* visit, void* data) {
  if (!is_reading_binaries) return __real_dl_iterate_phdr(visit, data);
  std::pair original(visit, data);
  const auto visit_unless_runtime = [](dl_phdr_info* binary, std::size_t size, void* passed) {
    const auto& [function, argument] = *static_cast<decltype(original)*>(passed);
    return is_runtime_binary(binary->dlpi_name) ? 0 : function(binary, size, argument);
  };
  return __real_dl_iterate_phdr(visit_unless_runtime, &original);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)

std::size_t program_lines(std::span<CallSite> lines) noexcept {
  if (lines.empty()) return 0;
  if (const auto source = script_line.load(std::memory_order_acquire)) {
    lines.front() = source();
    if (lines.front().file != nullptr) return 1;
  }
  StackWalk walk = {lines};
  _Unwind_Backtrace(visit_frame, &walk);
  return walk.lines != 0 ? walk.lines : walk.functions;
}

CallSite intern_line(std::string_view file, int line) { return {LineTable::instance().intern(file), line}; }

void set_script_line_source(CallSite (*line)() noexcept) noexcept {
  script_line.store(line, std::memory_order_release);
}

}  // namespace twinmem::detail
