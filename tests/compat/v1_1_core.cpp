#include <functional>
#include <utility>

#include <twinmem/directives.hpp>
#include <twinmem/twinmem.hpp>

#include "expect.h"

namespace {

using namespace twinmem;

static_assert(Transport::Nccl != Transport::Ipc);

void temporaries_in_a_graph(Stream stream) {
  Array<int> result(2);
  Temporary<int> scratch;
  scratch = Temporary<int>(2, stream, "scratch");
  EXPECT(scratch.size() == 2);
  Graph step;
  step = Graph(stream, [&] {
    fill(scratch.data(), 2, 6, stream);
    copy(result.device_data(), scratch.data(), 2, stream);
    result.to_host(stream);
  });
  const OwnedStream later;
  Event event;
  for (int round = 0; round < 2; ++round) {
    result[1] = 0;
    step.launch(stream);
    event.record(stream);
    event.order(later);
    event.wait();
    EXPECT(event.done() && result[1] == 6);
  }
}

void members() {
  struct Mesh {
    double* cells;
  };
  Array<double> cells(3);
  Array<Mesh> mesh(1);
  mesh[0].cells = &cells[0];
  attach(&mesh[0].cells);
  mesh.to_device();
  Mesh seen = {};
  copy(&seen, mesh.device_data(), 1);
  EXPECT(seen.cells == cells.device_data());
  detach(&mesh[0].cells);
}

void system_memory() {
  if (MemoryManager::instance().backend() == "cuda") return;  // few GPUs have it
  Array<int> shared(1, {.kind = AllocKind::System, .present = nullptr});
  EXPECT(shared.device_data() == &shared[0]);
}

void borrowed_streams() {
  BorrowedStream first(nullptr);
  const BorrowedStream second = std::move(first);
  bool ran = false;
  second.enqueue([&] { ran = true; });
  second.wait();
  EXPECT(ran && Stream(second).native() == second.native());
}

// This program has neither runtime.
void directives() {
  const Array<int> u(1);
  for (const std::function<void()>& call : std::initializer_list<std::function<void()>>{
           [&] { make_present(&u[0], openacc()); }, [&] { make_present(&u[0], openmp()); },
           [] { (void)openacc_stream(1); }}) {
    bool refused = false;
    try {
      call();
    } catch (const Error&) {
      refused = true;
    }
    EXPECT(refused);
  }
}

}  // namespace

int main() try {
  Config config;
  config.nccl_library = "libnccl.so.2";
  initialize(config);
  const OwnedStream stream;
  temporaries_in_a_graph(stream);
  members();
  system_memory();
  borrowed_streams();
  directives();
} catch (const std::exception& error) {
  puts(error.what());
  return 1;
}
