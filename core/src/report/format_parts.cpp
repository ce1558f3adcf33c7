#include "report/format_parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace twinmem::detail {

std::string printable(std::string_view label) {
  if (label.empty()) return "(no label)";
  std::string text;
  for (const char c : label) {
    const auto code = static_cast<unsigned char>(c);
    text += c == '\n'                     ? "\\n"
            : code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                          : std::string(1, c);
  }
  return text;
}

std::string in_columns(const std::vector<Row>& rows, std::size_t word_columns) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min<std::size_t>(row[i].size(), 48));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += i < word_columns ? fmt::format("{:<{}}  ", row[i], widths[i])
                               : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_seconds(double seconds) {
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995 || seconds == 0) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", 1e3 * seconds);
  return fmt::format("{:.3g} µs", 1e6 * seconds);
}

std::string format_speed(double bytes_per_second) {
  if (bytes_per_second >= 100e9) return fmt::format("{:.0f} GB/s", bytes_per_second / 1e9);
  if (bytes_per_second >= 0.9995e9) return fmt::format("{:.3g} GB/s", bytes_per_second / 1e9);
  return fmt::format("{:.3g} MB/s", bytes_per_second / 1e6);
}

std::string_view name_of(MemoryType type) {
  constexpr std::array<std::string_view, 5> names = {"null", "pageable", "pinned", "device", "unified"};
  return names.at(static_cast<std::size_t>(type));
}

double speed_of(const LinkReport& link, CopyDirection direction) {
  if (direction == CopyDirection::ToDevice) return link.to_device_bytes_per_second;
  return direction == CopyDirection::ToHost ? link.to_host_bytes_per_second : 0;
}

Json json_of(const SourceLine& site) { return {{"file", site.file}, {"line", site.line}}; }
Json json_of(const CopyCount& count) { return {{"copies", count.copies}, {"bytes", count.bytes}}; }

}  // namespace twinmem::detail
