// Each step, a kernel links moving particles into a list for each cell, with nodes from an arena. A second
// kernel walks the lists to count each particle's neighbours, which the host checks by trying every pair.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <exception>
#include <random>
#include <vector>

#include "common/flags.hpp"
#include "common/parallel.hpp"

namespace {

struct Particle {
  int x, y;  // on a periodic lattice, so that every machine measures the same distances
  int vx, vy;
};

struct Node {
  const Node* next;
  std::size_t particle;
};

constexpr int cells = 32;
constexpr int reach = 1024;  // the width of a cell
constexpr int side = cells * reach;

TWINMEM_PORTABLE int wrapped(int value, int period) { return ((value % period) + period) % period; }

TWINMEM_PORTABLE bool near(const Particle& a, const Particle& b) {
  const int dx = wrapped(a.x - b.x + (side / 2), side) - (side / 2);
  const int dy = wrapped(a.y - b.y + (side / 2), side) - (side / 2);
  return (dx * dx) + (dy * dy) < reach * reach;
}

TWINMEM_PORTABLE void push(const Node*& head, Node* node) {
#ifdef __CUDA_ARCH__
  using Word = unsigned long long;
  node->next =
      reinterpret_cast<const Node*>(atomicExch(reinterpret_cast<Word*>(&head), reinterpret_cast<Word>(node)));
#else
  node->next = std::atomic_ref(head).exchange(node);
#endif
}

using Particles = std::vector<Particle, twinmem::StdAllocator<Particle>>;

void step(Particles& on_host, twinmem::Arena& arena, const Node** heads, int* counts,
          twinmem::Stream stream) {
  Particle* const particles = twinmem::device_ptr(on_host.data());
  const twinmem::ArenaRef nodes = arena.ref();
  arena.reset(stream);
  twinmem::fill(heads, std::size_t{cells} * cells, nullptr, stream);
  example::parallel_for(on_host.size(), stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    Particle& particle = particles[i];
    particle.x = wrapped(particle.x + particle.vx, side);
    particle.y = wrapped(particle.y + particle.vy, side);
    if (Node* const node = nodes.allocate<Node>(1)) {
      node->particle = i;
      push(heads[(particle.y / reach * cells) + (particle.x / reach)], node);
    }
  });
  example::parallel_for(on_host.size(), stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    counts[i] = 0;
    for (int around = 0; around < 9; ++around) {
      const int x = wrapped((particles[i].x / reach) + (around % 3) - 1, cells);
      const int y = wrapped((particles[i].y / reach) + (around / 3) - 1, cells);
      for (const Node* node = heads[(y * cells) + x]; node != nullptr; node = node->next) {
        counts[i] += node->particle != i && near(particles[i], particles[node->particle]) ? 1 : 0;
      }
    }
  });
}

int run(std::size_t count, int steps) {
  Particles particles(count, twinmem::StdAllocator<Particle>({.label = "particles"}));
  std::mt19937 random(1);
  const auto below = [&](int limit) { return std::uniform_int_distribution(0, limit - 1)(random); };
  for (Particle& particle : particles)
    particle = {below(side), below(side), below(601) - 300, below(601) - 300};

  twinmem::Scope scope({.label = "neighbour search"});
  auto* const heads =
      scope.allocate<const Node*>(std::size_t{cells} * cells, {.kind = twinmem::AllocKind::Device});
  int* const counts = scope.allocate<int>(count);
  twinmem::Arena arena(count * sizeof(Node));
  const twinmem::OwnedStream stream;
  twinmem::to_device(particles, stream);
  for (int i = 0; i < steps; ++i) step(particles, arena, heads, twinmem::device_ptr(counts), stream);
  twinmem::to_host({twinmem::region(particles), twinmem::region(counts, count)}, stream);
  if (arena.exhausted(stream)) throw twinmem::Error("the arena was too small");

  std::size_t wrong = 0;
  long long pairs = 0;
  for (std::size_t i = 0; i < count; ++i) {
    int expected = -1;  // itself
    for (const Particle& other : particles) expected += near(particles[i], other) ? 1 : 0;
    wrong += counts[i] == expected ? 0 : 1;
    pairs += expected;
  }
  std::printf("%zu particles have %lld pairs of neighbours; %zu counts differ from the host's.\n", count,
              pairs / 2, wrong);
  std::printf("The arena's high-water mark is %zu bytes.\n", arena.high_water());
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  int count = 5000;
  int steps = 10;
  const auto status = example::parse_flags(
      {argv, static_cast<std::size_t>(argc)}, "Cell lists built in a kernel",
      {{"--particles", "how many", &count, 1, 200000}, {"--steps", "time steps", &steps, 1}});
  return status ? *status : run(static_cast<std::size_t>(count), steps);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
