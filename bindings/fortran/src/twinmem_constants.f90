!> Defines the named constants, which have the same values as the enumerators of C.
module twinmem_constants
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

  ! BEGIN GENERATED fortran_constants core

  !> \name twinmem_status
  !! Says whether a call has succeeded, or why it has failed.
  !! @{

  !> The call has succeeded.
  integer(c_int), parameter :: TWINMEM_SUCCESS = 0
  !> The call has failed for a reason that has no status of its own.
  integer(c_int), parameter :: TWINMEM_ERROR = 1
  !> An address is unknown, or a range overlaps or overruns a block.
  integer(c_int), parameter :: TWINMEM_INVALID_POINTER = 2
  !> Memory or a budget has run out, or a size has overflowed.
  integer(c_int), parameter :: TWINMEM_OUT_OF_MEMORY = 3
  !> @}

  !> \name twinmem_kind
  !! Says what memory a block has on each side.
  !! @{

  !> Uses the setting TWINMEM_KIND, which by default is pinned memory.
  integer(c_int), parameter :: TWINMEM_KIND_DEFAULT = 0
  !> Uses pageable host memory, with a mirror on the device.
  integer(c_int), parameter :: TWINMEM_KIND_HOST_ALIGNED = 1
  !> Uses pinned host memory, with a mirror on the device.
  integer(c_int), parameter :: TWINMEM_KIND_HOST_PINNED = 2
  !> Uses device memory only, so allocation gives a device address.
  integer(c_int), parameter :: TWINMEM_KIND_DEVICE = 3
  !> Uses managed memory, whose pages migrate under one address.
  integer(c_int), parameter :: TWINMEM_KIND_UNIFIED = 4
  !> Uses pinned host memory that kernels access in place.
  integer(c_int), parameter :: TWINMEM_KIND_MAPPED = 5
  !> Uses pageable host memory, with no mirror.
  integer(c_int), parameter :: TWINMEM_KIND_HOST_ONLY = 6
  !> Uses plain host memory that a coherent device accesses in place.
  integer(c_int), parameter :: TWINMEM_KIND_SYSTEM = 7
  !> @}

  !> \name twinmem_mirror
  !! Says when a block that has a mirror holds device memory.
  !! @{

  !> Holds device memory from allocation to release.
  integer(c_int), parameter :: TWINMEM_MIRROR_EAGER = 0
  !> Holds device memory from the first use on the device.
  integer(c_int), parameter :: TWINMEM_MIRROR_LAZY = 1
  !> Holds device memory while in use, and until the room is needed.
  integer(c_int), parameter :: TWINMEM_MIRROR_EVICTABLE = 2
  !> @}

  !> \name twinmem_side
  !! Names one of a block's two copies.
  !! @{

  !> Selects the copy in host memory.
  integer(c_int), parameter :: TWINMEM_HOST = 0
  !> Selects the copy in device memory.
  integer(c_int), parameter :: TWINMEM_DEVICE = 1
  !> @}

  !> \name twinmem_access
  !! Says what a tracked access is about to do.
  !! @{

  !> Only reads the range, so the other side stays current.
  integer(c_int), parameter :: TWINMEM_READ = 0
  !> Overwrites the whole range, so the old contents are not copied.
  integer(c_int), parameter :: TWINMEM_WRITE = 1
  !> Reads and writes the range.
  integer(c_int), parameter :: TWINMEM_READ_WRITE = 2
  !> @}

  !> \name twinmem_memory_type
  !! Says what an address points into.
  !! @{

  !> The address is null.
  integer(c_int), parameter :: TWINMEM_MEMORY_NULL = 0
  !> The address is in ordinary host memory.
  integer(c_int), parameter :: TWINMEM_MEMORY_PAGEABLE = 1
  !> The address is in page-locked host memory.
  integer(c_int), parameter :: TWINMEM_MEMORY_PINNED = 2
  !> The address is in a device's memory.
  integer(c_int), parameter :: TWINMEM_MEMORY_DEVICE = 3
  !> The address is in managed memory.
  integer(c_int), parameter :: TWINMEM_MEMORY_UNIFIED = 4
  !> @}

  !> \name twinmem_advice
  !! Gives a hint for managed memory. A preferred location replaces the previous one, and the other hints add up.
  !! @{

  !> Clears all advice.
  integer(c_int), parameter :: TWINMEM_ADVICE_NONE = 0
  !> Makes the host the pages' preferred location.
  integer(c_int), parameter :: TWINMEM_PREFER_HOST = 1
  !> Makes the device the pages' preferred location.
  integer(c_int), parameter :: TWINMEM_PREFER_DEVICE = 2
  !> Gives a copy of a page to each processor that reads it.
  integer(c_int), parameter :: TWINMEM_READ_MOSTLY = 3
  !> Keeps the pages mapped on the host, wherever they are.
  integer(c_int), parameter :: TWINMEM_ACCESSED_BY_HOST = 4
  !> Keeps the pages mapped on the device, wherever they are.
  integer(c_int), parameter :: TWINMEM_ACCESSED_BY_DEVICE = 5
  !> @}

  !> \name twinmem_directives
  !! Names the runtime whose `present` and `map` clauses are to find a block's mirror.
  !! @{

  !> Maps the block in no runtime.
  integer(c_int), parameter :: TWINMEM_NO_DIRECTIVES = 0
  !> Maps the block in the program's OpenACC runtime.
  integer(c_int), parameter :: TWINMEM_OPENACC = 1
  !> Maps the block in the program's OpenMP offload runtime.
  integer(c_int), parameter :: TWINMEM_OPENMP = 2
  !> @}

  !> \name twinmem_format
  !! Selects the format of a report.
  !! @{

  !> Formats the report as tables, for people.
  integer(c_int), parameter :: TWINMEM_TABLE = 0
  !> Formats the report as JSON, whose keys later releases keep.
  integer(c_int), parameter :: TWINMEM_JSON = 1
  !> @}

  ! END GENERATED

  ! BEGIN GENERATED fortran_constants mpi

  !> \name twinmem_centring
  !! Says where in a cell a field's values sit. Along a staggered axis, a field has one more value than there are cells,
  !! and the value on a boundary belongs to the ranks on both sides.
  !! @{

  !> The values are at cell centres.
  integer(c_int), parameter :: TWINMEM_CELL = 0
  !> The values are staggered along x.
  integer(c_int), parameter :: TWINMEM_FACE_X = 1
  !> The values are staggered along y.
  integer(c_int), parameter :: TWINMEM_FACE_Y = 2
  !> The values are staggered along x and y.
  integer(c_int), parameter :: TWINMEM_EDGE_Z = 3
  !> The values are staggered along z.
  integer(c_int), parameter :: TWINMEM_FACE_Z = 4
  !> The values are staggered along x and z.
  integer(c_int), parameter :: TWINMEM_EDGE_Y = 5
  !> The values are staggered along y and z.
  integer(c_int), parameter :: TWINMEM_EDGE_X = 6
  !> The values are staggered along every axis.
  integer(c_int), parameter :: TWINMEM_VERTEX = 7
  !> @}

  !> \name twinmem_component_axis
  !! Says where a field's components are in memory.
  !! @{

  !> Components are the fastest axis, as in an array of structures.
  integer(c_int), parameter :: TWINMEM_COMPONENTS_FIRST = 0
  !> Components are the slowest axis, as in a structure of arrays.
  integer(c_int), parameter :: TWINMEM_COMPONENTS_LAST = 1
  !> @}

  !> \name twinmem_boundary_rule
  !! Says what a forward exchange writes into the ghosts beyond a wall.
  !! @{

  !> Leaves the ghosts unchanged.
  integer(c_int), parameter :: TWINMEM_KEEP = 0
  !> Fills each ghost with the value that it reflects across the wall.
  integer(c_int), parameter :: TWINMEM_EVEN = 1
  !> Fills each ghost with twice the boundary's value, minus the reflected value.
  integer(c_int), parameter :: TWINMEM_ODD = 2
  !> Fills each ghost with the last value inside the wall.
  integer(c_int), parameter :: TWINMEM_NEAREST = 3
  !> Fills each ghost with the boundary's value.
  integer(c_int), parameter :: TWINMEM_CONSTANT = 4
  !> @}

  !> \name twinmem_operation
  !! Says what an exchange does. Each reduction needs numbers of 32 or 64 bits, and gives every owner of a value the
  !! same bits. Complex numbers have no minimum or maximum.
  !! @{

  !> Copies owned values into their ghosts.
  integer(c_int), parameter :: TWINMEM_FORWARD = 0
  !> Adds ghosts into their owners, and leaves the ghosts unchanged.
  integer(c_int), parameter :: TWINMEM_REVERSE_SUM = 1
  !> Gives each owner the minimum of itself and its ghosts.
  integer(c_int), parameter :: TWINMEM_REVERSE_MIN = 2
  !> Gives each owner the maximum of itself and its ghosts.
  integer(c_int), parameter :: TWINMEM_REVERSE_MAX = 3
  !> Gives every rank that shares a mesh's node the sum over those ranks.
  integer(c_int), parameter :: TWINMEM_SHARED_SUM = 4
  !> @}

  !> \name twinmem_reduce
  !! Says how an allreduce combines the ranks' values, or a reduction those of a whole field.
  !! @{

  !> Adds the values. Integer sums wrap around in an allreduce.
  integer(c_int), parameter :: TWINMEM_SUM = 0
  !> Takes the least value, or NaN if any value is NaN.
  integer(c_int), parameter :: TWINMEM_MIN = 1
  !> Takes the greatest value, or NaN if any value is NaN.
  integer(c_int), parameter :: TWINMEM_MAX = 2
  !> Adds the products of two fields. An allreduce refuses this.
  integer(c_int), parameter :: TWINMEM_DOT = 3
  !> @}

  !> \name twinmem_transport
  !! Says how device data travels between ranks.
  !! @{

  !> Uses the setting TWINMEM_TRANSPORT, which by default is automatic.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_DEFAULT = 0
  !> Uses the fastest transport that works for each peer.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_AUTO = 1
  !> Sends pinned buffers through MPI, even from a rank to itself.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_STAGED = 2
  !> Sends device buffers through a GPU-aware MPI.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_DIRECT = 3
  !> Uses CUDA IPC between the ranks of a node.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_IPC = 4
  !> Uses NCCL, which needs a GPU for each rank.
  integer(c_int), parameter :: TWINMEM_TRANSPORT_NCCL = 5
  !> @}

  ! END GENERATED

  !> Is passed in place of a side, and selects the array's own address, on the host or the device. Pass only a variable
  !! or a section, because twinmem cannot tell if the compiler has passed a temporary copy.
  integer(c_int), parameter :: TWINMEM_IN_PLACE = TWINMEM_DEVICE + 1

end module
