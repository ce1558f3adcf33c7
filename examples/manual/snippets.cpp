// Runs the manual's snippets about memory, allocators, copies and debugging.
#include <cstdio>
#include <exception>
#include <vector>

#include <twinmem/sim.hpp>
#include <twinmem/twinmem.hpp>

namespace {

constexpr std::size_t nx = 8, ny = 6, nz = 4, n = nx * ny * nz;

void require(bool holds) {
  if (!holds) throw twinmem::Error("a snippet does not do what the manual says");
}

void launch_smoothing(double* u, twinmem::Stream stream) { twinmem::fill(u, n, 2.0, stream); }

void first_array() {
  const twinmem::OwnedStream stream;
  twinmem::Array<double> u(n, {.label = "u"});  // pinned host memory, and a mirror on the device
  for (double& value : u) value = 1;
  u.to_device(stream);
  launch_smoothing(u.device_data(), stream);  // your kernel, on stream.native()
  u.to_host(stream);
  stream.wait();
  require(u[0] == 2);
}

void memory(twinmem::Stream stream) {
  twinmem::Array<double> rho(n, {.label = "rho"});  // released by the destructor

  auto& manager = twinmem::MemoryManager::instance();
  double* tmp = manager.allocate<double>(n, {.kind = twinmem::AllocKind::Device, .stream = stream});
  manager.release(tmp, stream);

  std::vector<double> energy(n);
  const twinmem::Adoption adoption(energy, {.label = "energy"});  // or manager.adopt(pointer, bytes)
  twinmem::to_device(energy);
  require(manager.debug_count() == 2);

  const twinmem::BorrowedStream borrowed(stream.native());     // wraps any cudaStream_t
  const twinmem::Temporary<double> flux(n, borrowed, "flux");  // flux.data() is a device address
  require(manager.label(flux.data()) == "flux");
}

void moving(twinmem::Stream stream) {
  twinmem::Array<double> u(n);
  twinmem::Array<double> v(n);
  u.to_device(stream);                                                 // the whole array
  twinmem::to_device(u.data() + 10, 20, stream);                       // 20 elements, from element 10
  twinmem::to_host({twinmem::region(u), twinmem::region(v)}, stream);  // several ranges in one batch

  const twinmem::Box face = {.extents = {nx, ny, nz}, .first = {0, 0, 0}, .count = {2, ny, nz}};
  twinmem::to_host(u.data(), face, stream);  // axis 0 is fastest; extents include any padding

  using twinmem::Access;
  for (double& value : twinmem::on_host(u, Access::Write)) value = 1;
  launch_smoothing(twinmem::on_device(u, Access::ReadWrite, stream).data(), stream);  // uploads u
  const double corner = twinmem::on_host(u.data(), 1, Access::Read)[0];  // waits, and copies 8 bytes
  require(corner == 2);
}

struct Mesh {
  std::size_t count;
  double* cells;
};

void pointing(twinmem::Stream stream) {
  twinmem::Array<double> cells(n);
  twinmem::Array<Mesh> mesh(1);
  mesh[0] = {.count = n, .cells = cells.data()};
  twinmem::attach(&mesh[0].cells);  // kernels find cells.device_data() there
  mesh.to_device(stream);
  Mesh seen = {};
  twinmem::copy(&seen, mesh.device_data(), 1);
  require(seen.cells == cells.device_data());
}

struct Node {
  Node* next;
  double value;
};

void owners(twinmem::Stream stream) {
  twinmem::Group tree({.kind = twinmem::AllocKind::Mapped, .page_size = 4096, .label = "tree"});
  Node* root = tree.allocate<Node>(1);
  root->next = tree.allocate<Node>(1, 128);  // aligned to 128 bytes
  tree.move_to(twinmem::Side::Device, stream);
  require(tree.pages() == 1);

  twinmem::Scope solver({.label = "pressure solver"});
  double* residual = solver.allocate<double>(n);  // released by the scope's destructor
  require(residual != nullptr);

  twinmem::Arena arena(n * sizeof(Node));
  const twinmem::ArenaRef nodes = arena.ref();  // kernels take this by value
  Node* node = nodes.allocate<Node>(1);         // null if the arena is full
  arena.reset(stream);
  require(node != nullptr && !arena.exhausted());

  twinmem::PitchedArray<float> image({640, 480});
  image.host()(639, 479) = 1;
  image.to_device(stream);  // kernels take image.device()

  twinmem::PoolAllocator pool({.label = "chemistry", .budget = 64U << 20U});
  const twinmem::Array<double> rates(n, {.pool = &pool});
  void* scratch = pool.allocate(twinmem::Side::Device, 4096);
  pool.release(twinmem::Side::Device, scratch);

  std::vector<double, twinmem::StdAllocator<double>> pinned(n);
  twinmem::to_device(pinned);
}

void debugging() {
  twinmem::start_report();
  const twinmem::Report report = twinmem::report();
  std::puts(twinmem::to_table(report).c_str());  // or to_json, or read the structs

  if (twinmem::MemoryManager::instance().backend() != "sim") return;
  twinmem::sim::inject({.call = twinmem::sim::Call::Allocate, .after = 2, .times = 100});  // memory runs out
  const auto waits = twinmem::sim::calls(twinmem::sim::Call::WaitForDevice);
  require(waits > 0);
}

}  // namespace

int main() try {
  const twinmem::OwnedStream stream;
  first_array();
  memory(stream);
  moving(stream);
  pointing(stream);
  owners(stream);
  debugging();
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
