!> Named pools, scopes and groups. Arrays come from them through options of twinmem_allocate.
module twinmem_owners
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_pool_create, twinmem_pool_destroy, twinmem_pool_trim, twinmem_pool_get_usage
  public :: twinmem_scope_create, twinmem_scope_destroy, twinmem_scope_size, twinmem_group_create
  public :: twinmem_group_destroy, twinmem_group_clear, twinmem_group_move_to, twinmem_group_move_to_device
  public :: twinmem_group_advise, twinmem_group_pages

  !> As ::twinmem_pool in C.
  type, bind(c), public :: twinmem_pool
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> As ::twinmem_scope in C.
  type, bind(c), public :: twinmem_scope
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> As ::twinmem_group in C.
  type, bind(c), public :: twinmem_group
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> As ::twinmem_pool_usage in C.
  type, bind(c), public :: twinmem_pool_usage
    integer(c_size_t) :: reserved_bytes, free_bytes, largest_free_bytes, blocks, free_blocks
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
  procedure(c_destructor), bind(c, name='twinmem_pool_destroy') :: c_pool_destroy
  procedure(c_destructor), bind(c, name='twinmem_scope_destroy') :: c_scope_destroy
  procedure(c_destructor), bind(c, name='twinmem_group_destroy') :: c_group_destroy
  procedure(c_handle_call), bind(c, name='twinmem_pool_trim') :: c_pool_trim
  procedure(c_handle_call), bind(c, name='twinmem_group_clear') :: c_group_clear
  procedure(c_result_call), bind(c, name='twinmem_scope_size') :: c_scope_size
  procedure(c_result_call), bind(c, name='twinmem_group_pages') :: c_group_pages

  interface  ! a label has no type here, since gfortran 12 crashes on optional text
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

  !> As ::twinmem_pool_create in C.
  subroutine twinmem_pool_create(pool, label, budget, stat, errmsg)
    type(twinmem_pool), intent(out) :: pool
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: budget(..)
    include 'stat.inc'
    call finish(c_pool_create(pool%handle, label, budget), stat, errmsg)
  end subroutine

  !> As ::twinmem_pool_destroy in C.
  subroutine twinmem_pool_destroy(pool)
    type(twinmem_pool), intent(inout) :: pool
    call c_pool_destroy(pool%handle)
  end subroutine

  !> As ::twinmem_pool_trim in C.
  subroutine twinmem_pool_trim(pool, stat, errmsg)
    type(twinmem_pool), intent(in) :: pool
    include 'stat.inc'
    call finish(c_pool_trim(pool%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_pool_get_usage in C.
  subroutine twinmem_pool_get_usage(pool, type, usage, stat, errmsg)
    type(twinmem_pool), intent(in) :: pool
    type(*), intent(in) :: type(..)
    type(twinmem_pool_usage), intent(out) :: usage
    include 'stat.inc'
    call finish(c_pool_get_usage(pool%handle, int_of(type), usage), stat, errmsg)
  end subroutine

  !> As ::twinmem_scope_create in C.
  subroutine twinmem_scope_create(scope, label, reports_leftovers, stat, errmsg)
    type(twinmem_scope), intent(out) :: scope
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: reports_leftovers(..)
    include 'stat.inc'
    call finish(c_scope_create(scope%handle, label, reports_leftovers), stat, errmsg)
  end subroutine

  !> As ::twinmem_scope_destroy in C.
  subroutine twinmem_scope_destroy(scope)
    type(twinmem_scope), intent(inout) :: scope
    call c_scope_destroy(scope%handle)
  end subroutine

  !> As ::twinmem_scope_size in C.
  subroutine twinmem_scope_size(scope, blocks, stat, errmsg)
    type(twinmem_scope), intent(in) :: scope
    type(*) :: blocks(..)
    include 'stat.inc'
    integer(c_size_t) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_scope_size(scope%handle, answer)
    call finish_with(status, int(answer, c_int64_t), blocks, stat, errmsg)
  end subroutine

  !> As ::twinmem_group_create in C.
  subroutine twinmem_group_create(group, kind, label, page_size, alignment, device, pool, stat, errmsg)
    type(twinmem_group), intent(out) :: group
    character(*), intent(in), optional :: label
    type(*), intent(in), optional :: kind(..), page_size(..), alignment(..), device(..)
    type(twinmem_pool), intent(in), optional :: pool
    include 'stat.inc'
    call finish(c_group_create(group%handle, kind, label, page_size, alignment, device, pool), stat, errmsg)
  end subroutine

  !> As ::twinmem_group_destroy in C.
  subroutine twinmem_group_destroy(group)
    type(twinmem_group), intent(inout) :: group
    call c_group_destroy(group%handle)
  end subroutine

  !> As ::twinmem_group_clear in C.
  subroutine twinmem_group_clear(group, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    include 'stat.inc'
    call finish(c_group_clear(group%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_group_move_to in C.
  subroutine twinmem_group_move_to(group, side, stream, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: side(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_group_move_to(group%handle, int_of(side), or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_group_move_to_device in C.
  subroutine twinmem_group_move_to_device(group, device, stream, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: device(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_group_move_to_device(group%handle, int_of(device), or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_group_advise in C.
  subroutine twinmem_group_advise(group, advice, device, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*), intent(in) :: advice(..)
    type(*), intent(in), optional :: device(..)
    include 'stat.inc'
    call finish(c_group_advise(group%handle, int_of(advice), device), stat, errmsg)
  end subroutine

  !> As ::twinmem_group_pages in C.
  subroutine twinmem_group_pages(group, pages, stat, errmsg)
    type(twinmem_group), intent(in) :: group
    type(*) :: pages(..)
    include 'stat.inc'
    integer(c_size_t) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_group_pages(group%handle, answer)
    call finish_with(status, int(answer, c_int64_t), pages, stat, errmsg)
  end subroutine

end module
