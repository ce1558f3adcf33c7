#include "datatype/datatype.hpp"

#include <bit>
#include <cstdlib>

#include "comm/never_destroyed.hpp"

namespace twinmem::mpi::detail {
namespace {

using SharedDatatype = std::shared_ptr<const Datatype>;

/// Keeps the analysis of a derived datatype as an attribute of it, which MPI deletes with the datatype.
class DatatypeCache {
 public:
  SharedDatatype find_or_analyse(MPI_Datatype type) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = predefined_.find(type); known != predefined_.end()) return known->second;
    if (key_ == MPI_KEYVAL_INVALID) start();
    if (is_predefined(type)) return predefined_.emplace(type, std::make_shared<Datatype>(type)).first->second;
    SharedDatatype* cached = nullptr;
    int found = 0;
    check(MPI_Type_get_attr(type, key_, static_cast<void*>(&cached), &found), "MPI_Type_get_attr");
    if (found != 0) return *cached;
    auto made = std::make_unique<SharedDatatype>(std::make_shared<Datatype>(type));
    check(MPI_Type_set_attr(type, key_, made.get()), "MPI_Type_set_attr");
    return *made.release();
  }

 private:
  void start() {
    // MPICH reports the packed types of predefined pairs as leaks, unless they are freed.
    if (mpi_running())
      at_mpi_finalize(FinalizeStep::FreeDatatypes,
                      []() noexcept { never_destroyed<DatatypeCache>().predefined_.clear(); });
    const auto delete_attribute = [](MPI_Datatype /*type*/, int /*key*/, void* value, void* /*extra*/) {
      delete static_cast<SharedDatatype*>(value);
      return MPI_SUCCESS;
    };
    check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_attribute, &key_, nullptr),
          "MPI_Type_create_keyval");
  }

  std::mutex mutex_;
  int key_ = MPI_KEYVAL_INVALID;
  std::map<MPI_Datatype, SharedDatatype> predefined_;
};

/// Adds a run to the last box as another row, if it continues that box, and otherwise adds a box.
void add_written_run(WrittenBytes& written, std::size_t offset, std::size_t bytes) {
  if (!written.boxes.empty() && written.boxes.back().second.row_bytes == bytes) {
    auto& [place, shape] = written.boxes.back();
    if (shape.rows == 1) place.row_stride = offset - place.offset;
    if (offset == place.offset + (shape.rows * place.row_stride)) {
      ++shape.rows;
      return;
    }
  }
  written.boxes.emplace_back(Place{offset}, Shape{bytes});
}

}  // namespace

std::shared_ptr<const Datatype> Datatype::of(MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL) throw Error("twinmem: a message's datatype is MPI_DATATYPE_NULL");
  return never_destroyed<DatatypeCache>().find_or_analyse(type);
}

std::size_t Datatype::bytes_of(std::size_t count) const {
  if (size() == 0) return 0;
  const std::size_t step = std::max(size(), static_cast<std::size_t>(std::abs(extent())));
  if (count > 1 && checked_product(count - 1, step) > max_bytes) throw_size_overflow(count, size());
  return count * size();
}

ByteBounds Datatype::bounds_of(std::size_t bytes) const {
  if (is_contiguous(bytes)) return Subtree::run(bytes).bounds.shifted(analysis_.bounds.lower);
  return analysis_.bounds.repeated(divide_up(bytes, size()), extent());
}

PackJob Datatype::job_on_host(std::uintptr_t buffer, Range chunk, std::byte* packed) const {
  constexpr std::uint64_t widest_word = 16;
  const std::uint64_t bits =
      widest_word | layout().alignment_bits | buffer | address_of(packed) | chunk.begin | chunk.end;
  return {layout().root, {},        layout().table.data(),       buffer, packed,
          chunk.begin,   chunk.end, 1U << std::countr_zero(bits)};
}

PackJob Datatype::job_on_device(std::uintptr_t buffer, Range chunk, std::byte* packed,
                                const LayoutNode* table) const {
  PackJob job = job_on_host(buffer, chunk, packed);
  job.table = table;
  if (table == nullptr) std::ranges::copy(layout().table, job.inline_table);
  return job;
}

const LayoutNode* Datatype::table_on(Runtime& runtime, int device) const {
  const std::span nodes(layout().table);
  if (nodes.size() <= PackJob::most_inline_nodes) return nullptr;
  const std::scoped_lock lock(mutex_);
  ScratchMemory& table = tables_[device];
  if (table.data() == nullptr) {
    ScratchMemory made = runtime.scratch.outside_budget(Space::Device, nodes.size_bytes(), device);
    runtime.copier.copy({Side::Device, HostMemory::Pageable, device},
                        Copy{made.data(), nodes.data(), nodes.size_bytes()}, {});
    table = std::move(made);
  }
  return reinterpret_cast<const LayoutNode*>(table.data());
}

std::shared_ptr<const WrittenBytes> Datatype::written_by(std::size_t bytes) const {
  constexpr std::size_t most_lengths = 16;
  const std::scoped_lock lock(mutex_);
  if (const auto known = written_.find(bytes); known != written_.end()) return *known->second;
  if (written_.size() == most_lengths) written_.clear();
  const auto owner = std::make_shared<std::shared_ptr<WrittenBytes>>(std::make_shared<WrittenBytes>());
  WrittenBytes& written = **owner;
  written.owner = owner;
  const std::int64_t lowest = bounds_of(bytes).lower;
  layout().for_each_run(bytes, [&](std::uint64_t /*position*/, const ByteRun& run) {
    add_written_run(written, static_cast<std::size_t>(run.displacement - lowest), run.bytes);
  });
  return *written_.emplace(bytes, owner).first->second;
}

}  // namespace twinmem::mpi::detail
