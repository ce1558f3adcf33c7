/* Assertions for the C tests. */
#ifndef TWINMEM_TESTS_CHECKS_H
#define TWINMEM_TESTS_CHECKS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <twinmem/twinmem.h>

static inline void expect_at(int holds, const char* what, int line) {
  if (holds) return;
  (void)fprintf(stderr, "line %d: %s; the last message was: %s\n", line, what, twinmem_error_message());
  _Exit(1);
}

static inline int is_refusal(twinmem_status status, const char* words) {
  return status != TWINMEM_SUCCESS && strstr(twinmem_error_message(), words) != NULL;
}

#define EXPECT(condition) expect_at(condition, #condition, __LINE__)
#define OK(call) expect_at((call) == TWINMEM_SUCCESS, #call, __LINE__)
#define REFUSED(call, words) expect_at(is_refusal(call, words), #call, __LINE__)

#endif
