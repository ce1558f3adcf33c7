// A `Partition` on the device. `Find` marks the leavers, lists them in order, and sorts that list by rank.
// The host queues it all without knowing how many there are.
//
// CUB's algorithms would clear the last-error slot, which a static build shares with the program.
#include <bit>
#include <cstdint>

#include "cuda/kernels.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {
namespace {

constexpr unsigned whole_warp = ~0U;
constexpr unsigned warps_a_block = block_threads / warp_threads;
constexpr unsigned most_marking_blocks = 1024;
constexpr unsigned most_sorting_blocks = 32;
constexpr unsigned digit_bits = 5;  // so that a warp has a lane for each digit

struct Counters {
  unsigned listed;  ///< zero if the leavers do not fit
  unsigned buckets;
  unsigned marked[most_marking_blocks];
  unsigned digits[most_sorting_blocks * warps_a_block][warp_threads];
};
static_assert(sizeof(Counters) <= Partition::counter_bytes);

/// The parts of `Partition::workspace`.
struct Workspace {
  Counters* counters;
  Departure* spare;
  std::uint32_t* marks;  ///< a bit for each particle
};

struct Share {
  unsigned first;
  unsigned end;
};

/// One of `takers` consecutive parts.
__device__ Share share_of(unsigned total, unsigned taker, unsigned takers) {
  const unsigned each = (total + takers - 1) / takers;
  return {min(total, taker * each), min(total, (taker + 1) * each)};
}

__device__ Share words_of_block(const Partition& partition) {
  return share_of(static_cast<unsigned>((partition.count + warp_threads - 1) / warp_threads), blockIdx.x,
                  gridDim.x);
}

__device__ unsigned lane() { return threadIdx.x % warp_threads; }
__device__ unsigned warp_in_row() { return blockIdx.x * warps_a_block + threadIdx.x / warp_threads; }

__device__ unsigned sum_of_lower_lanes(unsigned own) {
  unsigned sum = own;
  for (unsigned distance = 1; distance < warp_threads; distance *= 2) {
    const unsigned lower = __shfl_up_sync(whole_warp, sum, distance);
    if (lane() >= distance) sum += lower;
  }
  return sum - own;
}

__global__ void mark_kernel(const IN_PLACE Partition partition, const Workspace work) {
  __shared__ unsigned marked;
  if (threadIdx.x == 0) marked = 0;
  __syncthreads();
  const Share words = words_of_block(partition);
  unsigned own = 0;
  for (unsigned word = words.first + threadIdx.x / warp_threads; word < words.end; word += warps_a_block) {
    const std::size_t i = std::size_t{word} * warp_threads + lane();
    const unsigned bits =
        __ballot_sync(whole_warp, i < partition.count && partition.destination(i) != partition.own_rank);
    if (lane() == 0) work.marks[word] = bits;
    own += __popc(bits);
  }
  if (lane() == 0) atomicAdd(&marked, own);
  __syncthreads();
  if (threadIdx.x == 0) work.counters->marked[blockIdx.x] = marked;
}

/// It has the grid of `mark_kernel`.
__global__ void list_kernel(const IN_PLACE Partition partition, const Workspace work) {
  __shared__ unsigned of_warp[warps_a_block];
  unsigned listed = 0;
  // Every thread calls it together, and gets the first of its places in the list.
  const auto take_places = [&](unsigned wanted) {
    unsigned first = sum_of_lower_lanes(wanted);
    if (lane() == warp_threads - 1) of_warp[threadIdx.x / warp_threads] = first + wanted;
    __syncthreads();
    for (unsigned warp = 0; warp < warps_a_block; ++warp) {
      if (warp == threadIdx.x / warp_threads) first += listed;
      listed += of_warp[warp];
    }
    __syncthreads();
    return first;
  };
  unsigned of_earlier_blocks = 0;
  for (unsigned block = threadIdx.x; block < blockIdx.x; block += block_threads)
    of_earlier_blocks += work.counters->marked[block];
  take_places(of_earlier_blocks);

  const Share words = words_of_block(partition);
  for (unsigned first = words.first; first < words.end; first += block_threads) {
    const unsigned word = first + threadIdx.x;
    unsigned bits = word < words.end ? work.marks[word] : 0;
    for (unsigned place = take_places(__popc(bits)); bits != 0 && place < partition.capacity;
         bits &= bits - 1) {
      const std::uint32_t index = word * warp_threads + __popc(~bits & (bits - 1));
      partition.leavers[place++] = {index, partition.destination(index)};
    }
  }
  if (blockIdx.x != gridDim.x - 1 || threadIdx.x != 0) return;
  *partition.found = listed;
  work.counters->listed = listed <= partition.capacity ? listed : 0;
  work.counters->buckets = 0;
}

/// A stable sort by one digit of the keys. Each warp has a share of the list.
struct SortingPass {
  const Departure* from;
  Departure* to;
  unsigned shift;
};

/// What a warp's lanes have read of its share.
class Hand {
 public:
  __device__ Hand(const Partition& partition, const SortingPass& pass, unsigned first, unsigned end)
      : held(first + lane() < end),
        leaver(held ? pass.from[first + lane()] : Departure{}),
        digit((partition.key(leaver.rank) >> pass.shift) % warp_threads),
        holders_(__ballot_sync(whole_warp, held)) {
    for (unsigned bit = 0; bit < digit_bits; ++bit)
      with_bit_[bit] = __ballot_sync(whole_warp, (digit >> bit) % 2 == 1);
  }

