// Implements the C calls for errors, warnings, initialisation, devices, statistics and the report.
#include <array>
#include <string>
#include <vector>

#include "enumerations.hpp"
#include "front/private_api.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

// A fixed array can hold the message when memory has run out, and outlives every destructor.
thread_local std::array<char, 2048> last_message = {};

}  // namespace

twinmem_status twinmem::detail::status_of_exception() noexcept {
  const auto store_message = [](twinmem_status status, std::string_view text) {
    last_message[text.copy(last_message.data(), last_message.size() - 1)] = '\0';
    return status;
  };
  try {
    throw;
  } catch (const InvalidPointer& error) {
    return store_message(TWINMEM_INVALID_POINTER, error.what());
  } catch (const std::bad_alloc& error) {
    return store_message(TWINMEM_OUT_OF_MEMORY, error.what());
  } catch (const std::exception& error) {
    return store_message(TWINMEM_ERROR, error.what());
  } catch (...) {
    return store_message(TWINMEM_ERROR, "twinmem: an unknown exception");
  }
}

const char* twinmem::detail::store_c_string(std::string text) {
  thread_local std::string stored;
  stored = std::move(text);
  return stored.c_str();
}

const char* twinmem_error_message() { return last_message.data(); }

twinmem_status twinmem_set_warning_handler(twinmem_warning_handler handler, void* argument) {
  return catch_as_status([&] {
    const auto call_with_c_string = [=](std::string_view line) {
      handler(std::string(line).c_str(), argument);
    };
    set_warning_handler(handler == nullptr ? WarningHandler() : call_with_c_string);
  });
}

twinmem_status twinmem_initialize_with(const char* const* settings, size_t count) {
  return catch_as_status([&] {
    std::vector<std::string_view> lines;
    for (const char* const line : not_null(settings, count, "settings"))
      lines.emplace_back(&not_null(line, "setting"));
    initialize(config_from(lines));
  });
}

twinmem_status twinmem_initialize() { return catch_as_status(MemoryManager::instance); }
twinmem_status twinmem_finalize() { return catch_as_status(finalize); }

twinmem_status twinmem_backend(const char** name) {
  // The name is a string literal, so it ends in a null character and is never freed.
  return catch_as_status([&] { not_null(name, "name") = std::data(MemoryManager::instance().backend()); });
}

twinmem_status twinmem_device_count(int* count) {
  return catch_as_status([&] { not_null(count, "count") = device_count(); });
}

twinmem_status twinmem_current_device(int* device) {
  return catch_as_status([&] { not_null(device, "device") = current_device(); });
}

twinmem_status twinmem_set_device(int device) {
  return catch_as_status([&] { set_device(device); });
}

twinmem_status twinmem_get_stats(twinmem_stats* stats) {
  return catch_as_status([&] {
    const Stats now = MemoryManager::instance().stats();
    not_null(stats, "stats") = {now.live_bytes,           now.peak_bytes,      now.reserved_bytes,
                                now.upstream_allocations, now.bytes_to_device, now.bytes_to_host,
                                now.pinned_fallbacks,     now.evictions,       now.live_blocks};
  });
}

twinmem_status twinmem_start_report() { return catch_as_status(start_report); }

twinmem_status twinmem_report(twinmem_format format, const char** text) {
  return catch_as_status([&] { not_null(text, "text") = format_report(report(), format); });
}
