// Errors and warnings, start and end, devices, statistics and the report.
#include <array>
#include <string>
#include <vector>

#include "crossing.hpp"
#include "services/device.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

// Not a string, so that it needs no memory when there is none, and outlives every destructor.
thread_local std::array<char, 2048> last_message = {};

}  // namespace

twinmem_status twinmem::detail::services::status_of_exception() noexcept {
  const auto failed = [](twinmem_status status, std::string_view text) {
    last_message[text.copy(last_message.data(), last_message.size() - 1)] = '\0';
    return status;
  };
  try {
    throw;
  } catch (const InvalidPointer& error) {
    return failed(TWINMEM_INVALID_POINTER, error.what());
  } catch (const std::bad_alloc& error) {
    return failed(TWINMEM_OUT_OF_MEMORY, error.what());
  } catch (const std::exception& error) {
    return failed(TWINMEM_ERROR, error.what());
  } catch (...) {
    return failed(TWINMEM_ERROR, "twinmem: an unknown exception");
  }
}

const char* twinmem::detail::services::text_for_c(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

const char* twinmem_error_message() { return last_message.data(); }

twinmem_status twinmem_set_warning_handler(twinmem_warning_handler handler, void* argument) {
  return for_c([&] {
    const auto terminated = [=](std::string_view line) { handler(std::string(line).c_str(), argument); };
    set_warning_handler(handler == nullptr ? WarningHandler() : terminated);
  });
}

twinmem_status twinmem_initialize_with(const char* const* settings, size_t count) {
  return for_c([&] {
    std::vector<std::string_view> lines;
    for (const char* const line : required(settings, count, "settings"))
      lines.emplace_back(&required(line, "setting"));
    initialize(services::config_from(lines));
  });
}

twinmem_status twinmem_initialize() { return for_c(MemoryManager::instance); }
twinmem_status twinmem_finalize() { return for_c(finalize); }

twinmem_status twinmem_backend(const char** name) {
  return for_c(
      [&] { required(name, "name") = std::data(MemoryManager::instance().backend()); });  // a literal
}

twinmem_status twinmem_device_count(int* count) {
  return for_c([&] { required(count, "count") = device_count(); });
}

twinmem_status twinmem_current_device(int* device) {
  return for_c([&] { required(device, "device") = current_device(); });
}

twinmem_status twinmem_set_device(int device) {
  return for_c([&] { set_device(device); });
}

twinmem_status twinmem_get_stats(twinmem_stats* stats) {
  return for_c([&] {
    const Stats now = MemoryManager::instance().stats();
    required(stats, "stats") = {now.live_bytes,           now.peak_bytes,      now.reserved_bytes,
                                now.upstream_allocations, now.bytes_to_device, now.bytes_to_host,
                                now.pinned_fallbacks,     now.evictions,       now.live_blocks};
  });
}

twinmem_status twinmem_start_report() { return for_c(start_report); }

twinmem_status twinmem_report(twinmem_format format, const char** text) {
  return for_c([&] { required(text, "text") = report_for_c(report(), format); });
}
