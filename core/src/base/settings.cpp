#include "base/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include <twinmem/error.hpp>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"

namespace twinmem {

Budget Budget::share(double fraction) {
  if (std::isnan(fraction) || fraction < 0 || fraction > 1) {
    throw Error(fmt::format("twinmem: a budget's share is from 0 to 1, not {}", fraction));
  }
  Budget budget(0);
  budget.share_ = fraction;
  return budget;
}

std::size_t Budget::bytes_of(std::size_t total) const {
  return share_ ? static_cast<std::size_t>(*share_ * static_cast<double>(total)) : bytes_;
}

namespace detail {
namespace {

constexpr int max_copy_threads = 256;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view padding = " \t\r\n\"'";
  const std::size_t first = text.find_first_not_of(padding);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(padding) - first + 1);
}

template <class T, std::size_t N>
using Words = std::array<std::pair<std::string_view, T>, N>;

constexpr Words<bool, 8> flag_words = {{{"on", true},
                                        {"off", false},
                                        {"yes", true},
                                        {"no", false},
                                        {"true", true},
                                        {"false", false},
                                        {"1", true},
                                        {"0", false}}};
constexpr Words<BackendKind, 4> backend_words = {{{"auto", BackendKind::Auto},
                                                  {"cuda", BackendKind::Cuda},
                                                  {"cpu", BackendKind::Cpu},
                                                  {"sim", BackendKind::Sim}}};
constexpr Words<AllocKind, 5> kind_words = {{{"pinned", AllocKind::HostPinned},
                                             {"aligned", AllocKind::HostAligned},
                                             {"unified", AllocKind::Unified},
                                             {"mapped", AllocKind::Mapped},
                                             {"system", AllocKind::System}}};
constexpr Words<Transport, 5> transport_words = {{{"auto", Transport::Auto},
                                                  {"staged", Transport::Staged},
                                                  {"direct", Transport::Direct},
                                                  {"ipc", Transport::Ipc},
                                                  {"nccl", Transport::Nccl}}};

template <class T, std::size_t N>
std::string word_for(T value, const Words<T, N>& words) {
  return std::string(std::ranges::find(words, value, &std::pair<std::string_view, T>::second)->first);
}

std::string budget_text(const Budget& budget) {
  if (budget.bytes_of(0) == budget.bytes_of(max_bytes)) return format_bytes(budget.bytes_of(0));
  return fmt::format("{:g}%",
                     100 * static_cast<double>(budget.bytes_of(max_bytes)) / static_cast<double>(max_bytes));
}

/// Reads one variable's value as the type that its setting takes.
class Value {
 public:
  Value(std::string_view name, std::string_view typed) : name_(name), typed_(typed), text_(trimmed(typed)) {
    for (char& c : text_) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }

  bool empty() const { return text_.empty(); }
  bool is(std::string_view word) const { return text_ == word; }

  template <class T, std::size_t N>
  T choice(const Words<T, N>& options) const {
    std::string allowed;
    for (const auto& [word, value] : options) {
      if (word == text_) return value;
      allowed += fmt::format("{}{}", allowed.empty() ? "one of " : ", ", word);
    }
    refuse(allowed);
  }

  /// Returns the path without the spaces around it. A word such as "on" is not taken for a file's name.
  std::string file_name(std::string_view example) const {
    if (is("off") || is("no") || is("false") || is("0")) return {};
    if (is("on") || is("yes") || is("true") || is("1"))
      refuse(fmt::format("a file name, such as {}", example));
    return as_typed();
  }

  /// Returns the text in its own letter case, without the spaces around it.
  std::string as_typed() const {
    const std::size_t first = typed_.find_first_not_of(" \t\r\n");
    return std::string(typed_.substr(first, typed_.find_last_not_of(" \t\r\n") - first + 1));
  }

  template <class T>
  T integer(T least, T most) const {
    const auto [value, rest] = number<T>();
    if (!value || !rest.empty() || *value < least || *value > most) {
      refuse(fmt::format("a whole number from {} to {}", least, most));
    }
    return *value;
  }

  std::size_t size() const {
    const std::optional<std::size_t> bytes = as_size();
    if (!bytes) refuse("a size such as 8G, 512 MB or 1.5 GiB");
    return *bytes;
  }

  Budget budget() const {
    const auto [percent, unit] = number<double>();
    if (percent && unit == "%" && *percent >= 0 && *percent <= 100) return Budget::share(*percent / 100);
    const std::optional<std::size_t> bytes = as_size();
    if (!bytes) refuse("a size such as 8G or 1.5 GiB, or a share from 0% to 100%");
    return *bytes;
  }

