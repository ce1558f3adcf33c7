#include "common/flags.hpp"

#include <CLI/CLI.hpp>

namespace example {

std::optional<int> parse_flags(std::span<char*> arguments, const std::string& about,
                               std::initializer_list<Flag> flags, bool vocal) {
  CLI::App app(about);
  app.option_defaults()->ignore_case()->always_capture_default();
  for (const Flag& flag : flags) {
    if (int* const* const number = std::get_if<int*>(&flag.value)) {
      app.add_option(flag.name, **number, flag.help)->check(CLI::Range(flag.least, flag.most));
    } else {
      app.add_option(flag.name, *std::get<std::string*>(flag.value), flag.help);
    }
  }
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return vocal ? app.exit(error) : error.get_exit_code();
  }
}

}  // namespace example