  __device__ unsigned lanes_with(unsigned wanted) const {
    unsigned lanes = holders_;
    for (unsigned bit = 0; bit < digit_bits; ++bit)
      lanes &= (wanted >> bit) % 2 == 1 ? with_bit_[bit] : ~with_bit_[bit];
    return lanes;
  }

  bool held;
  Departure leaver;
  unsigned digit;

 private:
  unsigned holders_;
  unsigned with_bit_[digit_bits];
};

__device__ Share leavers_of_warp(const Counters& counters) {
  return share_of(counters.listed, warp_in_row(), gridDim.x * warps_a_block);
}

__global__ void count_digits_kernel(const IN_PLACE Partition partition, Counters* counters,
                                    const SortingPass pass) {
  const Share share = leavers_of_warp(*counters);
  unsigned count = 0;
  for (unsigned first = share.first; first < share.end; first += warp_threads)
    count += __popc(Hand(partition, pass, first, share.end).lanes_with(lane()));
  counters->digits[warp_in_row()][lane()] = count;
}

/// Where this warp's first leaver goes whose digit is this lane's number.
__device__ unsigned first_place(const Counters& counters) {
  unsigned of_all = 0;
  unsigned of_earlier_warps = 0;
#pragma unroll 16
  for (unsigned warp = 0; warp < gridDim.x * warps_a_block; ++warp) {
    const unsigned count = counters.digits[warp][lane()];
    of_all += count;
    of_earlier_warps += warp < warp_in_row() ? count : 0;
  }
  return sum_of_lower_lanes(of_all) + of_earlier_warps;
}

__global__ void deal_kernel(const IN_PLACE Partition partition, Counters* counters, const SortingPass pass) {
  const Share share = leavers_of_warp(*counters);
  unsigned next = first_place(*counters);
  for (unsigned first = share.first; first < share.end; first += warp_threads) {
    const Hand hand(partition, pass, first, share.end);
    const unsigned place = __shfl_sync(whole_warp, next, static_cast<int>(hand.digit)) +
                           __popc(hand.lanes_with(hand.digit) & ((1U << lane()) - 1));
    if (hand.held) pass.to[place] = hand.leaver;
    next += __popc(hand.lanes_with(lane()));
  }
}

__global__ void buckets_kernel(const IN_PLACE Partition partition, Counters* counters) {
  const std::size_t listed = counters->listed;
  for (std::size_t i = thread_in_row(); i < listed; i += threads_in_row()) {
    if (i == 0 || partition.key(partition.by_rank[i].rank) != partition.key(partition.by_rank[i - 1].rank))
      partition.buckets[atomicAdd(&counters->buckets, 1U)] = partition.bucket_at(i, listed);
  }
}

__global__ void steps_kernel(const IN_PLACE Partition partition) {
  for (std::size_t i = thread_in_row(); i < partition.steps(); i += threads_in_row()) partition.run_step(i);
}

cudaError_t launch_find(const Partition& partition, cudaStream_t stream) {
  auto* const spare = reinterpret_cast<Departure*>(partition.workspace + Partition::counter_bytes);
  const Workspace work = {reinterpret_cast<Counters*>(partition.workspace), spare,
                          reinterpret_cast<std::uint32_t*>(spare + partition.capacity)};
  cudaError_t status = cudaSuccess;
  const auto run = [&](auto* kernel, unsigned blocks, const auto&... arguments) {
    if (status == cudaSuccess) status = launch(kernel, blocks, stream, partition, arguments...);
  };
  for (auto* kernel : {mark_kernel, list_kernel})
    run(kernel, blocks_for(partition.count, 1, most_marking_blocks), work);

  const unsigned passes = (std::bit_width(partition.key_count() - 1) + digit_bits - 1) / digit_bits;
  const Departure* from = partition.leavers;
  for (unsigned i = 0; i < passes; ++i) {
    const SortingPass pass = {from, (passes - i) % 2 == 1 ? partition.by_rank : work.spare, i * digit_bits};
    for (auto* kernel : {count_digits_kernel, deal_kernel})
      run(kernel, blocks_for(partition.capacity, 2, most_sorting_blocks), work.counters, pass);
    from = pass.to;
  }
  run(buckets_kernel, blocks_for(partition.capacity, 1, 1024), work.counters);
  return status;
}

}  // namespace

cudaError_t launch_partition(const Partition& partition, cudaStream_t stream) {
  if (partition.task == Partition::Task::Find) return launch_find(partition, stream);
  return launch(steps_kernel, blocks_for(partition.steps(), 1, 4096), stream, partition);
}

cudaError_t load_partition_kernels() {
  return load(mark_kernel, list_kernel, count_digits_kernel, deal_kernel, buckets_kernel, steps_kernel);
}

}  // namespace twinmem::detail::cuda
