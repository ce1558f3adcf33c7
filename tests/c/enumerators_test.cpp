// Every enumerator of twinmem.h reaches the library with its own meaning, or comes back from it unchanged.
#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <twinmem/twinmem.h>
#include <twinmem/sim.hpp>
#include <twinmem/twinmem.hpp>

namespace twinmem {
namespace {

void* allocate_from_c(std::size_t bytes, twinmem_kind kind, twinmem_mirror mirror = TWINMEM_MIRROR_EAGER) {
  twinmem_alloc_options options = {};
  options.kind = kind;
  options.mirror = mirror;
  void* ptr = nullptr;
  EXPECT_EQ(twinmem_allocate(bytes, 1, &options, &ptr), TWINMEM_SUCCESS) << twinmem_error_message();
  return ptr;
}

bool is_current_in_c(const void* ptr, twinmem_side side) {
  int current = -1;
  EXPECT_EQ(twinmem_is_current(ptr, 8, side, &current), TWINMEM_SUCCESS);
  return current == 1;
}

TEST(CEnumerators, KindsAndMemoryTypes) {
  for (const auto& [kind, in_cpp, type] :
       {std::tuple(TWINMEM_KIND_DEFAULT, AllocKind::HostPinned, TWINMEM_MEMORY_PINNED),
        {TWINMEM_KIND_HOST_ALIGNED, AllocKind::HostAligned, TWINMEM_MEMORY_PAGEABLE},
        {TWINMEM_KIND_HOST_PINNED, AllocKind::HostPinned, TWINMEM_MEMORY_PINNED},
        {TWINMEM_KIND_DEVICE, AllocKind::Device, TWINMEM_MEMORY_DEVICE},
        {TWINMEM_KIND_UNIFIED, AllocKind::Unified, TWINMEM_MEMORY_UNIFIED},
        {TWINMEM_KIND_MAPPED, AllocKind::Mapped, TWINMEM_MEMORY_PINNED},
        {TWINMEM_KIND_HOST_ONLY, AllocKind::HostOnly, TWINMEM_MEMORY_PAGEABLE},
        {TWINMEM_KIND_SYSTEM, AllocKind::System, TWINMEM_MEMORY_PAGEABLE}}) {
    void* const ptr = allocate_from_c(8, kind);
    twinmem_block block = {};
    twinmem_memory_type found = TWINMEM_MEMORY_NULL;
    EXPECT_EQ(MemoryManager::instance().find(ptr)->kind, in_cpp);
    EXPECT_EQ(twinmem_find(ptr, &block), TWINMEM_SUCCESS);
    EXPECT_EQ(block.kind, kind == TWINMEM_KIND_DEFAULT ? TWINMEM_KIND_HOST_PINNED : kind);
    EXPECT_EQ(twinmem_classify(ptr, &found), TWINMEM_SUCCESS);
    EXPECT_EQ(found, type) << kind;
    twinmem_release(ptr, nullptr);
  }
  twinmem_memory_type found = TWINMEM_MEMORY_DEVICE;
  EXPECT_EQ(twinmem_classify(nullptr, &found), TWINMEM_SUCCESS);
  EXPECT_EQ(found, TWINMEM_MEMORY_NULL);
}

// The device has room for only one of the two blocks.
TEST(CEnumerators, Mirrors) {
  const std::size_t bytes = config().sim_capacity / 3 * 2;
  for (const twinmem_mirror mirror : {TWINMEM_MIRROR_EAGER, TWINMEM_MIRROR_LAZY, TWINMEM_MIRROR_EVICTABLE}) {
    void* const ptr = allocate_from_c(bytes, TWINMEM_KIND_HOST_ALIGNED, mirror);
    EXPECT_EQ(twinmem_device_ptr(ptr) != nullptr, mirror == TWINMEM_MIRROR_EAGER);
    EXPECT_EQ(twinmem_prefetch(ptr, 8, TWINMEM_DEVICE, nullptr), TWINMEM_SUCCESS);
    void* other = nullptr;
    EXPECT_EQ(twinmem_allocate(bytes, 1, nullptr, &other),
              mirror == TWINMEM_MIRROR_EVICTABLE ? TWINMEM_SUCCESS : TWINMEM_OUT_OF_MEMORY);
    twinmem_release(other, nullptr);
    twinmem_release(ptr, nullptr);
  }
}

TEST(CEnumerators, SidesAndAccesses) {
  for (const twinmem_access access : {TWINMEM_READ, TWINMEM_WRITE, TWINMEM_READ_WRITE}) {
    void* const ptr = allocate_from_c(8, TWINMEM_KIND_DEFAULT);
    EXPECT_EQ(twinmem_mark_modified(ptr, 8, TWINMEM_DEVICE), TWINMEM_SUCCESS);
    EXPECT_FALSE(is_current(static_cast<char*>(ptr), 8, Side::Host));
    const std::size_t before = MemoryManager::instance().stats().bytes_to_host;
    EXPECT_EQ(twinmem_on_host(ptr, 8, access), TWINMEM_SUCCESS);
    EXPECT_EQ(MemoryManager::instance().stats().bytes_to_host - before, access == TWINMEM_WRITE ? 0U : 8U);
    EXPECT_TRUE(is_current_in_c(ptr, TWINMEM_HOST));
    EXPECT_EQ(is_current_in_c(ptr, TWINMEM_DEVICE), access == TWINMEM_READ);
    twinmem_release(ptr, nullptr);
  }
}

TEST(CEnumerators, Advice) {
  void* const ptr = allocate_from_c(1U << 20U, TWINMEM_KIND_UNIFIED);
  for (const auto& [advice, in_cpp] : {std::pair(TWINMEM_PREFER_HOST, Advice::PreferHost),
                                       {TWINMEM_PREFER_DEVICE, Advice::PreferDevice},
                                       {TWINMEM_READ_MOSTLY, Advice::ReadMostly},
                                       {TWINMEM_ACCESSED_BY_HOST, Advice::AccessedByHost},
                                       {TWINMEM_ACCESSED_BY_DEVICE, Advice::AccessedByDevice}}) {
    EXPECT_EQ(twinmem_advise(ptr, 8, advice, nullptr), TWINMEM_SUCCESS);
    EXPECT_EQ(sim::advice_at(ptr), std::vector{in_cpp});
    EXPECT_EQ(twinmem_advise(ptr, 8, TWINMEM_ADVICE_NONE, nullptr), TWINMEM_SUCCESS);
    EXPECT_TRUE(sim::advice_at(ptr).empty());
  }
  twinmem_release(ptr, nullptr);
}

// This program links neither runtime, so the error names the one that was asked for.
TEST(CEnumerators, DirectivesAndStatuses) {
  const int unknown = 0;
  for (const auto& [directives, words] : {std::pair(TWINMEM_NO_DIRECTIVES, "needs OpenACC or OpenMP"),
                                          {TWINMEM_OPENACC, "no OpenACC runtime"},
                                          {TWINMEM_OPENMP, "no OpenMP runtime"}}) {
    EXPECT_EQ(twinmem_make_present(&unknown, directives), TWINMEM_ERROR);
    EXPECT_NE(std::string(twinmem_error_message()).find(words), std::string::npos) << twinmem_error_message();
  }
  EXPECT_EQ(twinmem_release(&unknown, nullptr), TWINMEM_INVALID_POINTER);
}

TEST(CEnumerators, Formats) {
  const char* text = nullptr;
  EXPECT_EQ(twinmem_report(TWINMEM_TABLE, &text), TWINMEM_SUCCESS);
  EXPECT_EQ(text, to_table(report()));
  EXPECT_EQ(twinmem_report(TWINMEM_JSON, &text), TWINMEM_SUCCESS);
  EXPECT_EQ(text, to_json(report()));
}

}  // namespace
}  // namespace twinmem
