// A Kokkos tool that counts what it is told. It shows its counts in the environment.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace {

struct SpaceHandle {
  std::array<char, 64> name;
};

void count(const char* variable) {
  const char* const seen = std::getenv(variable);
  setenv(variable, (std::string(seen == nullptr ? "" : seen) + "x").c_str(), 1);
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] void kokkosp_allocate_data(SpaceHandle /*space*/, const char* label,
                                                          const void* /*ptr*/, std::uint64_t /*bytes*/) {
  if (std::string(label) == "seen") count("TOOL_ALLOCATIONS");
}
[[gnu::visibility("default")]] void kokkosp_deallocate_data(SpaceHandle /*space*/, const char* label,
                                                            const void* /*ptr*/, std::uint64_t /*bytes*/) {
  if (std::string(label) == "seen") count("TOOL_DEALLOCATIONS");
}
}
