// Declares the helpers that both extension modules use. The modules hold only what needs C++, and the
// package's Python code checks the arguments.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

#include <twinmem/twinmem.hpp>

namespace twinmem::python {

namespace nb = nanobind;

/// Releases the GIL for the lifetime of this object.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    // At exit, Python ends a daemon thread here by unwinding it, which would abort the process.
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Releases the GIL during a bound function that may block.
using WithoutGil = nb::call_guard<GilRelease>;

template <class T = void>
T* pointer_at(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
std::uintptr_t address_of(T* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// Wraps a handle whose destructor may wait for a peer or the device. Python calls `close` without the GIL
/// before it destroys the wrapper.
template <class Handle>
struct Closable {
  Handle handle;

  void close() { handle = {}; }
};

/// Implements Python's `Stream`. It either owns a new stream, or keeps another library's stream object alive.
class StreamObject {
 public:
  StreamObject() : owned_(std::in_place), stream_(*owned_) {}
  StreamObject(std::uintptr_t handle, nb::object owner)
      : stream_(pointer_at<CUstream_st>(handle)), owner_(std::move(owner)) {}
  StreamObject(const StreamObject&) = delete;
  StreamObject& operator=(const StreamObject&) = delete;
  ~StreamObject() {
    if (!owned_) return;
    const GilRelease without_gil;
    owned_.reset();
  }

  /// Converts an argument, where Python's `None` is null and means "no stream".
  static Stream of(const StreamObject* object) { return object == nullptr ? Stream() : object->stream_; }

 private:
  std::optional<OwnedStream> owned_;
  Stream stream_;
  nb::object owner_;
};

void bind_allocators(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_streams(nb::module_& module);
/// Makes reports name the lines of Python scripts.
void report_script_lines();

}  // namespace twinmem::python
