// Defines the handlers that the table of calls names. Each takes the driver's function and that function's
// own parameters, and returns what the driver would.
#include <link.h>
#include <pthread.h>

#include <array>
#include <span>
#include <string_view>

#include "cuda/handlers/allocation_cache.hpp"
#include "cuda/handlers/observed_copy.hpp"
#include "cuda/handlers/pageable_copier.hpp"

namespace twinmem::interpose::cuda {
namespace {

namespace interception = detail::interception;

struct State {
  Contexts contexts;
  AllocationCache cache{contexts};
  PageableCopier copier{contexts};
};

constinit std::atomic<State*> process_state = nullptr;

/// The state is never destroyed, since a program may free memory in its static destructors.
State& state() {
  State* existing = process_state;
  if (existing != nullptr) return *existing;
  auto made = std::make_unique<State>();
  return process_state.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

/// A child of `fork` has none of its parent's contexts, and may find the state's locks held.
[[gnu::constructor]] void drop_state_in_children() {
  pthread_atfork(nullptr, nullptr, [] { process_state = nullptr; });
}

/// The tool must see every allocation and free, to report leaks and reads of freed or uninitialised memory.
bool runs_under_compute_sanitizer() {
  static const bool is_loaded =
      dl_iterate_phdr(
          [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
            return std::string_view(object->dlpi_name).ends_with("/libsanitizer-collection.so") ? 1 : 0;
          },
          nullptr) != 0;
  return is_loaded;
}

bool may_serve() { return interception::settings().pool && !runs_under_compute_sanitizer(); }

bool is_served_or_observed() {
  return !interception::is_call_for_twinmem() && (may_serve() || interception::is_observed());
}

bool is_observed_call() { return !interception::is_call_for_twinmem() && interception::is_observed(); }

/// Makes a call, and repeats it after freeing twinmem's idle memory if the driver has run out. The report
/// shows `request` if that fails too.
template <class Call>
Result retry_after_trimming(const Call& call,
                            const detail::FailedRequest& request = {MemoryType::Device, 0}) {
  Result result = call();
  if (result != Result::OutOfMemory) [[likely]] {
    return result;
  }
  state().cache.trim();
  if (!interception::is_call_for_twinmem()) interception::trim_pools();
  result = call();
  if (result == Result::OutOfMemory && is_observed_call()) interception::record_out_of_memory(request);
  return result;
}

Result retry_if_out_of_memory(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  return retry_after_trimming([&] { return original(TWINMEM_WORD_ARGUMENTS); });
}

/// The call's second argument is the size of the memory that it takes.
template <MemoryType Type>
Result retry_with_size(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  return retry_after_trimming([&] { return original(TWINMEM_WORD_ARGUMENTS); }, {Type, b});
}

/// These are the values of CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
enum class DefaultStream : std::uint8_t { Legacy = 1, PerThread = 2 };

NativeStream stream_or(DefaultStream default_stream, Word stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<NativeStream>(stream != 0 ? stream : static_cast<Word>(default_stream));
}

/// Makes an allocation that the cache cannot serve, and shows it in the report. The call's first two
/// arguments are where the address goes, and the size.
template <MemoryType Type>
Result allocate_uncached(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  if (!is_observed_call()) return retry_with_size<Type>(original, TWINMEM_WORD_ARGUMENTS);
  interception::ObservedCall call("allocate", b);
  const Result result = retry_with_size<Type>(original, TWINMEM_WORD_ARGUMENTS);
  if (result != Result::Success || b == 0) return result;
  const detail::Clock::duration time = call.count(detail::InterceptedWork::DeviceAllocation, false);
  state().cache.observe(Type, *reinterpret_cast<Address*>(a), b, time);  // NOLINT(*-int-to-ptr)
  return result;
}

/// A captured allocation belongs to its graph, and is not shown. `Position` is that of the stream among the
/// arguments.
template <std::size_t Position, DefaultStream Default>
Result allocate_on_stream(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  const bool is_shown =
      is_observed_call() && !is_being_captured(stream_or(Default, std::get<Position>(std::tie(a, b, c, d))));
  return (is_shown ? allocate_uncached<MemoryType::Device>
                   : retry_with_size<MemoryType::Device>)(original, TWINMEM_WORD_ARGUMENTS);
}

/// `call` makes the program's call in the driver, which writes through `address` and `pitch`.
template <class Call>
Result allocate(const Request& request, Address* address, std::size_t* pitch, const Call& call) {
  if (address == nullptr || request.width == 0 || !is_served_or_observed()) return retry_after_trimming(call);
  AllocationCache::Memory memory;
  const auto original = [&] {
    const MemoryType type = request.side == Side::Device ? MemoryType::Device : MemoryType::Pinned;
    const Result result =
        retry_after_trimming(call, {type, request.width * std::max<std::size_t>(request.height, 1)});
    if (result == Result::Success) memory = {*address, pitch != nullptr ? *pitch : 0};
    return result;
  };
  const Result result = state().cache.allocate(request, may_serve(), memory, std::ref(original));
  if (result != Result::Success) return result;
  *address = memory.address;
  if (pitch != nullptr) *pitch = memory.pitch;
  return result;
}

Result allocate_device(Result (*original)(Address*, std::size_t), Address* address, std::size_t bytes) {
  return allocate({Side::Device, bytes}, address, nullptr, [&] { return original(address, bytes); });
}

Result allocate_pitched(Result (*original)(Address*, std::size_t*, std::size_t, std::size_t, unsigned),
                        Address* address, std::size_t* pitch, std::size_t width, std::size_t height,
                        unsigned element_bytes) {
  const auto call = [&] { return original(address, pitch, width, height, element_bytes); };
  if (pitch == nullptr || height == 0) return call();
  return allocate({Side::Device, width, height, element_bytes}, address, pitch, call);
}

Result allocate_pinned(Result (*original)(Address*, std::size_t), Address* address, std::size_t bytes) {
  return allocate({Side::Host, bytes}, address, nullptr, [&] { return original(address, bytes); });
}

Result allocate_pinned_with_flags(Result (*original)(Address*, std::size_t, unsigned), Address* address,
                                  std::size_t bytes, unsigned flags) {
  return allocate({Side::Host, bytes, 0, flags}, address, nullptr,
                  [&] { return original(address, bytes, flags); });
}

template <Side Memory>
Result free_memory(Result (*original)(Address), Address address) {
  return state().cache.free(Memory, address, original);
}

Result free_on_stream(Result (*original)(Address, NativeStream), Address address, NativeStream stream) {
  return state().cache.free_on_stream(address, [&](Address visible) { return original(visible, stream); });
}

Result get_memory_info(Result (*original)(std::size_t*, std::size_t*), std::size_t* free_bytes,
                       std::size_t* total_bytes) {
  const Result result = original(free_bytes, total_bytes);
  if (result == Result::Success && free_bytes != nullptr) *free_bytes += state().cache.device_bytes_held();
  return result;
}

Result get_pointer_attributes(Result (*original)(unsigned, const int*, void**, Address), unsigned count,
                              const int* attributes, void** values, Address address) {
  const Address visible = state().cache.hide_if_cached(address);
  const Result result = original(count, attributes, values, visible);
  if (visible == address || result != Result::Success) return result;
  // The driver gives an address that it does not know back as CU_POINTER_ATTRIBUTE_HOST_POINTER.
  constexpr int host_pointer = 4;
  for (unsigned i = 0; i < count; ++i) {
    auto* const value = static_cast<Address*>(values[i]);
    if (attributes[i] == host_pointer && *value == visible) *value = address;
  }
  return result;
}

template <std::size_t Position>
Result query_address(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  Word& address = std::get<Position>(std::tie(a, b, c));
  address = state().cache.hide_if_cached(address);
  return original(TWINMEM_WORD_ARGUMENTS);
}

/// An exported allocation is not cached, since another process may still read it. Nor is one with an
/// attribute set, since its next owner would inherit the attribute.
template <std::size_t Position>
Result forbid_caching(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  state().cache.forbid_caching(std::get<Position>(std::tie(a, b, c)));
  return query_address<Position>(original, TWINMEM_WORD_ARGUMENTS);
}

using CopyFunction = Result(Address to, Address from, std::size_t bytes, Word stream);

template <Direction Way, DefaultStream Default>
Result copy(CopyFunction* original, Address to, Address from, std::size_t bytes, Word stream,
            bool is_blocking) {
  const bool is_large = bytes >= PageableCopier::min_bytes;
  if (!(is_large ? is_served_or_observed() : is_observed_call())) return original(to, from, bytes, stream);
  const CopyCall call = {
      to, from, bytes, Way, stream_or(Default, stream), is_blocking, [&](std::size_t first_bytes) {
        return original(to, from, first_bytes, stream);
      }};
  const auto submit = [&] {
    return is_large ? state().copier.copy(call, may_serve()) : call.original(bytes);
  };
  return interception::is_observed() ? observe_copy(call, state().contexts, state().cache, submit) : submit();
}

template <Direction Way, DefaultStream Default>
Result copy_on_stream(CopyFunction* original, Address to, Address from, std::size_t bytes, Word stream) {
  return copy<Way, Default>(original, to, from, bytes, stream, false);
}

/// The driver's blocking copies take three arguments, and ignore the stream that follows them.
template <Direction Way, DefaultStream Default>
Result copy_blocking(CopyFunction* original, Address to, Address from, std::size_t bytes) {
  return copy<Way, Default>(original, to, from, bytes, 0, true);
}

/// The driver's waits take a stream, an event, a context or no argument.
Result wait_for_device(Result (*original)(Word), Word awaited) {
  if (!is_observed_call()) return original(awaited);
  Result result = Result::Success;
  interception::observe_wait([&] { result = original(awaited); });
  return result;
}

/// Each version of `cuCtxCreate` returns the context through its first parameter.
Result create_context(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  const Result result = retry_if_out_of_memory(original, TWINMEM_WORD_ARGUMENTS);
  if (result == Result::Success)
    state().contexts.add(*reinterpret_cast<ContextHandle*>(a), std::nullopt);  // NOLINT(*-int-to-ptr)
  return result;
}

Result retain_primary_context(Result (*original)(ContextHandle*, int), ContextHandle* context, int device) {
  const Result result = retry_after_trimming([&] { return original(context, device); });
  if (result == Result::Success) state().contexts.add(*context, device);
  return result;
}

Result destroy_context(Result (*original)(ContextHandle), ContextHandle context) {
  const Result result = original(context);
  if (result != Result::Success) return result;
  state().contexts.remove(context);
  state().cache.forget_destroyed();
  return result;
}

/// A reset destroys the primary context, and so does the release of its last reference.
Result end_primary_context(Result (*original)(int), int device) {
  const Result result = original(device);
  unsigned flags = 0;
  int is_active = 0;
  if (result != Result::Success ||
      driver().primary_context_state(device, &flags, &is_active) != Result::Success || is_active != 0)
    return result;
  state().contexts.remove_primary_of(device);
  state().cache.forget_destroyed();
  interception::note_device_reset();
  return result;
}

}  // namespace

extern "C" TWINMEM_EXPORT Handler* twinmem_cuda_handler(const char* symbol, FindOriginal* find_original) {
  if (!find_driver_functions(find_original)) return nullptr;
#define INTERCEPT(name, version, ...)    \
  if (symbol == std::string_view(#name)) \
    return reinterpret_cast<Handler*>(reinterpret_cast<void*>(&__VA_ARGS__));
#include "cuda/calls.inc"
#undef INTERCEPT
  return nullptr;
}

/// Kokkos passes the name of a memory space to its tools in this form.
struct KokkosSpace {
  std::array<char, 64> name;
};

extern "C" TWINMEM_EXPORT void kokkosp_allocate_data(KokkosSpace /*space*/, const char* label,
                                                     const void* memory, std::uint64_t /*bytes*/) {
  state().cache.set_label(detail::address_of(memory), label);
}

}  // namespace twinmem::interpose::cuda
