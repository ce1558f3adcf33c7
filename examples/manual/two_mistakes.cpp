// This program has two mistakes: it forgets one download, and it repeats one upload.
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
    source.to_device(stream);  // This is line 15.
    twinmem::copy(u.device_data(), source.device_data(), u.size(), stream);
  }
  stream.wait();
  std::printf("%g\n", u[5]);  // This is line 19.
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
