#ifndef TWINMEM_VERSION_H
#define TWINMEM_VERSION_H

/** The release that these headers belong to.
 * @{ */
#define TWINMEM_VERSION_MAJOR 2
#define TWINMEM_VERSION_MINOR 0
#define TWINMEM_VERSION_PATCH 0
/** @} */

#endif
