// Helpers for the functions that C calls: they check arguments, and turn exceptions into status codes.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <twinmem/twinmem.h>
#include <twinmem/twinmem.hpp>

namespace twinmem::detail {

/// Returns the status for the exception being handled, and stores its text for `twinmem_error_message`.
TWINMEM_EXPORT twinmem_status status_of_exception() noexcept;
/// Stores `text` in a thread-local string, and returns a pointer that is valid until this thread's next call.
TWINMEM_EXPORT const char* store_c_string(std::string text);
/// Converts a handle. A stream from `twinmem_stream_create` or `twinmem_stream_borrow` gets the fast paths of
/// an `OwnedStream`.
TWINMEM_EXPORT Stream stream_from(twinmem_stream handle) noexcept;

template <class Work>
twinmem_status catch_as_status(const Work& work) noexcept {
  try {
    work();
    return TWINMEM_SUCCESS;
  } catch (...) {
    return status_of_exception();
  }
}

/// Throws `Error`. The function is out of line, so that a check costs its caller only the comparison.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void throw_error(fmt::format_string<Parts&...> reason,
                                                        Parts... parts) {
  throw Error("twinmem: " + fmt::format(reason, parts...));
}

template <class T>
T& not_null(T* argument, std::string_view name) {
  if (argument == nullptr) throw_error("the argument '{}' is NULL", name);
  return *argument;
}

/// Returns an array as a span. Throws `Error` if `first` is null and `count` is not zero, or if `count` is
/// impossibly large, as a negative number becomes.
template <class T>
std::span<T> not_null(T* first, std::size_t count, std::string_view name) {
  if (count > std::numeric_limits<std::ptrdiff_t>::max() / sizeof(T))
    throw_error("the count of '{}' is {}; is it negative?", name, count);
  return {count == 0 ? first : &not_null(first, name), count};
}

/// Allocates an object, and stores its address in the caller's handle.
template <class Object, class... Arguments>
void create_handle(Object** handle, Arguments&&... arguments) {
  Object*& result = not_null(handle, "result");
  result = new Object(std::forward<Arguments>(arguments)...);
}

template <class Object>
void destroy_handle(Object** handle) noexcept {
  if (handle != nullptr) delete std::exchange(*handle, nullptr);
}

}  // namespace twinmem::detail
