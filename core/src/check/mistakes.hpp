#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include <twinmem/report.hpp>

#include "base/locks.hpp"
#include "base/range.hpp"
#include "registry/observer.hpp"

namespace twinmem::detail {

/// Holds what a report says of a block.
struct BlockName {
  std::string label;
  SourceLine site;
  std::size_t bytes = 0;
  bool adopted = false;

  /// Returns a text such as "byte 8 of 'u' (1 KiB, allocated at a.cpp:3)".
  std::string describe(std::ptrdiff_t offset) const;
};

/// Describes a copy between the sides of a block.
struct PastSync {
  Side to;
  Range bounds;
  SourceLine site;
};

/// Describes one wrong access to a block, or one wrong sync.
struct Mistake {
  enum class Kind : std::uint8_t {
    StaleRead,
    UnsetRead,              ///< The host read what a download had brought from a mirror with no values.
    StaleReadAfterRelease,  ///< The host read an adopted array that was stale when it was released.
    Overwrite,              ///< A sync to `side` put old values over changes there.
    SkippedSync,            ///< A `DualView` did not copy to `side`.
    DroppedWrite,           ///< Tracking downloaded over a raw write of the host's.
    PendingCopy,
    AfterRelease,
    OutsideStreamWork
  };

  Kind kind;
  Side side;
  std::ptrdiff_t offset;
  std::optional<SourceLine> line = {};  ///< Without it, `report` looks for the line on the stack.
  /// It names twinmem's call that reads, or that is pending. It is empty for the program's own read, and for
  /// a pending sync.
  std::string call = {};
  std::optional<PastSync> sync = {};  ///< It is the last sync, or the pending one.
  SyncStyle style = SyncStyle::Explicit;
};

/// Words check mode's reports. It gives one for each kind of mistake, block and line, and counts the repeats.
/// The class is thread-safe.
class Mistakes {
 public:
  /// The caller holds no lock, unless the mistake has its line.
  void report(const BlockName& block, Mistake mistake) noexcept;
  /// Says how often each mistake has happened, if that has changed since its last report.
  void report_counts();

 private:
  struct Count {
    std::size_t happened = 0;
    std::size_t reported = 1;
  };
  // It holds the kind, the side, the line, and the block's label and line.
  using Key = std::tuple<Mistake::Kind, Side, SourceLine, std::string, SourceLine>;

  Mutex<LockRank::Leaf> mutex_;
  std::map<Key, Count> counts_;
};

}  // namespace twinmem::detail
