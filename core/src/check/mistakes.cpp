#include "check/mistakes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <mutex>
#include <vector>

#include "base/naming.hpp"
#include "base/program_lines.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {
namespace {

std::string_view side_name(Side side) { return side == Side::Host ? "host" : "device"; }

std::string quoted_label(const std::string& label) {
  return label.empty() ? "an unlabelled block" : fmt::format("'{}'", label);
}

/// Returns "at a.cpp:3", or "in main" for code with no debug information.
std::string place_of(const SourceLine& line) {
  if (line.file.empty()) return "at an unknown line";
  return fmt::format("{} {}", line.line == 0 ? "in" : "at", text_of(line));
}

/// Returns the start of twinmem's names in the language of that line.
std::string_view prefix_for(const SourceLine& line) {
  std::string extension = line.file.substr(line.file.rfind('.') + 1);
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  constexpr auto flat = std::to_array<std::string_view>({"c", "f", "for", "f90", "f95", "f03", "f08", "cuf"});
  return std::ranges::count(flat, extension) != 0 ? "twinmem_" : "";
}

std::string last_sync_of(const BlockName& block, const Mistake& mistake) {
  if (!mistake.sync) return "the block has never been synced";
  const auto& [to, bounds, site] = *mistake.sync;
  std::string text = fmt::format("the last sync was the to_{} {}", side_name(to), place_of(site));
  const auto offset = static_cast<std::size_t>(mistake.offset);
  if (bounds.contains({offset, offset + 1})) return text;
  text += fmt::format(", which copied only bytes {} to {}", bounds.begin, bounds.end - 1);
  for (const std::size_t element_bytes : {2U, 4U, 8U, 16U}) {
    if (bounds.begin == 0 && bounds.end * element_bytes == block.bytes)
      text += fmt::format(", as if elements of {} bytes had been counted as bytes", element_bytes);
  }
  return text;
}

/// Names the calls that make the side `stale` current before the event `before`.
std::string fix_for(const Mistake& mistake, Side stale, std::string_view before) {
  const std::string_view prefix = prefix_for(*mistake.line);
  const std::string_view here = side_name(stale);
  const std::string_view there = side_name(other(stale));
  switch (mistake.style) {
    case SyncStyle::Tracked:
      return fmt::format("call {0}on_{1} before {3}, and {0}on_{2} or {0}mark_modified for the {2}'s write",
                         prefix, here, there, before);
    case SyncStyle::DualView:
      return fmt::format("call sync_{} before {}, after a modify_{} for the {}'s write", here, before, there,
                         there);
    case SyncStyle::Directives:
      return fmt::format("call {}to_{}, or update the {} with a directive, before {}", prefix, here, here,
                         before);
    default:
      return fmt::format("call {}to_{} before {}", prefix, here, before);
  }
}

std::string wording_of(const BlockName& block, const Mistake& mistake) {
  const std::string byte = block.describe(mistake.offset);
  const std::string place = place_of(*mistake.line);
  const std::string last_sync = last_sync_of(block, mistake);
  const std::string_view here = side_name(mistake.side);
  const std::string_view there = side_name(other(mistake.side));
  const bool on_host = mistake.side == Side::Host;
  switch (mistake.kind) {
    case Mistake::Kind::StaleRead: {
      const std::string reader = on_host ? "the host" : "a kernel";
      return fmt::format(
          "{} {} reads {}, which the {} has changed; {}; {}",
          mistake.call.empty() ? reader : fmt::format("twinmem's {} on the {}", mistake.call, here), place,
          byte, there, last_sync, fix_for(mistake, mistake.side, on_host ? "this read" : "this work"));
    }
    case Mistake::Kind::StaleReadAfterRelease:
      return fmt::format(
          "the host {} reads {}, which the device had changed when the block was released; {}; {}", place,
          byte, last_sync, fix_for(mistake, Side::Host, "the release"));
    case Mistake::Kind::UnsetRead:
      return fmt::format(
          "the host {} reads {}, whose value a download has replaced although the device never had one; {}; "
          "{}",
          place, byte, last_sync, fix_for(mistake, Side::Device, "the kernel that needs it"));
    case Mistake::Kind::Overwrite:
      return fmt::format(
          "the to_{0} {1} brings new values, but also puts an old one over {2}, which the {0} has "
          "changed; {3}; {4}, or sync only what the {5} has written",
          here, place, byte, last_sync,
          fix_for(mistake, other(mistake.side), on_host ? "the kernel" : "the host writes"), there);
    case Mistake::Kind::SkippedSync:
      return fmt::format(
          "the sync_{0} {1} copies nothing, although the {2} has changed {3}; {4}; call modify_{2} "
          "for that write",
          here, place, there, byte, last_sync);
    case Mistake::Kind::DroppedWrite:
      return fmt::format(
          "the access {} downloads over {}, which the host has written without telling tracking; {}; "
          "call {}on_host before that write",
          place, byte, last_sync, prefix_for(*mistake.line));
    case Mistake::Kind::PendingCopy:
      return fmt::format(
          "the host {} {} {} while the {} {} may still be using it; wait for its stream first", place,
          mistake.sync->to == Side::Host ? "uses" : "writes", byte,
          mistake.call.empty() ? fmt::format("to_{}", side_name(mistake.sync->to)) : mistake.call,
          place_of(mistake.sync->site));
    case Mistake::Kind::AfterRelease:
      return fmt::format("use after release {}: {}", place, byte);
    default:
      return fmt::format(
          "the host {} touches device memory outside stream work, which would crash on a GPU: {}", place,
          byte);
  }
}

std::string_view noun_for(Mistake::Kind kind, Side side) {
  switch (kind) {
    case Mistake::Kind::StaleRead:
    case Mistake::Kind::StaleReadAfterRelease:
    case Mistake::Kind::UnsetRead:
      return side == Side::Host ? "stale read on the host" : "stale read on the device";
    case Mistake::Kind::Overwrite:
    case Mistake::Kind::DroppedWrite:
      return "loss of changes";
    case Mistake::Kind::SkippedSync:
      return "skipped sync";
    default:
      return "wrong access";
  }
}

}  // namespace

