#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include <twinmem/report.hpp>

#include "base/locks.hpp"
#include "report/measured_device.hpp"
#include "report/row_table.hpp"

namespace twinmem::detail {

/// Finds uploads whose bytes the device has already. The class is thread-safe.
///
/// An upload is a **repeat** if its line has uploaded to the same bytes before. A sample of the repeats is
/// compared, byte for byte, with what the device holds just before the upload. An upload that undoes a
/// kernel's changes is therefore not blamed, as it would be by a hash of the host's bytes. The sample thins
/// as the repeats go on, and is limited to about 1% of the run's time.
class UnchangedUploads {
 public:
  struct Upload {
    Origin origin;
    const void* target;  ///< It is the first byte that is written on the device.
    std::size_t bytes;
    NativeStream stream;
    bool blocks;  ///< The host may wait for the stream. It must be set unless all sources are pinned.
    /// `pieces` is called only for a comparison. If it returns nothing, none is made.
    std::function<std::vector<Copy>()> pieces;
  };

  /// Must be called just before the upload is submitted. A failure of the device is left to the upload itself
  /// to report.
  void before_upload(const Upload& upload, MeasuredDevice& device) noexcept;

  /// Adds the suggestions. `report.transfers` must be filled in.
  void add_to(Report& report) const;

 private:
  struct Figures {
    CopyCount repeats;
    bool has_been_sampled = false;
    std::size_t compared = 0;  ///< A comparison counts once its result is known.
    CopyCount unchanged;
    /// A comparison stands for its target's repeats since the one before. These sum the bytes of those.
    std::size_t sampled_bytes = 0, sampled_unchanged_bytes = 0;
  };
  using Row = RowTable<Figures>::Row;
  using TargetKey =
      std::tuple<std::size_t, std::uintptr_t, std::size_t>;  // It has a row, an address and a size.
  struct Target {
    std::size_t repeats = 0;
    std::size_t last_compared = 0;  ///< The repeats are numbered from 1.
    std::size_t next_compared = 1;
  };
  struct Sample {
    Row* row;
    TargetKey target;
    std::size_t stands_for_bytes;
  };

  /// Counts an upload, and returns a sample if it should be compared.
  std::optional<Sample> count(const Upload& upload);
  void add_target(const TargetKey& key);
  void note_started(const Sample& sample, std::size_t bytes);
  void add_result(const Sample& sample, std::size_t bytes, bool same) noexcept;
  static Finding finding_of(const Row& row, const std::vector<TransferReport>& transfers);

  mutable Mutex<LockRank::Leaf> mutex_;
  RowTable<Figures> rows_;
  std::map<TargetKey, Target> targets_;
  std::size_t refused_targets_ = 0;
  Clock::time_point start_ = Clock::now();
  std::size_t charged_bytes_ = 0;
};

}  // namespace twinmem::detail
