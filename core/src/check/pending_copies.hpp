#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <twinmem/report.hpp>

#include "tracking/range_tree.hpp"

namespace twinmem::detail {

/// Lists one block's uploads and downloads that have begun and not finished, by the bytes that they move.
/// The class is not thread-safe.
class PendingCopies {
 public:
  enum class Stage : std::uint8_t { Uploading, Downloading };

  struct Copy {
    Side to;
    std::vector<Range> ranges;  ///< They are in order, and are never empty.
    SourceLine site;
    bool pageable;
    bool is_sync = true;  ///< It is false for a `twinmem::copy` into the host side.

    Range bounds() const { return {ranges.front().begin, ranges.back().end}; }
    bool overlaps(const Range& range) const;
  };

  /// Adds a copy that is on no stream yet, and returns an id that is never reused.
  std::uint64_t add(Copy copy);
  /// Returns null if the copy has been removed.
  const Copy* find(std::uint64_t id) const;
  void set_on_stream(std::uint64_t id);
  void remove(std::uint64_t id) noexcept;

  /// Returns the parts of `range` that copies at one stage move.
  std::vector<Range> within(Stage stage, const Range& range) const {
    return ranges_.covered(trees_[static_cast<std::size_t>(stage)], range);
  }
  /// Returns the latest download on a stream that moves any of `range`, or null. With `uploads_too`, it may
  /// be an upload.
  const Copy* latest_on_stream(const Range& range, bool uploads_too) const;
  std::vector<Copy> uploads_on_streams() const;

 private:
  struct Entry {
    Copy copy;
    std::optional<Stage> stage = {};
    std::vector<RangeTrees::Node> nodes = {};
  };

  RangeTrees::Node& tree(Stage stage) { return trees_[static_cast<std::size_t>(stage)]; }

  std::map<std::uint64_t, Entry> copies_;
  std::uint64_t added_ = 0;
  RangeTrees ranges_;
  std::array<RangeTrees::Node, 2> trees_ = {RangeTrees::empty, RangeTrees::empty};
};

}  // namespace twinmem::detail
