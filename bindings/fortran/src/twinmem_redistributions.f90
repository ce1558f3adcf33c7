!> Copies fields between two decompositions of one domain. Cells count from 1.
module twinmem_redistributions
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  use twinmem_halos, only: twinmem_bound
  implicit none
  private
  public :: twinmem_redistribution_create, twinmem_redistribution_copy, twinmem_redistribution_bind

  ! BEGIN GENERATED fortran_declarations redistribution
  !> Refers to a redistribution, which copies cells from one set of patches to another, as in a transpose, a gather, a
  !! scatter or a restart. It uses the device that was current when it was created. One thread uses a redistribution at
  !! a time.
  type, bind(c), public :: twinmem_redistribution
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_redistribution_destroy, twinmem_redistribution_explain
  procedure(c_destructor), bind(c, name='twinmem_redistribution_destroy') :: c_redistribution_destroy
  procedure(c_result_call), bind(c, name='twinmem_redistribution_explain') :: c_redistribution_explain
  ! END GENERATED

  interface
    integer(c_int) function c_create_redistribution(redistribution, comm, cells, from_lower, from_upper, to_lower, &
        to_upper, from_ghost, to_ghost, periodic, transport, timeout) &
        bind(c, name='twinmem_fortran_create_redistribution')
      import
      type(c_ptr), intent(inout) :: redistribution
      type(*), intent(in) :: comm(..), cells(..), from_lower(..), from_upper(..), to_lower(..), to_upper(..)
      type(*), intent(in), optional :: from_ghost(..), to_ghost(..), periodic(..), transport(..), timeout(..)
    end function
    integer(c_int) function c_redistribute(redistribution, from, to, stream, bound) &
        bind(c, name='twinmem_fortran_redistribute')
      import
      type(c_ptr), value :: redistribution, stream
      type(*), intent(in) :: from(..), to(..)
      type(twinmem_bound), intent(inout), optional :: bound
    end function
  end interface

contains

  !> Plans copies from one set of patches to another. The call is collective, and blocks.
  !! \param redistribution receives the new redistribution.
  !! \param comm is any communicator.
  !! \param cells counts the cells of the whole domain, on each of 1 to 3 axes.
  !! \param from_lower,from_upper hold the first and the last cell of each of this rank's source patches, counted from
  !!   1. For one patch, the shape may be (axes). A rank may have no patches. Source patches must not overlap.
  !! \param to_lower,to_upper hold the target patches in the same way. Target patches may overlap.
  !! \param from_ghost,to_ghost count the ghost layers that each source and each target array has, for each axis. By
  !!   default there are none.
  !! \param periodic says for each axis whether a patch may reach across its ends. By default none may.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which a copy stops waiting for a peer and fails. By default there is
  !!   no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if source patches overlap, if a patch leaves the domain along
  !!   an axis that is not periodic, or if the ranks' domains differ.
  subroutine twinmem_redistribution_create(redistribution, comm, cells, from_lower, from_upper, to_lower, to_upper, &
      from_ghost, to_ghost, periodic, transport, timeout, stat, errmsg)
    type(twinmem_redistribution), intent(out) :: redistribution
    type(*), intent(in) :: comm(..), cells(..), from_lower(..), from_upper(..), to_lower(..), to_upper(..)
    type(*), intent(in), optional :: from_ghost(..), to_ghost(..), periodic(..), transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_create_redistribution(redistribution%handle, comm, cells, from_lower, from_upper, to_lower, &
        to_upper, from_ghost, to_ghost, periodic, transport, timeout), stat, errmsg)
  end subroutine

  !> Copies some fields from their source patches to their target patches. A target cell that no source covers is left
  !! alone, and ghosts are neither read nor written. The call is collective, and blocks for the other ranks.
  !! \param redistribution is the redistribution.
  !! \param from is one field or a list of fields, which are only read, in the same order on every rank. With several
  !!   source patches, `from(patch, field)` has a column for each field. On a rank with no patches, only the number of
  !!   fields matters, so you may pass uninitialised fields.
  !! \param to holds the target of each field in the same way. A target needs the type, the components and the centring
  !!   of its source, and must not overlap a source or another target in memory.
  !! \param stream is the stream whose earlier work the copy waits for. The targets, including those in host memory, are
  !!   complete once the work that the call queues has finished. With no stream, they are complete on return.
  !! \param stat,errmsg report a failure on every rank, with the arrays unchanged, if any rank has a bad field or if the
  !!   ranks' arguments do not match.
  subroutine twinmem_redistribution_copy(redistribution, from, to, stream, stat, errmsg)
    type(twinmem_redistribution), intent(in) :: redistribution
    type(twinmem_field), intent(in) :: from(..), to(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_redistribute(redistribution%handle, from, to, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Sets up a copy of fields at fixed addresses, as a bound exchange. Each round then only puts work on a stream. Only
  !! twinmem_bound_start reads the sources. If you call twinmem_bound_finish on a second stream, the first stream may
  !! therefore change the sources while the targets are still being written. The call is collective, and blocks.
  !! \param redistribution is the redistribution, which must outlive the bound exchange's last round.
  !! \param from is one field or a list of fields, which are only read, in the same order on every rank. With several
  !!   source patches, `from(patch, field)` has a column for each field. On a rank with no patches, only the number of
  !!   fields matters, so you may pass uninitialised fields.
  !! \param to holds the target of each field in the same way. A target needs the type, the components and the centring
  !!   of its source, and must not overlap a source or another target in memory.
  !! \param bound receives the bound exchange.
  !! \param stat,errmsg report a failure on every rank if any rank has a bad field or if the ranks' arguments do not
  !!   match.
  subroutine twinmem_redistribution_bind(redistribution, from, to, bound, stat, errmsg)
    type(twinmem_redistribution), intent(in) :: redistribution
    type(twinmem_field), intent(in) :: from(..), to(..)
    type(twinmem_bound), intent(out) :: bound
    include 'stat.inc'
    call set_stat(c_redistribute(redistribution%handle, from, to, c_null_ptr, bound), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures redistribution

  !> Destroys a redistribution. It never waits for a peer.
  !! \param redistribution is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_redistribution_destroy(redistribution)
    type(twinmem_redistribution), intent(inout) :: redistribution
    call c_redistribution_destroy(redistribution%handle)
  end subroutine

  !> Says which transport carries device fields to each peer of a redistribution, and why. It does not block.
  !! \param redistribution is the redistribution.
  !! \param text receives a line for each peer.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_redistribution_explain(redistribution, text, stat, errmsg)
    type(twinmem_redistribution), intent(in) :: redistribution
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    c_result = c_null_ptr
    status = c_redistribution_explain(redistribution%handle, c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

  ! END GENERATED

end module
