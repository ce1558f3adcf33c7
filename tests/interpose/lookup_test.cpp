// Each way of finding a driver function gives twinmem's entry point for exactly the functions in its table.
#include <dlfcn.h>

#include "driver_program.hpp"

namespace twinmem::test {
namespace {

bool is_entry_point(const void* function) {
  Dl_info library = {};
  return dladdr(function, &library) != 0 && mentions(library.dli_fname, {"libtwinmem_interpose"});
}

void* looked_up(const std::string& name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_DEFAULT) {
  void* function = nullptr;
  get_proc_address()(name.c_str(), &function, version, flags, nullptr);
  return function;
}

TEST(DriverLookup, EachRowOfTheTableNamesOneFunctionOfTheDriver) {
  const std::vector<std::pair<std::string, int>> rows = {
      {"cuGetProcAddress", 11030},
      {"cuGetProcAddress_v2", 12000},
#define INTERCEPT(symbol, version, ...) {#symbol, version},
#include "cuda/calls.inc"
#undef INTERCEPT
  };
  for (const auto& [symbol, version] : rows) {
    void* const exported = dlsym(driver_library(), symbol.c_str());
    if (exported == nullptr && (on_double() || version >= 13000)) continue;
    const bool per_thread = symbol.ends_with("_ptds") || symbol.ends_with("_ptsz");
    EXPECT_EQ(is_entry_point(exported), !runs_without_twinmem()) << symbol;
    EXPECT_EQ(
        looked_up(symbol.substr(0, symbol.find('_')), version,
                  per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_DEFAULT),
        exported)
        << symbol;
  }
}

TEST(DriverLookup, OtherNamesAndVersionsPassThrough) {
  for (const void* const function : {looked_up("cuMemAlloc", on_double() ? 14000 : 2000),
                                     looked_up("cuInit", 2000), dlsym(driver_library(), "cuStreamCreate")}) {
    EXPECT_NE(function, nullptr);
    EXPECT_FALSE(is_entry_point(function));
  }
  EXPECT_EQ(looked_up("cuMemAlloc", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM),
            looked_up("cuMemAlloc", 3020));
  EXPECT_EQ(looked_up("cuNoSuchFunction", 12000), nullptr);
}

TEST(DriverLookup, DlsymRespectsItsHandleAndSetsDlerror) {
  dlerror();
  EXPECT_EQ(dlsym(dlopen("libm.so.6", RTLD_LAZY), "cuMemAlloc_v2"), nullptr);
  const char* const error = dlerror();
  EXPECT_TRUE(mentions(error != nullptr ? error : "", {"cuMemAlloc_v2"}));
  EXPECT_NE(dlsym(driver_library(), "cuMemAlloc_v2"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
}

}  // namespace
}  // namespace twinmem::test
