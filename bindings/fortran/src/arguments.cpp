#include "arguments.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/warnings.hpp"
#include "c_interface.hpp"

namespace twinmem::fortran {
namespace {

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

bool is_integer(const CFI_cdesc_t& array) {
  return array.type == CFI_type_int8_t || array.type == CFI_type_int16_t || array.type == CFI_type_int32_t ||
         array.type == CFI_type_int64_t;
}

/// Each compiler has its own type codes for logicals, so any small type that is not a number, a character or
/// a structure counts as a logical.
bool may_be_logical(const CFI_cdesc_t& array) {
  constexpr std::array<int, 5> others = {CFI_type_float, CFI_type_double, CFI_type_float_Complex,
                                         CFI_type_char, CFI_type_struct};
  return !is_integer(array) && std::ranges::count(others, +array.type) == 0 && array.elem_len <= 8;
}

std::int64_t load_integer(const void* address, std::size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? load<std::int8_t>(address) : load<std::int16_t>(address);
  return bytes == 4 ? load<std::int32_t>(address) : load<std::int64_t>(address);
}

/// Stores `value` in an integer of `bytes` bytes, and returns false if it does not fit.
bool store_integer(void* address, std::size_t bytes, std::int64_t value) {
  const auto write = [&]<class T>(T narrowed) { std::memcpy(address, &narrowed, sizeof narrowed); };
  if (bytes == 1) write(static_cast<std::int8_t>(value));
  if (bytes == 2) write(static_cast<std::int16_t>(value));
  if (bytes == 4) write(static_cast<std::int32_t>(value));
  if (bytes == 8) write(value);
  return load_integer(address, bytes) == value;
}

template <class T>
T element_at(const void* address, const CFI_cdesc_t& array, std::string_view name) {
  if constexpr (std::is_same_v<T, bool>) {
    if (!may_be_logical(array)) detail::throw_error("'{}' must be logical", name);
    return load_integer(address, array.elem_len) != 0;
  } else if constexpr (std::is_same_v<T, double>) {
    if (array.type == CFI_type_float) return load<float>(address);
    if (array.type == CFI_type_double) return load<double>(address);
    if (!is_integer(array)) detail::throw_error("'{}' must be a number of 4 or 8 bytes", name);
    return static_cast<double>(load_integer(address, array.elem_len));
  } else {
    if (!is_integer(array)) detail::throw_error("'{}' must be an integer", name);
    const std::int64_t number = load_integer(address, array.elem_len);
    if (!std::in_range<T>(number)) detail::throw_error("'{}' is out of range: {}", name, number);
    return static_cast<T>(number);
  }
}

}  // namespace

template <class T>
T read_present_scalar(const CFI_cdesc_t& argument, std::string_view name) {
  if (argument.rank != 0) detail::throw_error("'{}' must be a scalar", name);
  return element_at<T>(argument.base_addr, argument, name);
}

std::size_t size_of(const CFI_cdesc_t& array, std::string_view name) {
  if (array.rank > 2) detail::throw_error("'{}' has too many dimensions", name);
  return extent_of(&array, 0) * extent_of(&array, 1);
}

template <class Values>
void read_elements(const CFI_cdesc_t& array, Values&& values, std::string_view name) {
  using T = std::ranges::range_value_t<Values>;
  auto next = values.begin();
  for (std::size_t j = 0; j < extent_of(&array, 1); ++j) {
    for (std::size_t i = 0; i < extent_of(&array, 0); ++i)
      *next++ = element_at<T>(element_address(array, i, j), array, name);
  }
}

template <class T>
std::vector<T> read_array(Argument argument, std::string_view name) {
  if (argument == nullptr) return {};
  std::vector<T> values(size_of(*argument, name));
  read_elements(*argument, values, name);
  return values;
}

template void read_elements(const CFI_cdesc_t&, std::span<std::int64_t>&&, std::string_view);
template int read_present_scalar(const CFI_cdesc_t&, std::string_view);
template std::int64_t read_present_scalar(const CFI_cdesc_t&, std::string_view);
template std::size_t read_present_scalar(const CFI_cdesc_t&, std::string_view);
template bool read_present_scalar(const CFI_cdesc_t&, std::string_view);
template double read_present_scalar(const CFI_cdesc_t&, std::string_view);
template std::vector<int> read_array(Argument, std::string_view);
template std::vector<std::int64_t> read_array(Argument, std::string_view);
template std::vector<bool> read_array(Argument, std::string_view);
template std::vector<double> read_array(Argument, std::string_view);

void write_array(const CFI_cdesc_t& array, std::span<const int> values, std::string_view name) {
  if (!is_integer(array) || array.rank > 1 || extent_of(&array, 0) != values.size())
    detail::throw_error("'{}' must be an array of {} integer(s)", name, values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!store_integer(element_address(array, i), array.elem_len, values[i]))
      detail::throw_error("'{}' is of a kind that cannot hold {}", name, values[i]);
  }
}

void* element_address(const CFI_cdesc_t& array, std::size_t row, std::size_t column) {
  const auto offset = [&](std::size_t dimension, std::size_t index) {
    return index == 0 ? 0 : static_cast<std::ptrdiff_t>(index) * (&array.dim[0])[dimension].sm;
  };
  return static_cast<std::byte*>(array.base_addr) + offset(0, row) + offset(1, column);
}

std::string_view read_text(Argument argument) {
  if (argument == nullptr) return {};
  const std::string_view text(static_cast<const char*>(argument->base_addr), argument->elem_len);
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::size_t extent_of(Argument argument, std::size_t dimension) {
  if (argument == nullptr) return 0;
  if (std::cmp_greater_equal(dimension, +argument->rank)) return 1;
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>((&argument->dim[0])[dimension].extent, 0));
}

}  // namespace twinmem::fortran

extern "C" {

/// Converts an integer of any kind for a C call. It returns zero for an absent argument. For a bad argument
/// it warns and returns `INT_MIN`, which the C call then refuses.
int twinmem_fortran_to_c_int(twinmem::fortran::Argument argument) {
  int number = INT_MIN;
  twinmem::detail::or_warn("an argument",
                           [&] { number = twinmem::fortran::read_scalar<int>(argument, "it").value_or(0); });
  return number;
}

/// Stores `value` in an integer or a logical of any kind. Returns false if the argument is absent, has
/// another type, or cannot hold the value.
bool twinmem_fortran_store_integer(twinmem::fortran::Argument argument, std::int64_t value) {
  using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)
  if (argument == nullptr || argument->rank != 0 || !(is_integer(*argument) || may_be_logical(*argument)))
    return false;
  return store_integer(argument->base_addr, argument->elem_len, value);
}
}
