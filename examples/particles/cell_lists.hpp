// Counts each particle's neighbours. One kernel links the particles into a list for each cell, with nodes
// from an arena, and a second walks the lists.
#pragma once

#include <atomic>
#include <cstddef>

#include "common/parallel.hpp"

namespace particles {

/// Positions are whole numbers, so that every machine measures the same distances.
struct Particle {
  double x, y;
  int vx, vy;
  std::size_t id;
};

struct Node {
  const Node* next;
  std::size_t particle;
};

inline constexpr int cells = 32;    // along each side of a periodic square
inline constexpr int reach = 1024;  // the width of a cell
inline constexpr int side = cells * reach;

inline TWINMEM_PORTABLE int wrapped(int value, int period) { return ((value % period) + period) % period; }
inline TWINMEM_PORTABLE int cell_at(double position) { return static_cast<int>(position) / reach; }

inline TWINMEM_PORTABLE bool near(const Particle& a, const Particle& b) {
  const int dx = wrapped(static_cast<int>(a.x - b.x) + (side / 2), side) - (side / 2);
  const int dy = wrapped(static_cast<int>(a.y - b.y) + (side / 2), side) - (side / 2);
  return (dx * dx) + (dy * dy) < reach * reach;
}

inline TWINMEM_PORTABLE void push(const Node*& head, Node* node) {
#ifdef __CUDA_ARCH__
  using Word = unsigned long long;
  node->next =
      reinterpret_cast<const Node*>(atomicExch(reinterpret_cast<Word*>(&head), reinterpret_cast<Word>(node)));
#else
  node->next = std::atomic_ref(head).exchange(node);
#endif
}

/// The first `owned` of the `known` particles get a count.
inline void count_neighbours(const Particle* particles, std::size_t owned, std::size_t known,
                             twinmem::Arena& arena, int* counts, twinmem::Stream stream) {
  const twinmem::Temporary<const Node*> lists(std::size_t{cells} * cells, stream, "cell lists");
  const Node** const heads = lists.data();
  const twinmem::ArenaRef nodes = arena.ref();
  arena.reset(stream);
  twinmem::fill(heads, lists.size(), nullptr, stream);
  example::parallel_for(known, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    if (Node* const node = nodes.allocate<Node>(1)) {
      node->particle = i;
      push(heads[(cell_at(particles[i].y) * cells) + cell_at(particles[i].x)], node);
    }
  });
  example::parallel_for(owned, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    counts[i] = 0;
    for (int around = 0; around < 9; ++around) {
      const int x = wrapped(cell_at(particles[i].x) + (around % 3) - 1, cells);
      const int y = wrapped(cell_at(particles[i].y) + (around / 3) - 1, cells);
      for (const Node* node = heads[(y * cells) + x]; node != nullptr; node = node->next) {
        counts[i] += node->particle != i && near(particles[i], particles[node->particle]) ? 1 : 0;
      }
    }
  });
}

}  // namespace particles
