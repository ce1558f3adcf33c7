#pragma once

#include <mpi.h>

#include <chrono>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "mpi/call.hpp"

namespace twinmem::interpose {

/// Refers to an array of counts or displacements, whose elements are either `int` or 64 bits wide.
class Integers {
 public:
  Integers() = default;
  Integers(const void* data, bool is_wide) : data_(data), is_wide_(is_wide) {}

  explicit operator bool() const { return data_ != nullptr; }
  bool is_wide() const { return is_wide_; }
  MPI_Count operator[](std::size_t i) const {
    static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count));
    if (!is_wide_) return static_cast<const int*>(data_)[i];
    MPI_Count value = 0;  // The elements may be of `MPI_Aint`, which can be another type of this size.
    std::memcpy(&value, static_cast<const MPI_Count*>(data_) + i, sizeof value);
    return value;
  }

 private:
  const void* data_ = nullptr;
  bool is_wide_ = false;
};

/// Reads and replaces the arguments of a call by their meanings, and makes the call.
class Arguments {
 public:
  Arguments(const FunctionInfo& function, MpiFunction original, Words& words)
      : function_(function), original_(original), words_(words) {}

  const FunctionInfo& function() const { return function_; }
  const Words& words() const { return words_; }
  bool has(Parameter parameter) const { return function_.has(parameter); }

  /// `T` must be the parameter's own type, because the rest of a word that holds an `int` is undefined.
  template <class T>
  T get(Parameter parameter) const {
    const Word word = words_[function_.position_of(parameter)];
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(word);  // NOLINT(performance-no-int-to-ptr)
    } else {
      return static_cast<T>(word);
    }
  }
  template <class T>
  void set(Parameter parameter, T value) {
    if constexpr (std::is_pointer_v<T>) {
      words_[function_.position_of(parameter)] = reinterpret_cast<Word>(value);
    } else {
      words_[function_.position_of(parameter)] = static_cast<Word>(value);
    }
  }

  /// Returns true if the call has the parameter, and its value is `value`.
  template <class T>
  bool is(Parameter parameter, T value) const {
    return has(parameter) && get<T>(parameter) == value;
  }
  MPI_Count count(Parameter parameter) const {
    const bool is_wide = function_.has_large_counts() || function_.operation() == Operation::Partitioned ||
                         (parameter == Parameter::PackedSize && has(Parameter::DataRep));
    return is_wide ? get<MPI_Count>(parameter) : get<int>(parameter);
  }

  /// Calls MPI with the arguments as they are now.
  int call_mpi() const { return time_in_mpi_ == nullptr ? invoke(original_, words_) : call_and_time_mpi(); }
  void add_time_in_mpi_to(std::chrono::steady_clock::duration& time) { time_in_mpi_ = &time; }

 private:
  [[gnu::noinline]] int call_and_time_mpi() const {
    const auto start = std::chrono::steady_clock::now();
    const int result = invoke(original_, words_);
    *time_in_mpi_ += std::chrono::steady_clock::now() - start;
    return result;
  }

  const FunctionInfo& function_;
  MpiFunction original_;
  Words& words_;
  std::chrono::steady_clock::duration* time_in_mpi_ = nullptr;
};

}  // namespace twinmem::interpose
