#pragma once

#include <span>
#include <string>

namespace heat3d {

/// Writes a square of values as a PNG, blue below zero and red above. False if the file cannot be written.
bool write_picture(const std::string& path, std::span<const double> values, int side);

}  // namespace heat3d
