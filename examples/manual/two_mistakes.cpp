// The program that docs/debugging.md walks through. It has one missing and one needless sync.
#include <algorithm>
#include <cstdio>
#include <exception>

#include <twinmem/twinmem.hpp>

int main() try {
  using twinmem::Access;
  twinmem::Array<double> source(100000, {.label = "source"});
  twinmem::Array<double> u(100000, {.label = "u"});
  std::ranges::fill(source, 1);
  std::ranges::fill(u, 0);
  const twinmem::OwnedStream stream;
  for (int step = 0; step < 10; ++step) {
    source.to_device(stream);
    const auto result = twinmem::on_device(u, Access::Write, stream);
    twinmem::copy(result.data(), source.device_data(), u.size(), stream);
  }
  stream.wait();
  std::printf("%g\n", u[5]);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
