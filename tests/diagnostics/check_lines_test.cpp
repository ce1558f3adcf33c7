#include <array>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>

#include "diagnostics/check_reports.hpp"

namespace twinmem::test {
namespace {

// Each of these reads the text inside a runtime library, and returns the line of that call.

[[gnu::noinline]] std::string read_through_printf(const char* text, std::size_t /*length*/) {
  std::array<char, 16> buffer = {};
  EXPECT_EQ(std::snprintf(buffer.data(), buffer.size(), "<%s>", text), 7);
  return here(__LINE__ - 1);
}

[[gnu::noinline]] std::string read_through_memcpy(const char* text, std::size_t length) {
  std::array<char, 16> buffer = {};
  void* (*const volatile library_copy)(void*, const void*, std::size_t) = &std::memcpy;
  library_copy(buffer.data(), text, length);
  return here(__LINE__ - 1);
}

[[gnu::noinline]] std::string read_through_ostream(const char* text, std::size_t length) {
  std::ostringstream stream;
  stream.write(text, static_cast<std::streamsize>(length));
  return here(__LINE__ - 1);
}

TEST(Check, NamesTheProgramsOwnLineForAReadInARuntimeLibrary) {
  if (!discrete()) GTEST_SKIP();
  with_config({.check = true}, [] {
    for (const auto reader : {&read_through_printf, &read_through_memcpy, &read_through_ostream}) {
      Array<char> text(64 * kib);
      std::memcpy(text.data(), "stale", 6);
      text.to_device();
      fill(text.device_data(), 5, 'x');
      const Warnings warnings;
      const std::string line = reader(text.data(), 5);
      ASSERT_EQ(warnings.lines().size(), 1);
      EXPECT_TRUE(mentions(warnings.lines()[0], {"the host at", line + " reads"}));
    }
  });
}

}  // namespace
}  // namespace twinmem::test
