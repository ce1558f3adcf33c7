// What every call from C goes through.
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
/// Call it in a handler. It keeps the exception's message for this thread.
TWINMEM_EXPORT twinmem_status status_of_exception() noexcept;
/// Keeps it until this thread's next text.
TWINMEM_EXPORT const char* text_for_c(std::string text);
/// It has the cheap paths of an owned stream, if C has created or borrowed it.
TWINMEM_EXPORT Stream stream_from(twinmem_stream handle) noexcept;
}  // namespace services

using services::stream_from;
using services::text_for_c;

template <class Work>
twinmem_status for_c(const Work& work) noexcept {
  try {
    work();
    return TWINMEM_SUCCESS;
  } catch (...) {
    return services::status_of_exception();
  }
}

/// Throws `Error`. It is out of line, so that a check costs its caller only the comparison.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<Parts&...> reason, Parts... parts) {
  throw Error("twinmem: " + fmt::format(reason, parts...));
}

template <class T>
T& required(T* argument, std::string_view name) {
  if (argument == nullptr) refuse("the argument '{}' is NULL", name);
  return *argument;
}

/// An array, which may be NULL only if it is empty.
template <class T>
std::span<T> required(T* first, std::size_t count, std::string_view name) {
  return {count == 0 ? first : &required(first, name), count};
}

/// Makes the object behind a handle.
template <class Object, class... Arguments>
void create(Object** handle, Arguments&&... arguments) {
  Object*& result = required(handle, "result");
  result = new Object(std::forward<Arguments>(arguments)...);
}

template <class Object>
void destroy(Object** handle) noexcept {
  if (handle != nullptr) delete std::exchange(*handle, nullptr);
}

/// The C++ enumerator with the same number. C may have put any number in `value`.
template <class Enum, class CEnum>
Enum enumerator(const CEnum& value, Enum last, std::string_view type) {
  int number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  if (number < 0 || number > static_cast<int>(last)) refuse("{} is not a {}", number, type);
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
const char* report_for_c(const AnyReport& report, const twinmem_format& format) {
  const bool json = enumerator(format, int{TWINMEM_JSON}, "twinmem_format") == TWINMEM_JSON;
  return text_for_c(json ? to_json(report) : to_table(report));
}

}  // namespace twinmem::detail
