#pragma once

#include "support/support.hpp"

namespace twinmem::test {

using Byte = std::uint8_t;
using Lines = std::vector<std::string>;

inline Byte read(const Byte* address) { return *static_cast<const volatile Byte*>(address); }
inline void write(Byte* address, Byte value) { *static_cast<volatile Byte*>(address) = value; }
/// Returns the text by which a report names a line of the caller's file.
inline std::string here(int line = __builtin_LINE(), std::string_view file = __builtin_FILE()) {
  return std::string(file.substr(file.rfind('/') + 1)) + ":" + std::to_string(line);
}

/// Runs `body` in check mode. It takes each report that it expects, and there may be no others.
class Reports {
 public:
  static void of(const std::function<void(Reports&)>& body, Config config = {}) {
    if (!discrete()) GTEST_SKIP();
    config.check = true;
    with_config(config, [&] {
      Reports reports;
      body(reports);
      finalize();
      Lines left = reports.rest();
      std::erase_if(left, [](const std::string& line) { return line.find(" has happened ") != line.npos; });
      EXPECT_EQ(left, Lines());
    });
  }

  testing::AssertionResult one(std::initializer_list<std::string_view> parts) {
    const Lines lines = rest();
    if (lines.size() != 1) return testing::AssertionFailure() << "reports: " << testing::PrintToString(lines);
    return mentions(lines[0], parts);
  }
  Lines rest() {
    const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken_, warnings_.lines().size()));
    return {warnings_.lines().begin() + first, warnings_.lines().end()};
  }

 private:
  Warnings warnings_;
  std::size_t taken_ = 0;
};

}  // namespace twinmem::test
