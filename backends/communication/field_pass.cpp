#include "communication/field_pass.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "communication/floating_point.hpp"

namespace twinmem::detail {
namespace {

using Totals = std::array<Partial<Int128>, max_reductions_per_pass>;

template <class T>
void add_box(const FieldPass& pass, const ReducedBox& box, Totals& totals) {
  constexpr std::uint32_t values_in_64_bits = 1U << 22U;  // An integer gives two terms.
  std::array<Partial<std::int64_t>, max_reductions_per_pass> partials = {};
  for (std::uint32_t start = 0; start < box.values; start += values_in_64_bits) {
    for (unsigned i = 0; i < pass.count; ++i)
      partials.at(i) = Partial<std::int64_t>::empty(pass.reductions[i].combine);
    const std::uint32_t end = std::min(box.values, start + values_in_64_bits);
    for (std::uint32_t first = start; first < end; first += batch_values) {
      const Batch<T> batch(pass, box, first, 1);
      for (unsigned i = 0; i < pass.count; ++i) batch.add_to(partials.at(i), i);
    }
    for (unsigned i = 0; i < pass.count; ++i)
      totals.at(i).merge(pass.reductions[i].combine, partials.at(i).widened());
  }
}

void reduce_boxes(const FieldPass& pass) {
  Totals totals = {};
  for (unsigned i = 0; i < pass.count; ++i) totals.at(i) = Partial<Int128>::empty(pass.reductions[i].combine);
  for (const ReducedBox& box : std::span(pass.boxes, pass.box_count))
    with_batch_type(pass.scalar, [&]<class T>(T /*zero*/) { add_box<T>(pass, box, totals); });
  for (unsigned i = 0; i < pass.count; ++i)
    *pass.reductions[i].partial = {totals.at(i), pass.reductions[i].combine, pass.scalar};
}

}  // namespace

void run_pass_on_host(const FieldPass& pass) {
  const MaskedFloatingPoint masked;
  if (pass.task == FieldPass::Task::Reduce) reduce_boxes(pass);
  for (unsigned i = 0; i < pass.count; ++i) write_results(pass, i, *pass.reductions[i].partial);
}

}  // namespace twinmem::detail
