#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <variant>

namespace example {

struct Flag {
  std::string name;
  std::string help;
  std::variant<int*, std::string*> value;
  int least = 0;
  int most = 1000000000;
};

/// The status to exit with, if the program should stop here. Only a `vocal` process prints help and errors.
std::optional<int> parse_flags(std::span<char*> arguments, const std::string& about,
                               std::initializer_list<Flag> flags, bool vocal = true);

}  // namespace example
