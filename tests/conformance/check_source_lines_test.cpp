#include <array>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

// Each of these reads the text inside a runtime library, and returns its length.

[[gnu::noinline]] std::size_t read_through_printf(const char* text, std::size_t /*length*/) {
  std::array<char, 16> buffer = {};
  return static_cast<std::size_t>(std::snprintf(buffer.data(), buffer.size(), "<%s>", text)) - 2;
}

[[gnu::noinline]] std::size_t read_through_memcpy(const char* text, std::size_t length) {
  std::array<char, 16> buffer = {};
  void* (*const volatile library_copy)(void*, const void*, std::size_t) = &std::memcpy;
  library_copy(buffer.data(), text, length);
  return std::strlen(buffer.data());
}

[[gnu::noinline]] std::size_t read_through_ostream(const char* text, std::size_t length) {
  std::ostringstream stream;
  stream.write(text, static_cast<std::streamsize>(length));
  return stream.str().size();
}

/// What the first command in a report prints, with the names of the functions, which need no `-g`.
std::string output_of_first_command(const std::string& report) {
  const std::size_t first = report.find("addr2line");
  const std::string command = report.substr(first, report.find(']', first) - first) + " -f";
  FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(cert-env33-c)
  if (pipe == nullptr) return {};
  std::string output;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
  pclose(pipe);
  return output;
}

TEST(Check, NamesTheProgramsOwnLineForAReadInARuntimeLibrary) {
  if (!discrete()) GTEST_SKIP();
  with_config({.check = true}, [] {
    for (const auto& [reader, name] : {std::pair(&read_through_printf, "read_through_printf"),
                                       std::pair(&read_through_memcpy, "read_through_memcpy"),
                                       std::pair(&read_through_ostream, "read_through_ostream")}) {
      Array<char> text(64 * kib);
      std::memcpy(on_host(text, Access::Write).data(), "stale", 6);
      static_cast<void>(on_device(text, Access::ReadWrite));
      const Warnings warnings;
      EXPECT_EQ(reader(text.data(), 5), 5);
      ASSERT_EQ(warnings.lines().size(), 1);
      EXPECT_TRUE(mentions(output_of_first_command(warnings.lines()[0]), {name}));
    }
  });
}

}  // namespace
}  // namespace twinmem::test
