// How the threads of a launch share its boxes.
#pragma once

#include <twinmem/export.hpp>

#include "base/box.hpp"

namespace twinmem::detail {

/// A thread's place among those that share a box. It takes the words numbered `member`, `member + size` and
/// so on.
struct Team {
  unsigned member;
  unsigned size;
};

struct Assignment {
  bool has_work = false;
  int distance = 0;  ///< in the table, from the box that the launch gave it to the one that it serves
  Team team = {};
};

/// Returns the work of a thread whose box is coalesced with others. Those boxes pool their teams, which must
/// be alike and have `CoalescedRows::most_words` threads or more, so that consecutive threads write
/// consecutive words.
TWINMEM_PORTABLE inline Assignment assignment(const CoalescedRows& coalesced, Team team) {
  unsigned threads = 0;
  unsigned row_words = 0;
  for (const unsigned words : coalesced.words) {
    threads += words == 0 ? 0 : team.size;
    row_words += words;
  }
  const unsigned thread = (coalesced.position * team.size) + team.member;
  const unsigned row = thread / row_words;
  const unsigned rows = threads / row_words;
  unsigned word = thread % row_words;
  Assignment found;
  int distance = -coalesced.position;
  for (const unsigned words : coalesced.words) {  // a fixed count keeps them in registers
    if (word < words) found = {row < rows, distance, {(row * words) + word, rows * words}};
    word -= words;  // once found, it wraps around and stays large
    ++distance;
  }
  return found;
}

}  // namespace twinmem::detail
