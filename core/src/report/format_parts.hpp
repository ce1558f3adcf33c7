// The report's tables and its JSON are made of these parts.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/report.hpp>

#include "base/json.hpp"

namespace twinmem::detail {

using Row = std::vector<std::string>;

/// Escapes control characters, so that a label stays on its line.
std::string printable(std::string_view label);
/// Aligns the first columns, which hold words, on the left, and the figures on the right.
std::string in_columns(const std::vector<Row>& rows, std::size_t word_columns = 2);

/// Returns text such as "1 call" or "2 calls".
std::string count_of(std::size_t count, std::string_view noun);
/// Returns text such as "1.25 s" or "40.1 µs".
std::string format_seconds(double seconds);
/// Returns text such as "52.3 GB/s".
std::string format_speed(double bytes_per_second);

std::string_view name_of(MemoryType type);
/// Returns 0 for a copy that does not cross the link.
double speed_of(const LinkReport& link, CopyDirection direction);

Json json_of(const SourceLine& site);
Json json_of(const CopyCount& count);

}  // namespace twinmem::detail
