// Whether calls are being served, or only passed on.
#pragma once

#include <string_view>

namespace twinmem::interpose {

void note_allocation() noexcept;

/// While a capture is open, the runtime must judge each call by its own rules.
bool capture_is_open() noexcept;

bool serving() noexcept;

/// For good, with a warning. Loans that are out can still end.
void stop_serving(std::string_view reason) noexcept;

}  // namespace twinmem::interpose
