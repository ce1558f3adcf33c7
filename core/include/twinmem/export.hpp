#pragma once

#define TWINMEM_EXPORT [[gnu::visibility("default")]]
