// Implements twinmem-run. The launcher replaces itself with the program, so it need not forward signals or
// the exit status.
#include <fmt/core.h>
#include <twinmem/version.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace {

constexpr std::string_view usage = R"(Usage: twinmem-run [--] PROGRAM [ARGUMENT ...]

Runs an unmodified CUDA program. Its MPI calls take device addresses and derived datatypes on any
MPI, the device and pinned memory that it frees is reused, and its large pageable copies are made by
several threads. With MPI: mpirun -n 4 twinmem-run PROGRAM.

  TWINMEM_PROFILE=FILE   writes an HTML page that says what to change first, and where memory went
  TWINMEM_REPORT=on      prints where the memory went and which calls were served, at exit
  TWINMEM_POOL=off       leaves all allocations and copies to the driver
  TWINMEM_TRACE=FILE     writes a timeline
)";

// `env` and the shells use the same exit statuses.
constexpr int launcher_failed = 125;
constexpr int cannot_run = 126;
constexpr int not_found = 127;

void set(const char* variable, const std::string& value) {
  if (setenv(variable, value.c_str(), 1) != 0)
    throw std::system_error(errno, std::generic_category(), variable);
}

void append_to(const char* variable, const std::string& entry) {
  const char* const before = std::getenv(variable);
  set(variable, before == nullptr || *before == '\0' ? entry : fmt::format("{}:{}", before, entry));
}

/// Turns off the check by which AddressSanitizer stops a program if a library is loaded ahead of its own. The
/// check guards against libraries that replace `malloc`, which twinmem's does not. The user's own options
/// come last, and so override this one.
void allow_preload_under_asan() {
  const char* const own = std::getenv("ASAN_OPTIONS");
  set("ASAN_OPTIONS", fmt::format("verify_asan_link_order=0:{}", own == nullptr ? "" : own));
}

void preload(const std::filesystem::path& library) {
  if (library.string().find_first_of(":;") != std::string::npos)
    throw std::runtime_error(
        fmt::format("the loader cannot take the path '{}'; install twinmem elsewhere", library.string()));
  // The loader splits `LD_PRELOAD` at spaces, but does not split `LD_LIBRARY_PATH` there.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) append_to("LD_LIBRARY_PATH", library.parent_path());
  append_to("LD_PRELOAD", has_space ? library.filename() : library);
}

/// The build gives the library's path from this program's folder.
void preload_entry_points() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  preload(std::filesystem::canonical(folder / PRELOAD_FROM_PROGRAM));
}

int run(std::span<char*> command) {
  const std::string_view first = command.empty() ? "" : command.front();
  if (first == "--help" || first == "-h") {
    fmt::print("{}", usage);
    return 0;
  }
  if (first == "--version") {
    fmt::print("twinmem-run {}.{}.{}\n", TWINMEM_VERSION_MAJOR, TWINMEM_VERSION_MINOR, TWINMEM_VERSION_PATCH);
    return 0;
  }
  if (first == "--") command = command.subspan(1);
  if (command.empty()) throw std::runtime_error(fmt::format("name a program.\n{}", usage));
  if (first != "--" && first.starts_with('-'))
    throw std::runtime_error(fmt::format("'{}' is not an option.\n{}", first, usage));
  preload_entry_points();
  allow_preload_under_asan();
  execvp(command.front(), command.data());
  const int error = errno;
  fmt::print(stderr, "twinmem-run: cannot run '{}': {}\n", command.front(),
             std::generic_category().message(error));
  return error == ENOENT ? not_found : cannot_run;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(std::span(argv, static_cast<std::size_t>(argc)).subspan(1));
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "twinmem-run: %s\n", error.what()));  // NOLINT(*-vararg)
    return launcher_failed;
  }
}
