#include "heat3d/picture.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace heat3d {

bool write_picture(const std::string& path, std::span<const double> values, int side) {
  double largest = std::numeric_limits<double>::min();
  for (const double value : values) largest = std::max(largest, std::abs(value));
  const auto cells = static_cast<std::size_t>(side);
  const std::size_t zoom = std::max<std::size_t>(1, 512 / cells);
  std::vector<std::uint8_t> pixels;
  for (std::size_t y = 0; y < cells * zoom; ++y) {
    for (std::size_t x = 0; x < cells * zoom; ++x) {
      const double value = values[(y / zoom * cells) + (x / zoom)] / largest;
      const auto fade = [&](double full) {
        return static_cast<std::uint8_t>(std::lround(247 + (std::abs(value) * (full - 247))));
      };
      pixels.insert(pixels.end(),
                    {fade(value > 0 ? 178 : 33), fade(value > 0 ? 24 : 102), fade(value > 0 ? 43 : 172)});
    }
  }
  const auto width = static_cast<int>(cells * zoom);
  return stbi_write_png(path.c_str(), width, width, 3, pixels.data(), 3 * width) != 0;
}

}  // namespace heat3d
