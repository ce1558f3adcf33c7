#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <twinmem/report.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// The history behind a report. Thread-safe, and its lock is never held across a wait.
class Accounts {
 public:
  /// The blocks of one label from one line. It lasts for good.
  class Account {
   private:
    friend class Accounts;
    BlockReport totals_;
    std::map<SourceLine, SyncReport> syncs_;
  };

  struct Copy {
    Side to;
    const void* first;
    std::size_t bytes;
    bool alone;  ///< one range, in a call of its own
    bool pageable;
    SourceLine site;
  };

  Account& open(std::string_view label, const SourceLine& site, std::size_t bytes);
  /// A mirror has come or gone.
  void resize(Account& account, std::size_t old_bytes, std::size_t new_bytes) noexcept;
  void close(Account& account, std::size_t bytes) noexcept;

  void copied(Account& account, const Copy& copy);
  void uploaded_unchanged(Account& account, const SourceLine& site, std::size_t bytes);

  /// Its blocks and findings.
  void fill(Report& report) const;

 private:
  /// Labels can be made up at every step of a long run, so the last account takes all the rest.
  static constexpr std::size_t most_entries = 4096;

  void note(Waste waste, const Account& account, const SourceLine& site, std::size_t copies,
            std::size_t bytes);
  void follow_streak(const Account& account, const Copy& copy);

  mutable Mutex<LockRank::Leaf> mutex_;
  std::map<std::pair<std::string, SourceLine>, Account> accounts_;
  std::map<std::tuple<Waste, SourceLine, const Account*>, Finding> findings_;
};

}  // namespace twinmem::detail
