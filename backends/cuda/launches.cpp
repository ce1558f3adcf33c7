#include <algorithm>
#include <array>
#include <vector>

#include "base/sizes.hpp"
#include "cuda/calls.hpp"
#include "cuda/kernels.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

class CudaLaunches final : public LaunchApi {
 public:
  bool try_copy(const Copy& copy, NativeStream stream) override {
    const auto start = [&] {
      return cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, stream);
    };
    return warn_if_unloading() || submit("cudaMemcpyAsync", start, {cudaErrorInvalidValue}) == cudaSuccess;
  }

  void copy_many(std::span<const Copy> copies, NativeStream stream) override {
    if (warn_if_unloading()) return;
    // A copy engine is a little faster than a kernel, but takes over a microsecond to start on each copy.
    // A launch costs about as much as two or three of those starts.
    const std::size_t engine_bytes = copies.size() <= 3 ? 0 : copies.size() <= 8 ? 256 * kib : mib;
    const auto suits_engine = [&](const Copy& copy) { return copy.bytes >= engine_bytes; };
    if (std::ranges::all_of(copies, suits_engine)) {
      copy_batch(copies, stream);
      return;
    }
    std::vector<Copy> large;
    std::array<Copy, max_copies_per_launch> small;  // NOLINT(*-member-init): filled before it is read
    std::size_t count = 0;
    for (const Copy& copy : copies) {
      if (suits_engine(copy)) {
        large.push_back(copy);
      } else {
        small.at(count++) = copy;
      }
      if (count == small.size() || (count != 0 && &copy == &copies.back())) {
        launch_on(stream, [&] { return launch_copies({small.data(), count}, stream); });
        count = 0;
      }
    }
    copy_batch(large, stream);
  }

  void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) override {
    const Shape& shape = box.shape;
    std::byte* const first_to = static_cast<std::byte*>(to) + box.to.offset;
    const std::byte* const first_from = static_cast<const std::byte*>(from) + box.from.offset;
    constexpr std::size_t engine_row_bytes = 1024;
    constexpr std::size_t max_pitch = (std::size_t{1} << 31U) - 1;
    if (shape.rows == 1 && shape.planes == 1) {
      const Copy whole = {first_to, first_from, shape.row_bytes};
      copy_many({&whole, 1}, stream);
    } else if (shape.planes == 1 && shape.row_bytes >= engine_row_bytes &&
               std::max(box.to.row_stride, box.from.row_stride) <= max_pitch && !warn_if_unloading()) {
      submit("cudaMemcpy2DAsync", [&] {
        return cudaMemcpy2DAsync(first_to, box.to.row_stride, first_from, box.from.row_stride,
                                 shape.row_bytes, shape.rows, cudaMemcpyDefault, stream);
      });
    } else {
      launch_on(stream, [&] { return launch_box(box, to, from, stream); });
    }
  }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) override {
    launch_on(stream, [&] { return launch_fill(to, bytes, pattern, stream); });
  }
  void run(const ArenaCommand& command, NativeStream stream) override {
    launch_on(stream, [&] { return launch_command(command, stream); });
  }
};

}  // namespace

std::unique_ptr<LaunchApi> make_launches() { return std::make_unique<CudaLaunches>(); }

}  // namespace twinmem::detail::cuda
