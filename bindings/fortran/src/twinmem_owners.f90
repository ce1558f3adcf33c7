!> Creates named pools, scopes and groups. To put an array in one, pass its handle to twinmem_allocate.
module twinmem_owners
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_pool_create, twinmem_pool_get_usage, twinmem_scope_create, twinmem_group_create
  public :: twinmem_group_move_to, twinmem_group_move_to_device, twinmem_group_advise

  ! BEGIN GENERATED fortran_declarations pool
  !> Refers to a named pool, which has its own memory and its own budget.
  type, bind(c), public :: twinmem_pool
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_pool_destroy, twinmem_pool_trim
  procedure(c_destructor), bind(c, name='twinmem_pool_destroy') :: c_pool_destroy
  procedure(c_handle_call), bind(c, name='twinmem_pool_trim') :: c_pool_trim
  ! END GENERATED

  ! BEGIN GENERATED fortran_declarations scope
  !> Refers to a scope, which owns the blocks of one solver or module. A scope is thread-safe.
  type, bind(c), public :: twinmem_scope
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_scope_destroy, twinmem_scope_size
  procedure(c_destructor), bind(c, name='twinmem_scope_destroy') :: c_scope_destroy
  procedure(c_result_call), bind(c, name='twinmem_scope_size') :: c_scope_size
  ! END GENERATED

  ! BEGIN GENERATED fortran_declarations group
  !> Refers to a group of small objects that share pages and move together. A group is thread-safe.
  type, bind(c), public :: twinmem_group
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_group_destroy, twinmem_group_clear, twinmem_group_pages
  procedure(c_destructor), bind(c, name='twinmem_group_destroy') :: c_group_destroy
  procedure(c_handle_call), bind(c, name='twinmem_group_clear') :: c_group_clear
  procedure(c_result_call), bind(c, name='twinmem_group_pages') :: c_group_pages
  ! END GENERATED

  !> Describes what a pool holds of one type of memory.
  type, bind(c), public :: twinmem_pool_usage
    integer(c_size_t) :: reserved_bytes  !< Counts the bytes that the pool has taken from the driver or the OS.
    integer(c_size_t) :: free_bytes  !< Counts the free bytes, some of which may be waiting for a stream.
    integer(c_size_t) :: largest_free_bytes  !< Holds the size of the largest free piece.
    integer(c_size_t) :: blocks  !< Counts the pieces that are in use or free.
    integer(c_size_t) :: free_blocks  !< Counts the pieces that are free.
  end type

  abstract interface
    integer(c_int) function c_move(group, to, stream) bind(c)
      import
      type(c_ptr), value :: group, stream
      integer(c_int), value :: to
    end function
  end interface
  procedure(c_move), bind(c, name='twinmem_group_move_to') :: c_group_move_to
  procedure(c_move), bind(c, name='twinmem_group_move_to_device') :: c_group_move_to_device

  ! Labels are type(*) here, because gfortran 12 crashes on an optional character argument of a bind(c) procedure.
  interface
    integer(c_int) function c_pool_create(pool, label, budget) bind(c, name='twinmem_fortran_create_pool')
      import
      type(c_ptr), intent(inout) :: pool
      type(*), intent(in), optional :: label(..)
      type(*), intent(in), optional :: budget(..)
    end function
    integer(c_int) function c_pool_get_usage(pool, type, usage) bind(c, name='twinmem_pool_get_usage')
      import
      type(c_ptr), value :: pool
      integer(c_int), value :: type
      type(twinmem_pool_usage), intent(out) :: usage
    end function
    integer(c_int) function c_scope_create(scope, label, reports_leftovers) bind(c, name='twinmem_fortran_create_scope')
      import
      type(c_ptr), intent(inout) :: scope
      type(*), intent(in), optional :: label(..)
      type(*), intent(in), optional :: reports_leftovers(..)
    end function
    integer(c_int) function c_group_create(group, kind, label, page_size, alignment, device, pool) &
        bind(c, name='twinmem_fortran_create_group')
      import
      type(c_ptr), intent(inout) :: group
      type(*), intent(in), optional :: label(..)
      type(*), intent(in), optional :: kind(..), page_size(..), alignment(..), device(..)
      type(twinmem_pool), intent(in), optional :: pool
    end function
    integer(c_int) function c_group_advise(group, advice, device) bind(c, name='twinmem_fortran_advise_group')
      import
      type(c_ptr), value :: group
      integer(c_int), value :: advice
      type(*), intent(in), optional :: device(..)
    end function
  end interface

