!> Migration. A field has one dimension of entries, and may have one more of components.
module twinmem_particles
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  implicit none
  private
  public :: twinmem_migration_create, twinmem_migration_destroy, twinmem_migration_explain
  public :: twinmem_migration_set_boxes, twinmem_migration_prepare, twinmem_migration_move

  !> As ::twinmem_migration in C.
  type, bind(c), public :: twinmem_migration
    type(c_ptr), private :: handle = c_null_ptr
  end type

  procedure(c_destructor), bind(c, name='twinmem_migration_destroy') :: c_migration_destroy
  procedure(c_result_call), bind(c, name='twinmem_migration_explain') :: c_migration_explain

  interface
    integer(c_int) function c_create(migration, comm, transport, timeout) &
        bind(c, name='twinmem_fortran_create_migration')
      import
      type(c_ptr), intent(inout) :: migration
      type(*), intent(in) :: comm(..)
      type(*), intent(in), optional :: transport(..), timeout(..)
    end function
    integer(c_int) function c_set_boxes(migration, space_lower, space_upper, lower, upper, periodic, &
        drops_strays) bind(c, name='twinmem_fortran_set_boxes')
      import
      type(c_ptr), value :: migration
      type(*), intent(in) :: space_lower(..), space_upper(..), lower(..), upper(..)
      type(*), intent(in), optional :: periodic(..), drops_strays(..)
    end function
    integer(c_int) function c_prepare(migration, fields, count, stream, new_count) &
        bind(c, name='twinmem_fortran_prepare')
      import
      type(c_ptr), value :: migration, stream
      type(*), intent(in) :: fields(..), count(..)
      integer(c_size_t), intent(inout) :: new_count
    end function
    integer(c_int) function c_move(migration, fields, stream) bind(c, name='twinmem_fortran_move')
      import
      type(c_ptr), value :: migration, stream
      type(*), intent(in) :: fields(..)
    end function
  end interface

contains

  !> As ::twinmem_migration_create in C.
  subroutine twinmem_migration_create(migration, comm, transport, timeout, stat, errmsg)
    type(twinmem_migration), intent(out) :: migration
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call finish(c_create(migration%handle, comm, transport, timeout), stat, errmsg)
  end subroutine

  !> As ::twinmem_migration_destroy in C.
  subroutine twinmem_migration_destroy(migration)
    type(twinmem_migration), intent(inout) :: migration
    call c_migration_destroy(migration%handle)
  end subroutine

  !> As ::twinmem_migration_explain in C.
  subroutine twinmem_migration_explain(migration, text, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: answer
    integer(c_int) :: status
    status = c_migration_explain(migration%handle, answer)
    call finish_text(status, answer, text, stat, errmsg)
  end subroutine

  !> As ::twinmem_migration_set_boxes in C. The space has a bound for each axis; lower(axes, boxes) and upper are this
  !! rank's boxes.
  subroutine twinmem_migration_set_boxes(migration, space_lower, space_upper, lower, upper, periodic, drops_strays, &
      stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(*), intent(in) :: space_lower(..), space_upper(..), lower(..), upper(..)
    type(*), intent(in), optional :: periodic(..), drops_strays(..)
    include 'stat.inc'
    call finish(c_set_boxes(migration%handle, space_lower, space_upper, lower, upper, periodic, drops_strays), stat, &
        errmsg)
  end subroutine

  !> As ::twinmem_migration_prepare in C. The fields are positions, or one contiguous array of ranks as integers of 4
  !! bytes.
  subroutine twinmem_migration_prepare(migration, fields, count, new_count, stream, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(twinmem_field), intent(in) :: fields(..)
    type(*), intent(in) :: count(..)
    type(c_ptr), intent(in), optional :: stream
    type(*) :: new_count(..)
    include 'stat.inc'
    integer(c_size_t) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_prepare(migration%handle, fields, count, or_no_stream(stream), answer)
    call finish_with(status, int(answer, c_int64_t), new_count, stat, errmsg)
  end subroutine

  !> As ::twinmem_migration_move in C.
  subroutine twinmem_migration_move(migration, fields, stream, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(twinmem_field), intent(in) :: fields(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_move(migration%handle, fields, or_no_stream(stream)), stat, errmsg)
  end subroutine

end module
