#pragma once

#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem {

/// What twinmem throws for any failure but a lack of memory. Its text names the cause.
struct TWINMEM_EXPORT Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An address that is unknown or released, or a range that overlaps or overruns a block.
struct TWINMEM_EXPORT InvalidPointer : Error {
  using Error::Error;
};

/// Memory or a budget ran out, or a size overflowed.
struct TWINMEM_EXPORT OutOfMemory : std::bad_alloc {
  /// With no text of its own.
  OutOfMemory() = default;
  /// With that text.
  explicit OutOfMemory(std::string message);
  /// What was asked for, and what holds the memory.
  const char* what() const noexcept override;

 private:
  std::shared_ptr<const std::string> message_;  // shared, so that copying the exception cannot throw
};

/// Receives what cannot be thrown: bad releases, leaks and unknown settings, one line at a time. It is called
/// with no lock held and may call twinmem, except for a line about work given to `enqueue`: on `cuda`, that
/// comes from the driver's own thread.
using WarningHandler = std::function<void(std::string_view line)>;

/// Returns the previous handler. An empty one stands for the default, which prints to standard error.
TWINMEM_EXPORT WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace twinmem
