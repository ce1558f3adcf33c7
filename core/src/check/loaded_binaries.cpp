#include "check/loaded_binaries.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

// NOLINTBEGIN(performance-no-int-to-ptr,*-pro-type-union-access)

using Segments = std::span<const ElfW(Phdr)>;

bool is_import(const ElfW(Rela) & relocation) {
  [[maybe_unused]] const auto type = ELF64_R_TYPE(relocation.r_info);
#if defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#elif defined(__powerpc64__)
  return type == R_PPC64_JMP_SLOT;
#else
  return false;
#endif
}

/// Returns true if the relocation gives a variable its first value, as in a table of a program's functions.
bool fills_variable(const LoadedBinary& binary, const ElfW(Rela) & relocation) {
  [[maybe_unused]] const auto type = ELF64_R_TYPE(relocation.r_info);
#if defined(__x86_64__)
  if (type != R_X86_64_64) return false;
#elif defined(__aarch64__)
  if (type != R_AARCH64_ABS64) return false;
#endif
  return std::ranges::any_of(binary.segments, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 &&
           relocation.r_offset - segment.p_vaddr < segment.p_memsz;
  });
}

/// Returns the addresses that the loader makes read-only after it has filled them.
std::pair<std::uintptr_t, std::uintptr_t> sealed_part(std::uintptr_t base, Segments segments) {
  const auto found = std::ranges::find(segments, ElfW(Word){PT_GNU_RELRO}, &ElfW(Phdr)::p_type);
  if (found == segments.end()) return {};
  const std::size_t page = system_page();
  return {(base + found->p_vaddr) / page * page, (base + found->p_vaddr + found->p_memsz) / page * page};
}

void store_import(const LoadedBinary& binary, void** slot, void* function) {
  const auto [first, end] = sealed_part(binary.base, binary.segments);
  const bool sealed =
      first <= address_of(static_cast<void*>(slot)) && address_of(static_cast<void*>(slot)) < end;
  auto* const page =
      reinterpret_cast<void*>(address_of(static_cast<void*>(slot)) / system_page() * system_page());
  if (sealed && mprotect(page, system_page(), PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(slot, function, __ATOMIC_RELEASE);
  if (sealed) mprotect(page, system_page(), PROT_READ);
}

[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] void replace_between(
    std::uintptr_t begin, std::uintptr_t end, const std::pair<void*, void*>* replacements,
    std::size_t count) {
  std::uintptr_t lowest = ~std::uintptr_t{0};
  std::uintptr_t highest = 0;
  for (std::size_t i = 0; i < count; ++i) {
    lowest = std::min(lowest, address_of(replacements[i].first));
    highest = std::max(highest, address_of(replacements[i].first));
  }
  for (begin = round_up(begin, sizeof(void*)); begin + sizeof(void*) <= end; begin += sizeof(void*)) {
    auto* const variable = reinterpret_cast<void* volatile*>(begin);
    void* const value = *variable;
    if (reinterpret_cast<std::uintptr_t>(value) - lowest > highest - lowest) continue;
    for (std::size_t i = 0; i < count; ++i) {
      if (value == replacements[i].first) *variable = replacements[i].second;
    }
  }
}

}  // namespace

std::pair<std::uintptr_t, std::uintptr_t> LoadedBinary::extent() const {
  std::pair<std::uintptr_t, std::uintptr_t> found = {~std::uintptr_t{0}, 0};
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    found = {std::min(found.first, base + segment.p_vaddr),
             std::max(found.second, base + segment.p_vaddr + segment.p_memsz)};
  }
  return found;
}

std::pair<std::uint64_t, std::uint64_t> count_loads() noexcept {
  std::pair<std::uint64_t, std::uint64_t> counts;
  const auto read = [](dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    *static_cast<decltype(counts)*>(data) = {binary->dlpi_adds, binary->dlpi_subs};
    return 1;
  };
  dl_iterate_phdr(read, &counts);
  return counts;
}

std::vector<LoadedBinary> loaded_binaries() {
  std::vector<LoadedBinary> binaries;
  const auto add = [](dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    static_cast<std::vector<LoadedBinary>*>(data)->push_back(
        {binary->dlpi_name, binary->dlpi_addr, {binary->dlpi_phdr, binary->dlpi_phnum}});
    return 0;
  };
  dl_iterate_phdr(add, &binaries);
  return binaries;
}

