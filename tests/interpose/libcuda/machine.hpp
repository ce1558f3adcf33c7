// A double of libcuda.so.1 that runs work as late as it may. Its memory behaves as that of driver 580 does: a
// new mapping is zero, and small allocations share mappings, in which a freed place keeps its data.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's
struct CUctx_st {
  CUdevice device = 0;
  std::uint64_t id = 0;  ///< The id is 0 once the context has been destroyed.
  int references = 0;
  bool has_failed = false;
};

struct CUstream_st {
  CUcontext context;
  bool is_blocking;
  std::deque<std::function<void()>> work = {};
  std::size_t finished = 0;
  bool is_capturing = false;
  bool is_invalidated = false;
  CUstreamCaptureMode mode = {};
  std::thread::id capturing_thread = {};
};

struct CUevent_st {
  CUstream stream = nullptr;
  std::size_t position = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace libcuda_double {

inline constexpr std::size_t mib = std::size_t{1} << 20U;
inline constexpr std::size_t capacity = 4096 * mib;

struct Mapping {
  CUdeviceptr start;
  std::size_t bytes;
  CUcontext context;
  bool is_pinned;
  unsigned flags;
  std::uint64_t id;
};

struct Allocation {
  CUdeviceptr start;
  std::size_t bytes;
  std::uint64_t id;
  const Mapping* mapping;
  bool synchronizes = false;
};

/// Every call holds `mutex`.
class Machine {
 public:
  CUresult allocate(CUdeviceptr* memory, std::size_t bytes, bool is_pinned, unsigned flags);
  /// Does not wait.
  CUresult free(CUdeviceptr memory, bool is_pinned);
  Allocation* find(CUdeviceptr address);
  std::size_t free_bytes(CUdevice device) const;

  void start(CUctx_st& context, CUdevice device);
  void destroy(CUctx_st& context);

  /// Gives the default streams' handles their streams in the current context.
  CUstream stream(CUstream handle);
  CUstream create_stream(bool is_blocking);
  void submit(CUstream stream, std::function<void()> work);
  static void run(CUstream stream, std::size_t position);
  static void run(CUstream stream) { run(stream, stream->finished + stream->work.size()); }
  /// Runs the newest stream first.
  void wait_for(CUcontext context);
  /// Invalidates the captures that forbid this thread an unsafe call, and returns true if there are any.
  bool breaks_captures();

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  std::mutex mutex;
  std::array<CUctx_st, 2> primary_contexts;
  std::list<CUctx_st> other_contexts;
  std::list<CUevent_st> events;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  /// Returns 0 if the mapping has no such gap.
  CUdeviceptr find_gap(const Mapping& mapping, std::size_t bytes) const;
  void unmap_unused();

  std::list<Mapping> mappings_;
  std::map<CUdeviceptr, Allocation> allocations_;
  std::list<CUstream_st> streams_;
  std::map<std::pair<std::uint64_t, std::thread::id>, CUstream> default_streams_;
  std::uint64_t last_id_ = 0;
};

Machine& machine();
CUcontext& current_context();
CUstreamCaptureMode& capture_mode();

inline void* pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace libcuda_double
