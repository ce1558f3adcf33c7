#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/naming.hpp"

namespace twinmem::detail {

/// This label marks a row that sums all those for which a table or a list has no room.
inline constexpr std::string_view label_of_others = "(others)";

/// Says where in the program something happened, and to which blocks.
struct Origin {
  std::string_view label;
  CallSite site;
  std::span<const CallSite> callers = {};  ///< They must come from `program_lines`.
};

/// Keeps one `Figures` for each origin and kind. A long run may make up new labels at every step. Once the
/// table is crowded, a line that has many rows therefore gets one for all its further labels, which leaves
/// room for other lines. One row of each kind takes all origins beyond the first 4096. A row keeps its
/// address, and is never removed. The class is not thread-safe.
template <class Figures>
class RowTable {
 public:
  struct Row {
    std::string label;
    SourceLine site;
    std::vector<CallSite> callers;
    std::size_t index;  ///< It is the row's position in `rows`.
    Figures figures = {};
  };

  Row& row_of(const Origin& origin, unsigned kind = 0) {
    constexpr std::size_t most_rows = 4096;
    constexpr std::size_t crowded = 3072;
    constexpr std::size_t many_at_a_line = 16;
    Key key = {origin.site.line, kind, origin.label, origin.site.file != nullptr ? origin.site.file : "",
               origin.callers};
    if (const auto found = index_.find(key); found != index_.end()) return *found->second;
    const auto at_line = rows_at_line_.find({key.line, key.file});
    if (rows_.size() >= crowded && at_line != rows_at_line_.end() && at_line->second >= many_at_a_line) {
      key = {key.line, kind, label_of_others, key.file, {}};
      if (const auto found = index_.find(key); found != index_.end()) return *found->second;
    }
    if (rows_.size() < most_rows) return add(key);
    const Key others = {0, kind, label_of_others, {}, {}};
    const auto found = index_.find(others);
    return found != index_.end() ? *found->second : add(others);
  }

  const std::deque<Row>& rows() const { return rows_; }

 private:
  /// The keys in `index_` refer to the strings of their rows.
  struct Key {
    int line;
    unsigned kind;
    std::string_view label;
    std::string_view file;
    std::span<const CallSite> callers;

    bool operator<(const Key& other) const {
      const auto order =
          std::tie(line, kind, label, file) <=> std::tie(other.line, other.kind, other.label, other.file);
      if (std::is_neq(order)) return std::is_lt(order);
      const auto identity = [](const CallSite& site) {
        return std::pair(site.line, reinterpret_cast<std::uintptr_t>(site.file));
      };
      return std::ranges::lexicographical_compare(callers, other.callers, {}, identity, identity);
    }
  };

  Row& add(const Key& key) {
    Row& row = rows_.emplace_back(Row{std::string(key.label),
                                      {std::string(key.file), key.line},
                                      {key.callers.begin(), key.callers.end()},
                                      rows_.size()});
    index_.emplace(Key{key.line, key.kind, row.label, row.site.file, row.callers}, &row);
    ++rows_at_line_[{key.line, row.site.file}];
    return row;
  }

  std::deque<Row> rows_;
  std::map<Key, Row*> index_;
  std::map<std::pair<int, std::string_view>, std::size_t> rows_at_line_;
};

}  // namespace twinmem::detail
