#include "base/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <twinmem/error.hpp>

#include "base/locks.hpp"
#include "base/settings.hpp"

namespace twinmem {
namespace {

struct Warnings {
  detail::Mutex<detail::LockRank::Leaf> mutex;
  WarningHandler handler;
};

Warnings& warnings() {
  static auto* const instance = new Warnings;  // It is never destroyed, since static destructors may warn.
  return *instance;
}

constinit std::atomic<bool> has_handler = false;
thread_local constinit std::vector<std::string>* deferred = nullptr;

void print_delivery_failure() noexcept {
  static_cast<void>(std::fputs("twinmem: a warning could not be delivered\n", stderr));
}

void print_line(const std::string& line) {
  const detail::LauncherRank launch = detail::rank_from_environment();
  fmt::print(stderr, "{}{}\n", line, launch.ranks > 1 ? fmt::format(" (rank {})", launch.rank) : "");
}

void deliver(const std::string& line) noexcept try {
  detail::check_lock_order(detail::LockRank::Start);  // The handler may take any lock.
  std::unique_lock lock(warnings().mutex);
  const WarningHandler handler = warnings().handler;
  lock.unlock();
  if (handler) {
    handler(line);
  } else {
    print_line(line);
  }
} catch (...) {
  print_delivery_failure();
}

void deliver_deferred() noexcept {
  const std::unique_ptr<std::vector<std::string>> lines(std::exchange(deferred, nullptr));
  if (!lines) return;
  for (const std::string& line : *lines) deliver(line);
}

}  // namespace

OutOfMemory::OutOfMemory(std::string message)
    : message_(std::make_shared<const std::string>(std::move(message))) {}

const char* OutOfMemory::what() const noexcept {
  return message_ ? message_->c_str() : "twinmem: out of memory";
}

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(warnings().mutex);
  has_handler = static_cast<bool>(handler);
  return std::exchange(warnings().handler, std::move(handler));
}

void detail::warn(std::string_view text, std::string_view more) noexcept try {
  constexpr std::string_view prefix = "twinmem: ";
  if (more.starts_with(prefix)) more.remove_prefix(prefix.size());
  std::string line = fmt::format("{}{}{}{}", prefix, text, more.empty() ? "" : ": ", more);
  std::ranges::replace(line, '\n', ' ');
  // A kernel on `sim` may crash soon after a warning, so only a handler makes the line wait.
  if (!has_handler) return print_line(line);
  if (!CriticalSection::defer(deliver_deferred)) return deliver(line);
  if (deferred == nullptr) deferred = new std::vector<std::string>;
  deferred->push_back(std::move(line));
} catch (...) {
  print_delivery_failure();
}

}  // namespace twinmem