OpenBinary::OpenBinary(const LoadedBinary& binary)
    : binary_(binary),
      handle_(dlopen(binary.path.empty() ? nullptr : binary.path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
  link_map* loaded = nullptr;
  if (handle_ != nullptr &&
      (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0 || loaded->l_addr != binary.base))
    dlclose(std::exchange(handle_, nullptr));
}

OpenBinary::~OpenBinary() {
  if (handle_ != nullptr) dlclose(handle_);
  dlerror();  // NOLINT(concurrency-mt-unsafe): the program must not find the message of a failed lookup
}

void* OpenBinary::find(const char* name) const {
  static void* const executable = dlopen(nullptr, RTLD_LAZY);
  void* const global = dlsym(executable, name);
  return global != nullptr ? global : find_own(name);
}

void* OpenBinary::find_own(const char* name) const {
  return handle_ != nullptr ? dlsym(handle_, name) : nullptr;
}

std::array<std::uintptr_t, DT_NUM> OpenBinary::dynamic_entries() const {
  std::array<std::uintptr_t, DT_NUM> entries = {};
  const auto dynamic = std::ranges::find(binary_.segments, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (dynamic == binary_.segments.end()) return entries;
  for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(binary_.base + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag < DT_NUM) entries.at(static_cast<std::size_t>(entry->d_tag)) = entry->d_un.d_val;
  }
  return entries;
}

void OpenBinary::replace_imports(bool (*wanted)(std::string_view),
                                 const std::function<void*(const char*, void*)>& replace) const {
  if (handle_ == nullptr) return;
  const std::array entries = dynamic_entries();
  // The loader adds the base to these addresses only where it can write to them.
  const auto address = [&](std::size_t tag) {
    return entries.at(tag) + (entries.at(tag) < binary_.base ? binary_.base : 0);
  };
  const auto* const symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  const auto* const names = reinterpret_cast<const char*>(address(DT_STRTAB));
  const auto is_inside = [extent = binary_.extent()](const void* code) {
    return extent.first <= address_of(code) && address_of(code) < extent.second;
  };
  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const std::span relocations(reinterpret_cast<const ElfW(Rela)*>(address(static_cast<std::size_t>(table))),
                                entries.at(static_cast<std::size_t>(size)) / sizeof(ElfW(Rela)));
    for (const auto& relocation : relocations) {
      if (!is_import(relocation) && !fills_variable(binary_, relocation)) continue;
      const char* const name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      if (!wanted(name)) continue;
      auto** const slot = reinterpret_cast<void**>(binary_.base + relocation.r_offset);
      // Until the first call, a lazily bound slot points into the binary itself.
      void* const bound = __atomic_load_n(slot, __ATOMIC_RELAXED);
      void* const function = is_inside(bound) ? find(name) : bound;
      if (function == nullptr || is_inside(function) || (!is_import(relocation) && bound != find(name)))
        continue;
      if (void* const replacement = replace(name, function)) store_import(binary_, slot, replacement);
    }
  }
}

void replace_stored_pointers(bool (*wanted)(std::string_view),
                             std::span<const std::pair<void*, void*>> replacements) {
  std::pair request(wanted, replacements);
  const auto visit = [](dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    const auto& [accepts, pairs] = *static_cast<decltype(request)*>(data);
    const std::string_view path = binary->dlpi_name;
    if (!accepts(path.substr(path.rfind('/') + 1))) return 0;
    const Segments segments(binary->dlpi_phdr, binary->dlpi_phnum);
    const std::uintptr_t sealed_end = sealed_part(binary->dlpi_addr, segments).second;
    for (const auto& segment : segments) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
      const std::uintptr_t begin = std::max(binary->dlpi_addr + segment.p_vaddr, sealed_end);
      const std::uintptr_t end = binary->dlpi_addr + segment.p_vaddr + segment.p_memsz;
      const std::uintptr_t middle = std::min(end, begin + mib);
      replace_between(begin, middle, pairs.data(), pairs.size());
      replace_between(std::max(middle, end - std::min(end, mib)), end, pairs.data(), pairs.size());
    }
    return 0;
  };
  dl_iterate_phdr(visit, &request);
}

// NOLINTEND(performance-no-int-to-ptr,*-pro-type-union-access)

}  // namespace twinmem::detail
