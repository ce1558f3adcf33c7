// Helpers for the functions that C calls: they check arguments, and turn exceptions into status codes.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <twinmem/twinmem.h>
#include <twinmem/twinmem.hpp>

namespace twinmem::detail {

namespace services {
/// Returns the status for the exception being handled, and stores its text for `twinmem_error_message`.
TWINMEM_EXPORT twinmem_status status_of_exception() noexcept;
/// Stores `text` in a thread-local string, and returns a pointer that is valid until this thread's next call.
TWINMEM_EXPORT const char* store_c_string(std::string text);
/// Converts a handle. A stream from `twinmem_stream_create` or `twinmem_stream_borrow` gets the fast paths of
/// an `OwnedStream`.
TWINMEM_EXPORT Stream stream_from(twinmem_stream handle) noexcept;
}  // namespace services

using services::store_c_string;
using services::stream_from;

template <class Work>
twinmem_status catch_as_status(const Work& work) noexcept {
  try {
    work();
    return TWINMEM_SUCCESS;
  } catch (...) {
    return services::status_of_exception();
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

/// Returns an array as a span. Throws `Error` if `first` is null and `count` is not zero.
template <class T>
std::span<T> not_null(T* first, std::size_t count, std::string_view name) {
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

/// The C++ enumerator with the same number. C may have put any number in `value`.
template <class Enum, class CEnum>
Enum enumerator(const CEnum& value, Enum last, std::string_view type) {
  int number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  if (number < 0 || number > static_cast<int>(last)) throw_error("{} is not a {}", number, type);
  return static_cast<Enum>(number);
}

/// Whether each C enumerator's number is `offset` more than that of the C++ one in the same position.
template <class CEnum, class Enum>
constexpr bool same_numbers(std::initializer_list<CEnum> in_c, std::initializer_list<Enum> in_cpp,
                            int offset = 0) {
  return std::ranges::equal(
      in_c, in_cpp, [=](CEnum c, Enum cpp) { return static_cast<int>(c) == static_cast<int>(cpp) + offset; });
}

inline Side side_from(const twinmem_side& side) { return enumerator(side, Side::Device, "twinmem_side"); }

template <class AnyReport>
const char* format_report(const AnyReport& report, const twinmem_format& format) {
  const bool json = enumerator(format, int{TWINMEM_JSON}, "twinmem_format") == TWINMEM_JSON;
  return store_c_string(json ? to_json(report) : to_table(report));
}

}  // namespace twinmem::detail
