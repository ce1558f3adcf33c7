!> Cuts a domain into one patch for each rank. Cells count from 1.
module twinmem_decomposition
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_arrange_ranks, twinmem_decompose

  interface
    integer(c_int) function c_arrange_ranks(count, cells, ranks, fixed, ghost) &
        bind(c, name='twinmem_fortran_arrange_ranks')
      import
      type(*), intent(in) :: count(..), cells(..)
      type(*) :: ranks(..)
      type(*), intent(in), optional :: fixed(..), ghost(..)
    end function
    integer(c_int) function c_decompose(comm, cells, lower, upper, fixed, ghost) &
        bind(c, name='twinmem_fortran_decompose')
      import
      type(*), intent(in) :: comm(..), cells(..)
      type(*) :: lower(..), upper(..)
      type(*), intent(in), optional :: fixed(..), ghost(..)
    end function
  end interface

contains

  !> Chooses the number of ranks along each axis of a domain. The choice leaves the fewest ranks without cells. Among
  !! such choices, it minimises the size of the largest patch, including its ghosts. Give the result to
  !! `MPI_Cart_create` for twinmem_halo_plan_create. The call sends no message.
  !! \param count is the number of ranks in all.
  !! \param cells counts the cells of the whole domain, on each of 1 to 3 axes.
  !! \param ranks receives the number of ranks along each axis.
  !! \param fixed holds the number of ranks along each axis, or zero to let twinmem choose. By default twinmem chooses
  !!   for every axis.
  !! \param ghost counts the ghost layers around each patch, for each axis. By default there are none.
  !! \param stat,errmsg report TWINMEM_ERROR if the domain is invalid, or if `count` ranks cannot be arranged as asked.
  subroutine twinmem_arrange_ranks(count, cells, ranks, fixed, ghost, stat, errmsg)
    type(*), intent(in) :: count(..), cells(..)
    type(*) :: ranks(..)
    type(*), intent(in), optional :: fixed(..), ghost(..)
    include 'stat.inc'
    call set_stat(c_arrange_ranks(count, cells, ranks, fixed, ghost), stat, errmsg)
  end subroutine

  !> Finds this rank's share of a domain. The ranks are arranged as by twinmem_arrange_ranks, and placed as
  !! `MPI_Cart_create` places them without reordering. Along an axis, the shares differ by at most one cell. The call
  !! sends no message, so give every rank the same arguments.
  !! \param comm is the communicator of the ranks that share the domain.
  !! \param cells counts the cells of the whole domain, on each of 1 to 3 axes.
  !! \param lower receives the first cell of the share on each axis, counted from 1.
  !! \param upper receives the last cell on each axis. If the share is empty along an axis, `upper` is `lower - 1` on
  !!   that axis.
  !! \param fixed holds the number of ranks along each axis, or zero to let twinmem choose. By default twinmem chooses
  !!   for every axis.
  !! \param ghost counts the ghost layers around each patch, for each axis. By default there are none.
  !! \param stat,errmsg report TWINMEM_ERROR if the domain is invalid, or if the ranks cannot be arranged as asked.
  subroutine twinmem_decompose(comm, cells, lower, upper, fixed, ghost, stat, errmsg)
    type(*), intent(in) :: comm(..), cells(..)
    type(*) :: lower(..), upper(..)
    type(*), intent(in), optional :: fixed(..), ghost(..)
    include 'stat.inc'
    call set_stat(c_decompose(comm, cells, lower, upper, fixed, ghost), stat, errmsg)
  end subroutine

end module