std::string BlockName::describe(std::ptrdiff_t offset) const {
  const std::string origin =
      site.file.empty() ? "" : fmt::format(", {} {}", adopted ? "adopted" : "allocated", place_of(site));
  return fmt::format("byte {} of {} ({}{})", offset, quoted_label(label), format_bytes(bytes), origin);
}

void Mistakes::report(const BlockName& block, Mistake mistake) noexcept {
  or_warn("check mode", [&] {
    if (!mistake.line) mistake.line = copy_of(program_line());
    {
      // A long run may make up new labels at every step, so blocks beyond this many are told apart by line
      // alone.
      constexpr std::size_t most_labelled = 1024;
      const std::scoped_lock lock(mutex_);
      Key key(mistake.kind, mistake.side, *mistake.line, block.label, block.site);
      if (counts_.size() >= most_labelled && !counts_.contains(key)) std::get<3>(key) = "(others)";
      if (++counts_[key].happened != 1) return;
    }
    const bool lacks_line = mistake.line->line == 0 && !mistake.line->file.empty();
    warn(fmt::format("check: {}{}", wording_of(block, mistake),
                     lacks_line ? "; compile with -g to get the line" : ""));
  });
}

void Mistakes::report_counts() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, count] : counts_) {
    if (std::exchange(count.reported, count.happened) == count.happened) continue;
    const auto& [kind, side, line, label, site] = key;
    warn(fmt::format("check: the {} {} has happened {} times to {}", noun_for(kind, side), place_of(line),
                     count.happened, quoted_label(label)));
  }
}

}  // namespace twinmem::detail