 private:
  /// Returns a leading number, and the text that follows it.
  template <class T>
  std::pair<std::optional<T>, std::string_view> number() const {
    const char* const end = text_.data() + text_.size();
    T value{};
    const auto [stop, error] = std::from_chars(text_.data() + (text_.starts_with('+') ? 1 : 0), end, value);
    if (error != std::errc{}) return {};
    return {value, trimmed({stop, end})};
  }

  /// Every unit is a power of 1024, however it is spelled, as memory sizes are.
  std::optional<std::size_t> as_size() const {
    auto [value, unit] = number<double>();
    if (!value) return std::nullopt;
    constexpr std::string_view prefixes = "kmgtp";
    const std::size_t power = unit.empty() ? std::string_view::npos : prefixes.find(unit.front());
    double bytes = *value;
    if (power != std::string_view::npos) {
      bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
      unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
    } else if (bytes != std::floor(bytes)) {
      return std::nullopt;  // "0.8" is a share or lacks its unit, and is never a number of bytes.
    }
    const bool known_unit = unit.empty() || unit == "b" || unit == "byte" || unit == "bytes";
    if (!known_unit || std::isnan(bytes) || bytes < 0 || bytes > static_cast<double>(max_bytes)) {
      return std::nullopt;
    }
    return static_cast<std::size_t>(bytes);
  }

  [[noreturn]] void refuse(std::string_view allowed) const {
    throw Error(fmt::format("twinmem: {}='{}' is not valid; it takes {}", name_, typed_, allowed));
  }

  std::string_view name_;
  std::string_view typed_;
  std::string text_;
};

struct Setting {
  std::string_view name;
  void (*apply)(Config&, const Value&);
  std::string (*show)(const Config&);
};

/// Describes a setting that takes one word from a list.
template <auto Member, const auto& Choices>
constexpr Setting one_of(std::string_view name) {
  return {name, [](Config& config, const Value& value) { config.*Member = value.choice(Choices); },
          [](const Config& config) { return word_for(config.*Member, Choices); }};
}

constexpr std::array<Setting, 18> settings = {{
    one_of<&Config::backend, backend_words>("TWINMEM_BACKEND"),
    one_of<&Config::kind, kind_words>("TWINMEM_KIND"),
    {"TWINMEM_DEVICE_BUDGET",
     [](Config& config, const Value& value) {
       config.device_budget = value.is("none") ? std::nullopt : std::optional(value.budget());
     },
     [](const Config& config) { return config.device_budget ? budget_text(*config.device_budget) : "none"; }},
    {"TWINMEM_PINNED_BUDGET",
     [](Config& config, const Value& value) { config.pinned_budget = value.budget(); },
     [](const Config& config) { return budget_text(config.pinned_budget); }},
    {"TWINMEM_COPY_THREADS",
     [](Config& config, const Value& value) { config.copy_threads = value.integer(1, max_copy_threads); },
     [](const Config& config) { return std::to_string(copy_threads(config)); }},
    one_of<&Config::transport, transport_words>("TWINMEM_TRANSPORT"),
    {"TWINMEM_GPU_AWARE_MPI",
     [](Config& config, const Value& value) { config.gpu_aware_mpi = value.choice(flag_words); },
     [](const Config& config) {
       return config.gpu_aware_mpi ? word_for(*config.gpu_aware_mpi, flag_words) : "";
     }},
    one_of<&Config::pool, flag_words>("TWINMEM_POOL"),
    one_of<&Config::prefetch, flag_words>("TWINMEM_PREFETCH"),
    one_of<&Config::check, flag_words>("TWINMEM_CHECK"),
    {"TWINMEM_SIDES_MAY_DIFFER",
     [](Config& config, const Value& value) { config.sides_may_differ = value.as_typed(); },
     [](const Config& config) { return config.sides_may_differ; }},
    one_of<&Config::report, flag_words>("TWINMEM_REPORT"),
    {"TWINMEM_TRACE",
     [](Config& config, const Value& value) { config.trace = value.file_name("trace.json"); },
     [](const Config& config) { return config.trace; }},
    {"TWINMEM_PROFILE",
     [](Config& config, const Value& value) { config.profile = value.file_name("run.html"); },
     [](const Config& config) { return config.profile; }},
    {"TWINMEM_NCCL_LIBRARY",
     [](Config& config, const Value& value) { config.nccl_library = value.file_name("libnccl.so.2"); },
     [](const Config& config) { return config.nccl_library; }},
    {"TWINMEM_SIM_SEED",
     [](Config& config, const Value& value) {
       config.sim_seed = value.integer<std::uint64_t>(0, std::numeric_limits<std::uint64_t>::max());
     },
     [](const Config& config) { return std::to_string(config.sim_seed); }},
    {"TWINMEM_SIM_DEVICES",
     [](Config& config, const Value& value) { config.sim_devices = value.integer(1, max_devices); },
     [](const Config& config) { return std::to_string(config.sim_devices); }},
    {"TWINMEM_SIM_CAPACITY", [](Config& config, const Value& value) { config.sim_capacity = value.size(); },
     [](const Config& config) { return format_bytes(config.sim_capacity); }},
}};

/// Module systems and package managers set such names for every package that is loaded.
bool describes_installation(std::string_view name) {
  constexpr std::array<std::string_view, 16> suffixes = {
      "ROOT", "DIR",    "HOME",    "PREFIX",      "PATH", "BASE",   "VERSION", "VER",
      "INC",  "INCDIR", "INCLUDE", "INCLUDE_DIR", "LIB",  "LIBDIR", "LIB_DIR", "BIN"};
  return std::ranges::count(suffixes, name.substr(name.find('_') + 1)) != 0;
}

std::string known_settings() {
  std::string known = "the settings are";
  for (const Setting& setting : settings) known += fmt::format(" {}", setting.name);
  return known;
}

void check(const Config& config) {
  if (config.kind == AllocKind::Device || config.kind == AllocKind::HostOnly) {
    throw Error("twinmem: Config::kind needs two sides: HostPinned, HostAligned, Unified, Mapped or System");
  }
  const auto check_range = [](std::string_view field, int value, int most) {
    if (value < 1 || value > most) {
      throw Error(fmt::format("twinmem: Config::{} is from 1 to {}, not {}", field, most, value));
    }
  };
  check_range("copy_threads", config.copy_threads.value_or(1), max_copy_threads);
  check_range("sim_devices", config.sim_devices, max_devices);
}

}  // namespace

