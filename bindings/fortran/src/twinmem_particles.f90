!> Moves particles, or any entries of arrays, between ranks.
module twinmem_particles
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  implicit none
  private
  public :: twinmem_migration_create, twinmem_migration_set_boxes, twinmem_migration_prepare, twinmem_migration_move

  ! BEGIN GENERATED fortran_declarations migration
  !> Refers to a migration, which moves particles, or any entries of arrays, between ranks. Incoming entries take the
  !! slots of those that leave, in the same way for every field and on every run. One thread uses a migration at a time.
  type, bind(c), public :: twinmem_migration
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_migration_destroy, twinmem_migration_explain
  procedure(c_destructor), bind(c, name='twinmem_migration_destroy') :: c_migration_destroy
  procedure(c_result_call), bind(c, name='twinmem_migration_explain') :: c_migration_explain
  ! END GENERATED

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

  !> Creates a migration on the current device. The call is collective, and blocks.
  !! \param migration receives the new migration.
  !! \param comm is any communicator.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which an exchange stops waiting for a peer and fails. By default
  !!   there is no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if any rank has a bad argument.
  subroutine twinmem_migration_create(migration, comm, transport, timeout, stat, errmsg)
    type(twinmem_migration), intent(out) :: migration
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_create(migration%handle, comm, transport, timeout), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures migration

  !> Destroys a migration. It never waits for a peer.
  !! \param migration is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_migration_destroy(migration)
    type(twinmem_migration), intent(inout) :: migration
    call c_migration_destroy(migration%handle)
  end subroutine

  !> Says which transport carries device fields to each peer of a migration, and why. It does not block.
  !! \param migration is the migration.
  !! \param text receives a line for each peer.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_migration_explain(migration, text, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    c_result = c_null_ptr
    status = c_migration_explain(migration%handle, c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Sets the boxes of space that this rank owns, and shares them with the other ranks. The call is collective, and
  !! blocks.
  !! \param migration is the migration.
  !! \param space_lower,space_upper hold the bounds of the whole space on each of 1 to 3 axes, and must be the same on
  !!   every rank.
  !! \param lower,upper hold the bounds of this rank's boxes. A box includes its lower bounds. It includes an upper
  !!   bound only if that bound is on a wall.
  !! \param periodic says for each axis whether it wraps around. By default none does.
  !! \param drops_strays says whether a particle in no box is dropped. By default such a particle is an error.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if boxes overlap by more than rounding, or if the ranks'
  !!   spaces differ.
  subroutine twinmem_migration_set_boxes(migration, space_lower, space_upper, lower, upper, periodic, drops_strays, &
      stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(*), intent(in) :: space_lower(..), space_upper(..), lower(..), upper(..)
    type(*), intent(in), optional :: periodic(..), drops_strays(..)
    include 'stat.inc'
    call set_stat(c_set_boxes(migration%handle, space_lower, space_upper, lower, upper, periodic, drops_strays), stat, &
        errmsg)
  end subroutine

  !> Computes which entries leave and arrive, from their positions or from a destination rank for each. The call is
  !! collective, and blocks for earlier work on the stream and for the other ranks.
  !! \param migration is the migration.
  !! \param fields is either the positions or the ranks. Positions need twinmem_migration_set_boxes, and are reals in a
  !!   field for each axis, or in one field with components. The call wraps the positions in place on periodic axes.
  !!   Pass them to twinmem_migration_move like any other field. Ranks are one contiguous array of 4-byte integers, in
  !!   which -1 drops an entry.
  !! \param count is the number of entries on this rank.
  !! \param new_count receives the number of entries that this rank has after the move.
  !! \param stream is the stream on which your kernels write the fields. With no stream, the call waits for the device.
  !! \param stat,errmsg report a failure on every rank if any rank has a bad argument, or has a position in no box
  !!   without `drops_strays`.
  subroutine twinmem_migration_prepare(migration, fields, count, new_count, stream, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(twinmem_field), intent(in) :: fields(..)
    type(*), intent(in) :: count(..)
    type(c_ptr), intent(in), optional :: stream
    type(*) :: new_count(..)
    include 'stat.inc'
    integer(c_size_t) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_prepare(migration%handle, fields, count, stream_or_null(stream), c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), new_count, stat, errmsg)
  end subroutine

  !> Moves the entries of some fields in place, as the last twinmem_migration_prepare has planned. It may be called
  !! again for more fields. The call is collective, and blocks for the peers.
  !! \param migration is the migration.
  !! \param fields lists the fields, each with one dimension of entries and perhaps one of components. Each array must
  !!   have room for the larger of the old and the new count.
  !! \param stream is the stream that the packing and the unpacking run on. With no stream, the call waits for the
  !!   device, and is complete on return.
  !! \param stat,errmsg report a failure on every rank, with the arrays unchanged, if any rank has a bad field.
  subroutine twinmem_migration_move(migration, fields, stream, stat, errmsg)
    type(twinmem_migration), intent(in) :: migration
    type(twinmem_field), intent(in) :: fields(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_move(migration%handle, fields, stream_or_null(stream)), stat, errmsg)
  end subroutine

end module
