/* Declares the part of exchanges_test.c that is about whole fields. */
#ifndef TWINMEM_TESTS_WHOLE_FIELDS_H
#define TWINMEM_TESTS_WHOLE_FIELDS_H

void whole_fields_match_an_undivided_array(void);

#endif
