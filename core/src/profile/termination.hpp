#pragma once

#include <functional>

namespace twinmem::detail {

/// Makes `SIGTERM` run `work` before it ends the process. Launchers send that signal to the other ranks when
/// one has failed, and schedulers send it at the time limit. `work` runs on a thread of its own while the
/// program goes on, and the process ends after 3 s even if `work` has not returned.
///
/// A later call replaces `work`, which may be empty. Nothing happens if the program handles or ignores the
/// signal itself.
void run_before_termination(std::function<void()> work);

}  // namespace twinmem::detail
