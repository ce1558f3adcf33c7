#include "base/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

#include <twinmem/error.hpp>

#include "base/settings.hpp"

namespace twinmem {
namespace {

struct Warnings {
  std::mutex mutex;
  WarningHandler handler;
};

Warnings& warnings() {
  static auto* const instance = new Warnings;  // never destroyed: static destructors may warn
  return *instance;
}

}  // namespace

OutOfMemory::OutOfMemory(std::string message)
    : message_(std::make_shared<const std::string>(std::move(message))) {}

const char* OutOfMemory::what() const noexcept {
  return message_ ? message_->c_str() : "twinmem: out of memory";
}

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(warnings().mutex);
  return std::exchange(warnings().handler, std::move(handler));
}

void detail::warn(std::string_view text, std::string_view more) noexcept {
  try {
    constexpr std::string_view prefix = "twinmem: ";
    if (more.starts_with(prefix)) more.remove_prefix(prefix.size());
    std::string line = fmt::format("{}{}{}{}", prefix, text, more.empty() ? "" : ": ", more);
    std::ranges::replace(line, '\n', ' ');

    std::unique_lock lock(warnings().mutex);
    const WarningHandler handler = warnings().handler;
    lock.unlock();
    if (handler) {
      handler(line);
    } else {
      const Launch launch = launch_from_environment();
      fmt::print(stderr, "{}{}\n", line, launch.ranks > 1 ? fmt::format(" (rank {})", launch.rank) : "");
    }
  } catch (...) {
    static_cast<void>(std::fputs("twinmem: a warning could not be delivered\n", stderr));
  }
}

}  // namespace twinmem
