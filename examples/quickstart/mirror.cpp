#include <cstdio>
#include <exception>

#include <twinmem/twinmem.hpp>

int main() try {
  twinmem::Array<double> u(1000, {.label = "u"});  // a pinned host array and its device mirror
  const twinmem::OwnedStream stream;
  for (double& value : u) value = 1;
  u.to_device(stream);
  twinmem::fill(u.device_data() + 500, 500, 2.0, stream);  // or your own kernel, on stream.native()
  u.to_host(stream);
  stream.wait();
  std::printf("%g %g\n", u[0], u[999]);
  return u[0] == 1 && u[999] == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
