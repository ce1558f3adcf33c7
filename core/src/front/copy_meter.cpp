#include "front/copy_meter.hpp"

#include <list>
#include <string>

#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

class BackendDevice final : public MeasuredDevice {
 public:
  BackendDevice(const CopyMeter& meter, Streams& streams, int device)
      : meter_(meter), streams_(streams), backend_(streams.backend()), device_(device) {}

  std::unique_ptr<StreamTimer> start_timer(NativeStream stream) noexcept override {
    return backend_.profiler().start_timer(stream);
  }
  bool may_block() override { return meter_.may_block() && !backend_.devices().is_unloading(); }
  NativeStream own_stream() override { return streams_.internal(InternalStream::Blocking, device_).native; }
  void synchronize(NativeStream stream) override { backend_.streams().synchronize(stream); }

 protected:
  std::byte* allocate(Side side, std::size_t bytes) override {
    return static_cast<std::byte*>(
        backend_.memory().allocate(side == Side::Device ? Space::Device : Space::Pinned, bytes, device_));
  }
  void free_device_memory(std::byte* memory, std::size_t bytes) noexcept override {
    backend_.memory().deallocate(Space::Device, memory, bytes, device_);
  }
  StreamId id_of(NativeStream stream) override { return backend_.streams().id_of(stream); }
  void copy(const Copy& copy, NativeStream stream) override {
    // A runtime that is unloading skips its copies, and the buffer must not pass for the device's bytes then.
    if (backend_.devices().is_unloading() || !backend_.launches().try_copy(copy, stream))
      throw Error("twinmem: the driver refused a copy");
  }
  void enqueue(NativeStream stream, std::function<void()> host_work) override {
    backend_.streams().enqueue(stream, std::move(host_work));
  }

 private:
  const CopyMeter& meter_;
  Streams& streams_;
  Backend& backend_;
  int device_;
};

class MeteredCopy final : public BlockObserver::Copying {
 public:
  MeteredCopy(CopyStatistics& statistics, const CopyDescription& copy, MeasuredDevice* device,
              NativeStream stream)
      : measurement_(statistics, copy, device, stream) {}

  // The copy is under way, so a failure here is only a warning.
  void submitted() override {
    or_warn("diagnostics", [&] { measurement_.submitted(); });
  }

 private:
  CopyStatistics::Measurement measurement_;
};

/// Holds the calls of `copy` that one graph has recorded.
class CopiesInGraph final : public GraphPart {
 public:
  explicit CopiesInGraph(CopyMeter& meter) : meter_(meter) {}

  void add(CopyDescription copy) {
    copy.origin.label = labels_.emplace_back(copy.origin.label);
    copy.form = CopyForm::Replay;
    copies_.push_back(copy);
  }
  void after_launch(const StreamRef& /*stream*/) override {
    or_warn("diagnostics", [&] {
      for (const CopyDescription& copy : copies_) meter_.add_replayed(copy);
    });
  }

 private:
  CopyMeter& meter_;
  std::list<std::string> labels_;
  std::vector<CopyDescription> copies_;
};

}  // namespace

CopyMeter::CopyMeter(Streams& streams, Reporter& reporter) : streams_(streams), reporter_(reporter) {
  const BackendTraits& traits = streams.backend().traits();
  for (int device = 0; traits.discrete && device < traits.device_count; ++device)
    devices_.push_back(std::make_unique<BackendDevice>(*this, streams, device));
}

void CopyMeter::measure_link(MeasuredDevice& device) noexcept {
  if (wants_link_) reporter_.copies().measure_link(device);
}

void CopyMeter::measure_link(int device) noexcept {
  if (!devices_.empty()) measure_link(*devices_[static_cast<std::size_t>(device)]);
}

void CopyMeter::before_upload(std::string_view label, const Copy& bounds, std::size_t bytes,
                              const CopyPath& path, const StreamRef& stream,
                              std::function<std::vector<Copy>()> pieces) noexcept try {
  if (devices_.empty() || (stream && streams_.device_of(stream) != path.device)) return;
  MeasuredDevice& device = *devices_[static_cast<std::size_t>(path.device)];
  const auto is_pinned = [&](const std::byte* host) {
    return path.host == HostMemory::Pinned ||
           (path.host == HostMemory::Unknown &&
            streams_.backend().memory().locate(host).type == MemoryType::Pinned);
  };
  const auto* const first = static_cast<const std::byte*>(bounds.from);
  const bool blocks = !stream || !is_pinned(first) || !is_pinned(first + bounds.bytes - 1);
  reporter_.unchanged_uploads().before_upload({{label, current_site},
                                               bounds.to,
                                               bytes,
                                               stream ? stream.native : device.own_stream(),
                                               blocks,
                                               std::move(pieces)},
                                              device);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the upload itself reports a failed device
}

std::unique_ptr<BlockObserver::Copying> CopyMeter::begin(const CopyDescription& copy,
                                                         const StreamRef& stream) {
  const bool blocks = !stream || copy.pageable || copy.direction == CopyDirection::OnHost;
  MeasuredDevice* const device =
      blocks ? nullptr : devices_.at(static_cast<std::size_t>(streams_.device_of(stream))).get();
  return std::make_unique<MeteredCopy>(reporter_.copies(), copy, device, stream.native);
}

void CopyMeter::add_at_each_launch(const CopyDescription& copy) {
  if (Recording* const recording = Recording::current())
    recording->part<CopiesInGraph>(this, *this).add(copy);
}

}  // namespace twinmem::detail
