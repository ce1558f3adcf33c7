#include "communication/field_pass.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "communication/batch.hpp"
#include "communication/floating_point.hpp"

namespace twinmem::detail {
namespace {

using Totals = std::array<Partial<Int128>, max_reductions_per_pass>;

template <class T>
void add_box(const FieldPass& pass, const ReducedBox& box, Totals& totals) {
  std::array<Partial<std::int64_t>, max_reductions_per_pass> partials = {};
  for (std::uint32_t start = 0; start < box.batches; start += batches_in_64_bits) {
    for (unsigned i = 0; i < pass.count; ++i)
      partials.at(i) = Partial<std::int64_t>::empty(pass.reductions[i].combine);
    const std::uint32_t end = std::min(box.batches, start + batches_in_64_bits);
    for (std::uint32_t number = start; number < end; ++number) {
      const Batch<T> batch(pass, box, number);
      for (unsigned i = 0; i < pass.count; ++i) batch.add_to(partials.at(i), i);
    }
    for (unsigned i = 0; i < pass.count; ++i)
      totals.at(i).merge(pass.reductions[i].combine, partials.at(i).as<Int128>());
  }
}

void reduce_boxes(const FieldPass& pass) {
  Totals totals = {};
  for (unsigned i = 0; i < pass.count; ++i) totals.at(i) = Partial<Int128>::empty(pass.reductions[i].combine);
  for (const ReducedBox& box : std::span(pass.boxes, pass.box_count))
    with_batch_type(pass.scalar, [&]<class T>(T /*zero*/) { add_box<T>(pass, box, totals); });
  for (unsigned i = 0; i < pass.count; ++i)
    write_total(pass, i, {totals.at(i), pass.reductions[i].combine, pass.scalar});
}

}  // namespace

void run_pass_on_host(const FieldPass& pass) {
  const DefaultFloatingPoint arithmetic;
  if (pass.task == FieldPass::Task::Reduce) return reduce_boxes(pass);
  for (unsigned i = 0; i < pass.count; ++i) merge_messages(pass, i);
}

}  // namespace twinmem::detail
