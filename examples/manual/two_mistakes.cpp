// The program that docs/check-mode.md walks through. It has one missing and one needless sync.
#include <algorithm>
#include <cstdio>
#include <exception>

#include <twinmem/twinmem.hpp>

int main() try {
  twinmem::Array<double> source(100000, {.label = "source"});
  twinmem::Array<double> u(100000, {.label = "u"});
  std::ranges::fill(source, 1);
  std::ranges::fill(u, 0);
  const twinmem::OwnedStream stream;
  for (int step = 0; step < 10; ++step) {
    source.to_device(stream);
    twinmem::copy(u.device_data(), source.device_data(), u.size(), stream);
  }
  stream.wait();
  std::printf("%g\n", u[5]);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