std::vector<std::string_view> environment() {
  std::vector<std::string_view> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

Config with_environment(Config config, std::span<const std::string_view> variables) {
  for (const std::string_view variable : variables) {
    const std::size_t equals = variable.find('=');
    if (!variable.starts_with("TWINMEM_") || equals == std::string_view::npos) continue;
    const std::string_view name = variable.substr(0, equals);
    const Value value(name, variable.substr(equals + 1));
    if (value.empty()) continue;
    const auto* const setting = std::ranges::find(settings, name, &Setting::name);
    if (setting != settings.end()) {
      setting->apply(config, value);
    } else if (!describes_installation(name)) {
      warn(fmt::format("{} is not a setting and is ignored; {}", name, known_settings()));
    }
  }
  check(config);
  return config;
}

Config config_from(std::span<const std::string_view> lines) {
  Config config;
  for (const std::string_view line : lines) {
    if (trimmed(line).empty()) continue;
    const std::size_t equals = line.find('=');
    std::string name(trimmed(line.substr(0, equals)));
    for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (!name.starts_with("TWINMEM_")) name.insert(0, "TWINMEM_");
    const auto* const setting = std::ranges::find(settings, name, &Setting::name);
    if (setting == settings.end() || equals == std::string_view::npos)
      throw Error(fmt::format("twinmem: '{}' is not of the form setting=value; {}", line, known_settings()));
    if (const Value value(name, line.substr(equals + 1)); !value.empty()) setting->apply(config, value);
  }
  return config;
}

std::map<std::string, std::string> as_text(const Config& config) {
  std::map<std::string, std::string> values;
  for (const Setting& setting : settings) values.emplace(setting.name, setting.show(config));
  return values;
}

LauncherRank rank_from_environment() {
  // A launcher's own variables come first, since a batch script also has the scheduler's.
  constexpr std::array<std::array<const char*, 2>, 6> names = {
      {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
       {"PALS_RANKID", ""},
       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
       {"PMIX_RANK", ""}}};
  const auto number = [](const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); };
  for (const auto& [rank_name, size_name] : names) {
    const char* const rank = std::getenv(rank_name);
    const char* const size = std::getenv(size_name);
    if (rank != nullptr && size != nullptr) return {number(rank), number(size)};
    // This launcher does not say how many ranks there are.
    if (rank != nullptr && *size_name == '\0') return {number(rank), number(rank) + 2, false};
  }
  return {};
}

int copy_threads(const Config& config) {
  // Threads would make a simulated schedule depend on more than its seed.
  constexpr int enough_for_the_link = 8;
  return config.copy_threads.value_or(
      config.backend == BackendKind::Sim ? 1 : std::min(usable_cpus(), enough_for_the_link));
}

}  // namespace detail
}  // namespace twinmem
