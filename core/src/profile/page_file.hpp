#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "profile/job.hpp"

namespace twinmem::detail {

/// Shares one HTML file among the ranks of a job. The first rank writes the template, and each rank appends
/// one line with its record under a file lock. A rank's cost thus does not grow with the number of ranks, and
/// the file is a whole page after any of them. One thread at a time may use an object.
class PageFile {
 public:
  /// Ranks that have not failed leave the last MiB to those that have.
  static constexpr std::size_t most_bytes = (10 * mib) - 1;
  static constexpr std::size_t kept_for_failures = mib;

  /// Replaces the page of an earlier run by an empty one. Throws `Error` if the file cannot be written.
  PageFile(const std::string& path, LauncherRank launch);

  /// Returns how many bytes this rank's next record may have, so that every rank's fits. The first few ranks
  /// that fail get more than their equal share. Throws `Error` if the file cannot be written.
  std::size_t claim_room(bool has_failed);
  /// Puts `record`, which is JSON with no line break and no '<', in place of this rank's earlier one. It is
  /// left out if the page is full. Throws `Error` if the file cannot be written.
  void put(std::string_view record, bool has_failed);

 private:
  class LockedFile;
  /// Locates this rank's line. No rank ever moves another's.
  struct Line {
    std::size_t offset;
    std::size_t room;  ///< It is the size of the largest record that fits.
  };

  /// Calls `work` with the locked file, which is this job's page by then.
  template <class Work>
  void with_page(const Work& work);
  std::string start_of_record() const;
  /// Returns the size of the largest record that a new line could take.
  std::size_t unused_room() const;

  std::string path_;
  LauncherRank launch_;
  Job job_;
  std::optional<Line> line_;
  std::size_t used_bytes_ = 0;  // It includes the lines that this rank's records have outgrown.
  bool keeps_details_;
};

}  // namespace twinmem::detail
