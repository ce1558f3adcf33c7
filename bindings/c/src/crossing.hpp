// What every call from C goes through.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <string_view>

#include <twinmem/twinmem.h>
#include <twinmem/twinmem.hpp>

namespace twinmem::detail {

namespace services {
/// Call it in a handler. It keeps the exception's message for this thread.
TWINMEM_EXPORT twinmem_status status_of_exception() noexcept;
}  // namespace services

template <class Work>
twinmem_status for_c(const Work& work) noexcept {
  try {
    work();
    return TWINMEM_SUCCESS;
  } catch (...) {
    return services::status_of_exception();
  }
}

template <class T>
T& required(T* argument, std::string_view name) {
  if (argument == nullptr) throw Error(fmt::format("twinmem: the argument '{}' is NULL", name));
  return *argument;
}

/// The C++ enumerator with the same number. C may have put any number in `value`.
template <class Enum, class CEnum>
Enum enumerator(const CEnum& value, Enum last, std::string_view type) {
  int number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  if (number < 0 || number > static_cast<int>(last))
    throw Error(fmt::format("twinmem: {} is not a {}", number, type));
  return static_cast<Enum>(number);
}

inline Side side_from(const twinmem_side& side) { return enumerator(side, Side::Device, "twinmem_side"); }

}  // namespace twinmem::detail
