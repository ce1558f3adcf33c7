!> Computes sums, dot products, minima and maxima over all components of the values that the ranks own. Ghosts are never
!! read, and a value with several owners counts once. The fields are real or integer, of 4 or 8 bytes. A sum or a dot
!! product has the same bits for any decomposition, layout, side and transport.
module twinmem_reductions
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  use twinmem_halos, only: twinmem_bound
  use twinmem_plans, only: twinmem_halo_plan
  implicit none
  private
  public :: twinmem_halo_reduce, twinmem_halo_bind_reduce, twinmem_halo_plan_place

  !> Says where a minimum or a maximum is. If values are equal, the first in Fortran's array element order is chosen.
  !! All four numbers are 0 if no rank has a value.
  type, bind(c), public :: twinmem_field_index
    !> Locates the value in the whole domain, whose first cell is (1, 1, 1). On a mesh that was given by ids, `index(1)`
    !! is the global id. On any other mesh it is the entry, counted from 1, and `index(2)` is the rank.
    integer(c_int64_t) :: index(3)
    !> Holds the number of the component, counted from 1 in the order of the array's elements.
    integer(c_int64_t) :: component
  end type

  interface
    integer(c_int) function c_reduce(plan, fields, reduce, results, places, stream) &
        bind(c, name='twinmem_fortran_reduce')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: fields(..), reduce(..)
      type(*) :: results(..)
      type(*), optional :: places(..)
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_bind_reduce(plan, fields, reduce, results, offsets, bound) &
        bind(c, name='twinmem_fortran_bind_reduce')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: fields(..), reduce(..)
      type(twinmem_field), intent(in) :: results
      type(twinmem_field), intent(in), optional :: offsets
      type(twinmem_bound), intent(inout) :: bound
    end function
    integer(c_int) function c_place(plan, offsets, place) bind(c, name='twinmem_fortran_place')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      integer(c_int64_t), intent(in) :: offsets(4)
      type(twinmem_field_index), intent(out) :: place
    end function
  end interface

contains

  !> Computes reductions over whole fields, in one round of messages. The call is collective, and blocks for earlier
  !! work on the stream and for all ranks.
  !! \param plan is a plan of any kind.
  !! \param fields is one field or a list of fields, which are only read. Each reduction takes the next field, and a dot
  !!   product takes the next two. With a plan on patches, pass a two-dimensional array `fields(patch, field)`, unless
  !!   this rank has exactly one patch.
  !! \param reduce is one or a list of TWINMEM_SUM, TWINMEM_DOT, TWINMEM_MIN and TWINMEM_MAX, the same on every rank.
  !! \param results receives a number for each reduction, with the same bits on every rank. For a single reduction, it
  !!   may be a scalar.
  !! \param places has an entry for each reduction, and receives the position of each minimum and maximum. The entries
  !!   of sums and dot products get zeros.
  !! \param stream is the stream on which your kernels write the fields. With no stream, the call waits for all device
  !!   work.
  !! \param stat,errmsg report a failure on every rank, with the plan still working, if any rank has a bad argument or
  !!   if the ranks' arguments do not match.
  subroutine twinmem_halo_reduce(plan, fields, reduce, results, places, stream, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(*), intent(in) :: reduce(..)
    real(c_double), intent(inout) :: results(..)
    type(twinmem_field_index), intent(inout), optional :: places(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_reduce(plan, fields, reduce, results, places, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Sets up reductions of fields at fixed addresses, as a bound exchange. Each round then only puts work on a stream.
  !! Only twinmem_bound_start reads the fields. The call is collective, and blocks.
  !! \param plan is a plan of any kind, which must outlive the bound exchange's last round.
  !! \param fields is one field or a list of fields, which are only read. Each reduction takes the next field, and a dot
  !!   product takes the next two. With a plan on patches, pass a two-dimensional array `fields(patch, field)`, unless
  !!   this rank has exactly one patch.
  !! \param reduce is one or a list of TWINMEM_SUM, TWINMEM_DOT, TWINMEM_MIN and TWINMEM_MAX, the same on every rank.
  !! \param results is a twinmem_field of a contiguous `real(c_double)` array, or of a scalar, on either side. Each
  !!   round writes a number for each reduction there.
  !! \param bound receives the bound exchange.
  !! \param offsets is a twinmem_field of a contiguous `integer(c_int64_t)` array of the shape (4, reductions), on
  !!   either side. Each round writes the position of a minimum or a maximum to its column, as offsets from the first
  !!   cell and the first component. twinmem_halo_plan_place turns a column into indices.
  !! \param stat,errmsg report a failure on every rank, with the plan unchanged, if any rank has a bad argument or if
  !!   the ranks' arguments do not match.
  subroutine twinmem_halo_bind_reduce(plan, fields, reduce, results, bound, offsets, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..), results
    type(*), intent(in) :: reduce(..)
    type(twinmem_bound), intent(out) :: bound
    type(twinmem_field), intent(in), optional :: offsets
    include 'stat.inc'
    call set_stat(c_bind_reduce(plan, fields, reduce, results, offsets, bound), stat, errmsg)
  end subroutine

  !> Turns the offsets that a bound minimum or maximum has written into indices that count from 1. It does not block.
  !! \param plan is the plan of the bound reduction.
  !! \param offsets is one column of the offsets of twinmem_halo_bind_reduce, on the host.
  !! \param place receives what twinmem_halo_reduce would have given.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_halo_plan_place(plan, offsets, place, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    integer(c_int64_t), intent(in) :: offsets(4)
    type(twinmem_field_index), intent(out) :: place
    include 'stat.inc'
    call set_stat(c_place(plan, offsets, place), stat, errmsg)
  end subroutine

end module
