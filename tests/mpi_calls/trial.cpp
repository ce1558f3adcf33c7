#include "mpi_calls/trial.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "front/private_api.hpp"
#include "mpi_calls/profiler.hpp"

namespace twinmem::test {
namespace {

constexpr std::size_t arena_bytes = 64 * mib;

/// Returns the memory from which the buffers of each kind are cut, in the order of `Memory`.
const std::array<std::span<std::byte>, 3>& arenas() {
  static const std::array<std::span<std::byte>, 3> all = [] {
    detail::MemoryApi& driver = detail::runtime().backend->memory();
    const auto span = [](void* memory) { return std::span(static_cast<std::byte*>(memory), arena_bytes); };
    return std::array{
        span(driver.allocate(detail::Space::Pageable, arena_bytes, 0)),
        span(manager().allocate<std::byte>(arena_bytes, {.kind = AllocKind::Device, .alignment = 64 * kib})),
        span(driver.allocate(detail::Space::Device, arena_bytes, 0))};
  }();
  return all;
}

}  // namespace

int own_rank(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int rank_count(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

int ring_rank(int steps) { return (own_rank() + steps + rank_count()) % rank_count(); }

bool is_intercepted() { return dlsym(RTLD_DEFAULT, "twinmem_original_mpi_function") != nullptr; }

Trial::Trial(unsigned seed, bool uses_device)
    : shared_(seed),
      own_((seed * 1000) + static_cast<unsigned>(own_rank()) + 1),
      placement_(static_cast<unsigned>(own_.engine()())),
      uses_device_(uses_device && is_intercepted()) {
  if (on_backend("sim") && !config().gpu_aware_mpi.value_or(false))
    hide_from_mpi(std::span(arenas()).subspan(1));
}

Trial::~Trial() { hide_from_mpi({}); }

std::byte* Trial::buffer(MPI_Datatype type, int count) {
  const auto [lower, upper] = true_bounds(type, count);
  return buffer_between(lower, upper);
}

std::byte* Trial::buffer_between(MPI_Aint lower, MPI_Aint upper) {
  constexpr std::size_t margin = 64;
  const int place = placement_.between(0, 4);
  const Memory memory = !uses_device_ || place == 0 ? Memory::Host
                        : place % 2 == 0            ? Memory::Block
                                                    : Memory::Foreign;
  // The address that MPI gets is aligned, whatever the lowest displacement is.
  const std::size_t front = margin + (static_cast<std::size_t>(lower) % margin);
  const std::size_t bytes =
      (front + static_cast<std::size_t>(upper - lower) + (2 * margin)) / margin * margin;
  if (used_ + bytes > arena_bytes) throw std::length_error("the test's buffers do not fit");
  const std::span<std::byte> whole = arenas().at(static_cast<std::size_t>(memory)).subspan(used_, bytes);
  used_ += bytes;
  buffers_.push_back({whole.data() + front - lower, whole});
  refill(buffers_.back().address);
  return buffers_.back().address;
}

void Trial::refill(const std::byte* buffer) {
  const std::span<std::byte> bytes =
      std::ranges::find(buffers_.rbegin(), buffers_.rend(), buffer, &Buffer::address)->bytes;
  std::vector<std::uint32_t> values(bytes.size() / sizeof(std::uint32_t));
  std::ranges::generate(values, [&] { return static_cast<std::uint32_t>(own_.engine()()); });
  twinmem::copy(bytes.data(), std::as_bytes(std::span(values)).data(), bytes.size());
}

void Trial::record(const MPI_Status& status, MPI_Datatype type) {
  int count = 0;
  int elements = 0;
  MPI_Get_count(&status, type, &count);
  MPI_Get_elements(&status, MPI_BYTE, &elements);
  results_.insert(results_.end(), {count, elements, status.MPI_SOURCE, status.MPI_TAG});
}

void Trial::record_buffers() {
  for (const Buffer& buffer : buffers_) {
    Bytes& bytes = contents_.emplace_back(buffer.bytes.size());
    twinmem::copy(std::as_writable_bytes(std::span(bytes)).data(), buffer.bytes.data(), bytes.size());
  }
}

void expect_same_as_on_host(int seeds, const std::function<void(Trial&)>& calls) {
  const char* const factor = std::getenv("TEST_SEEDS");
  const auto count =
      static_cast<unsigned>(std::max(1.0, seeds * (factor == nullptr ? 1 : std::stod(factor))));
  for (unsigned seed = 1; seed <= count; ++seed) {
    std::vector<long long> results;
    std::vector<Bytes> contents;
    for (const bool uses_device : {false, true}) {
      Trial trial(seed, uses_device);
      if (std::getenv("TEST_PRINT_SEEDS") != nullptr)
        fmt::print(stderr, "seed {} on the {}\n", seed, uses_device ? "device" : "host");
      calls(trial);
      trial.record_buffers();
      if (!uses_device) {
        results = std::move(trial.results_);
        contents = std::move(trial.contents_);
        continue;
      }
      EXPECT_EQ(trial.results_, results) << "seed " << seed << trial.types_.description();
      for (std::size_t buffer = 0; buffer < contents.size(); ++buffer) {
        std::vector<std::size_t> differing;
        for (std::size_t i = 0; i < contents[buffer].size() && differing.size() < 32; ++i) {
          if (contents[buffer][i] != trial.contents_.at(buffer).at(i)) differing.push_back(i);
        }
        EXPECT_EQ(differing, std::vector<std::size_t>())
            << "seed " << seed << ", buffer " << buffer << trial.types_.description();
      }
    }
  }
}

StagingReport staged_for(std::string_view call) {
  const std::vector<StagingReport> rows = report().staged;
  const auto found = std::ranges::find(rows, call, &StagingReport::call);
  return found == rows.end() ? StagingReport() : *found;
}

ErrorsReturnComm::ErrorsReturnComm() {
  MPI_Comm_dup(MPI_COMM_SELF, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

ErrorsReturnComm::~ErrorsReturnComm() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_free(&comm_);
}

std::string error_text(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

}  // namespace twinmem::test
