#pragma once

#define TWINMEM_EXPORT __attribute__((visibility("default")))
