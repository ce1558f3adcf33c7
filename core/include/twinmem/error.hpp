// Declares twinmem's exceptions, and the handler for problems that cannot be thrown.
#pragma once

#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem {

/// Reports any failure other than a lack of memory. `what()` names the cause.
struct TWINMEM_EXPORT Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reports an address that is unknown or has been released, or a range that overlaps or overruns a block.
struct TWINMEM_EXPORT InvalidPointer : Error {
  using Error::Error;
};

/// Reports that memory or a budget has run out, or that a size has overflowed.
struct TWINMEM_EXPORT OutOfMemory : std::bad_alloc {
  /// Makes an exception with no message of its own.
  OutOfMemory() = default;
  /// Makes an exception whose `what()` returns `message`.
  explicit OutOfMemory(std::string message);
  /// Returns a message that says what was requested, and what holds the memory.
  const char* what() const noexcept override;

 private:
  // The message is shared, so that copying the exception cannot throw.
  std::shared_ptr<const std::string> message_;
};

/// Receives one `line` for each problem that cannot be thrown, such as a bad release, a leak or an unknown
/// setting. twinmem holds no lock during the call, so the handler may call twinmem. It must not do so for a
/// warning about work given to `Stream::enqueue`, which on the `cuda` backend comes from the driver's thread.
using WarningHandler = std::function<void(std::string_view line)>;

/// Installs `handler` for the whole process, and returns the previous handler. An empty handler stands for
/// the default, which prints to standard error.
TWINMEM_EXPORT WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace twinmem