contains

  !> Creates a named pool, which reserves no memory yet. The call does not block.
  !! \param pool receives the new pool.
  !! \param label names the pool in errors and in the report.
  !! \param budget is the limit in bytes for each type of memory on each device, and by default none. The process's
  !!   budgets apply as well.
  !! \param stat,errmsg report TWINMEM_ERROR if twinmem cannot start.
  subroutine twinmem_pool_create(pool, label, budget, stat, errmsg)
    type(twinmem_pool), intent(out) :: pool
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: budget(..)
    include 'stat.inc'
    call set_stat(c_pool_create(pool%handle, label, budget), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures pool

  !> Destroys a pool, and frees its memory, which may block for the last uses of its released blocks. Blocks that are
  !! still live get a warning, and stay usable.
  !! \param pool is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_pool_destroy(pool)
    type(twinmem_pool), intent(inout) :: pool
    call c_pool_destroy(pool%handle)
  end subroutine

  !> Frees a pool's unused memory. It blocks for the last uses of the pool's released blocks.
  !! \param pool is the pool.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null or the device has failed.
  subroutine twinmem_pool_trim(pool, stat, errmsg)
    type(twinmem_pool), intent(in) :: pool
    include 'stat.inc'
    call set_stat(c_pool_trim(pool%handle), stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Measures what a pool holds of one type of memory, over all devices. It does not block.
  !! \param pool is the pool.
  !! \param type is the type of memory. On `cpu`, all memory is TWINMEM_MEMORY_PAGEABLE.
  !! \param usage receives the figures.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null or the type is unknown.
  subroutine twinmem_pool_get_usage(pool, type, usage, stat, errmsg)
    type(twinmem_pool), intent(in) :: pool
    type(*), intent(in) :: type(..)
    type(twinmem_pool_usage), intent(out) :: usage
    include 'stat.inc'
    call set_stat(c_pool_get_usage(pool%handle, to_c_int(type), usage), stat, errmsg)
  end subroutine

  !> Creates a scope that owns no blocks yet. The call does not block.
  !! \param scope receives the new scope.
  !! \param label names the scope, and those of its blocks that have no label.
  !! \param reports_leftovers says what destroying the scope does with the blocks that it still owns. If true, a warning
  !!   names them and they stay live. By default they are released.
  !! \param stat,errmsg report TWINMEM_OUT_OF_MEMORY if there is no room for the scope.
  subroutine twinmem_scope_create(scope, label, reports_leftovers, stat, errmsg)
    type(twinmem_scope), intent(out) :: scope
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: reports_leftovers(..)
    include 'stat.inc'
    call set_stat(c_scope_create(scope%handle, label, reports_leftovers), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures scope

  !> Destroys a scope. It releases the blocks that the scope still owns, or warns of them if the scope was created with
  !! `reports_leftovers`. It does not wait for their last uses.
  !! \param scope is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_scope_destroy(scope)
    type(twinmem_scope), intent(inout) :: scope
    call c_scope_destroy(scope%handle)
  end subroutine

  !> Counts the blocks that a scope owns. It does not block.
  !! \param scope is the scope.
  !! \param blocks receives the number of blocks.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_scope_size(scope, blocks, stat, errmsg)
    type(twinmem_scope), intent(in) :: scope
    type(*) :: blocks(..)
    include 'stat.inc'
    integer(c_size_t) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_scope_size(scope%handle, c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), blocks, stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Creates a group that has no objects yet. The call does not block.
  !! \param group receives the new group.
  !! \param kind is one of the constants such as TWINMEM_KIND_DEVICE. The default is the setting TWINMEM_KIND.
  !! \param label names the group in errors and in the report.
  !! \param page_size is a power of two in bytes, up to 1 GiB, and by default 64 KiB.
  !! \param alignment is the least alignment of every object, which is at most the page size.
  !! \param device is the device's number, and by default the current device.
  !! \param pool is the pool that the memory comes from, and by default the shared pools.
  !! \param stat,errmsg report TWINMEM_ERROR for a bad page size or alignment.
  subroutine twinmem_group_create(group, kind, label, page_size, alignment, device, pool, stat, errmsg)
    type(twinmem_group), intent(out) :: group
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: kind(..), page_size(..), alignment(..), device(..)
    type(twinmem_pool), intent(in), optional :: pool
    include 'stat.inc'
    call set_stat(c_group_create(group%handle, kind, label, page_size, alignment, device, pool), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures group

  !> Destroys a group, and releases all its objects. It does not wait for their last uses.
  !! \param group is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_group_destroy(group)
    type(twinmem_group), intent(inout) :: group
    call c_group_destroy(group%handle)
  end subroutine

  !> Releases every object of a group. It does not wait for their last uses.
  !! \param group is the group.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_group_clear(group, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    include 'stat.inc'
    call set_stat(c_group_clear(group%handle), stat, errmsg)
  end subroutine

  !> Counts the pages that a group has in use. It does not block.
  !! \param group is the group.
  !! \param pages receives the number of pages.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_group_pages(group, pages, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*) :: pages(..)
    include 'stat.inc'
    integer(c_size_t) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_group_pages(group%handle, c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), pages, stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Copies all the pages that a group has in use to one side. Do not touch any of its objects until the copy has
  !! finished. With a stream, the call does not block unless the host memory is pageable.
  !! \param group is the group.
  !! \param side is the side to copy to.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null or the side is unknown.
  subroutine twinmem_group_move_to(group, side, stream, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: side(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_group_move_to(group%handle, to_c_int(side), stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Moves all the pages that a group has in use to a given device. With a stream, the call does not block unless the
  !! host memory is pageable.
  !! \param group is the group.
  !! \param device is the device's number. Only a unified, system or mapped group can move to another device than its
  !!   own.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_ERROR if there is no such device, or if the group cannot move there.
  subroutine twinmem_group_move_to_device(group, device, stream, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: device(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_group_move_to_device(group%handle, to_c_int(device), stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Gives a hint for all present and future pages of a unified or system group. Groups of other kinds ignore it. The
  !! call does not block.
  !! \param group is the group.
  !! \param advice is one of the constants such as TWINMEM_READ_MOSTLY.
  !! \param device is the number of the device that the hint is about, and by default the group's device.
  !! \param stat,errmsg report TWINMEM_ERROR if the advice or the device is unknown.
  subroutine twinmem_group_advise(group, advice, device, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: advice(..)
    type(*), intent(in), optional :: device(..)
    include 'stat.inc'
    call set_stat(c_group_advise(group%handle, to_c_int(advice), device), stat, errmsg)
  end subroutine

end module
