!> Start and end, warnings, devices, statistics and the report.
module twinmem_runtime
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_initialize, twinmem_finalize, twinmem_trim, twinmem_device_count, twinmem_current_device
  public :: twinmem_set_device, twinmem_get_stats, twinmem_set_warning_handler, twinmem_start_report, twinmem_report
  public :: twinmem_backend

  !> As ::twinmem_stats in C.
  type, bind(c), public :: twinmem_stats
    integer(c_size_t) :: live_bytes, peak_bytes, reserved_bytes, upstream_allocations
    integer(c_size_t) :: bytes_to_device, bytes_to_host, pinned_fallbacks, evictions, live_blocks
  end type

  abstract interface
    integer(c_int) function c_query(answer) bind(c)
      import
      type(*) :: answer
    end function
  end interface
  procedure(c_plain_call), bind(c, name='twinmem_initialize') :: c_initialize
  procedure(c_plain_call), bind(c, name='twinmem_finalize') :: c_finalize
  procedure(c_plain_call), bind(c, name='twinmem_trim') :: c_trim
  procedure(c_plain_call), bind(c, name='twinmem_start_report') :: c_start_report
  procedure(c_query), bind(c, name='twinmem_backend') :: c_backend
  procedure(c_query), bind(c, name='twinmem_device_count') :: c_device_count
  procedure(c_query), bind(c, name='twinmem_current_device') :: c_current_device
  procedure(c_query), bind(c, name='twinmem_get_stats') :: c_get_stats

  interface
    pure integer(c_int) function c_backend_name_length() bind(c, name='twinmem_fortran_backend_name_length')
      import
    end function
    integer(c_int) function c_set_device(device) bind(c, name='twinmem_set_device')
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function c_initialize_with(settings, count) bind(c, name='twinmem_initialize_with')
      import
      type(c_ptr), intent(in) :: settings(*)
      integer(c_size_t), value :: count
    end function
    integer(c_int) function c_set_warning_handler(handler, argument) bind(c, name='twinmem_set_warning_handler')
      import
      type(c_funptr), value :: handler
      type(c_ptr), value :: argument
    end function
    integer(c_int) function c_report(format, text) bind(c, name='twinmem_report')
      import
      integer(c_int), value :: format
      type(c_ptr), intent(out) :: text
    end function
  end interface

contains

  !> As ::twinmem_initialize in C. Settings are lines such as 'device_budget = 4 GiB'.
  subroutine twinmem_initialize(settings, stat, errmsg)
    character(*), intent(in), optional :: settings(:)
    include 'stat.inc'
    if (present(settings)) then
      call finish(initialize_with(settings), stat, errmsg)
    else
      call finish(c_initialize(), stat, errmsg)
    end if
  end subroutine

  integer(c_int) function initialize_with(settings) result(status)
    character(*), intent(in) :: settings(:)
    character(len(settings) + 1, c_char), target :: lines(size(settings))
    type(c_ptr) :: addresses(size(settings))
    integer :: i
    do i = 1, size(settings)
      lines(i) = trim(settings(i))//c_null_char
      addresses(i) = c_loc(lines(i))
    end do
    status = c_initialize_with(addresses, size(settings, kind=c_size_t))
  end function

  !> As ::twinmem_finalize in C.
  subroutine twinmem_finalize(stat, errmsg)
    include 'stat.inc'
    call finish(c_finalize(), stat, errmsg)
  end subroutine

  !> As ::twinmem_trim in C.
  subroutine twinmem_trim(stat, errmsg)
    include 'stat.inc'
    call finish(c_trim(), stat, errmsg)
  end subroutine

  pure integer function backend_name_length()
    backend_name_length = c_backend_name_length()
  end function

  !> As ::twinmem_backend in C. It stops the program if twinmem cannot start.
  function twinmem_backend() result(name)
    character(backend_name_length()) :: name
    character(:), allocatable :: text
    type(c_ptr) :: address
    call finish(c_backend(address))
    call copy_text(address, text)
    name = text
  end function

  !> As ::twinmem_device_count in C. It stops the program if twinmem cannot start.
  integer(c_int) function twinmem_device_count() result(count)
    call finish(c_device_count(count))
  end function

  !> As ::twinmem_current_device in C. It stops the program if twinmem cannot start.
  integer(c_int) function twinmem_current_device() result(device)
    call finish(c_current_device(device))
  end function

  !> As ::twinmem_set_device in C.
  subroutine twinmem_set_device(device, stat, errmsg)
    type(*), intent(in) :: device(..)
    include 'stat.inc'
    call finish(c_set_device(int_of(device)), stat, errmsg)
  end subroutine

  !> As ::twinmem_get_stats in C.
  subroutine twinmem_get_stats(stats, stat, errmsg)
    type(twinmem_stats), intent(out) :: stats
    include 'stat.inc'
    call finish(c_get_stats(stats), stat, errmsg)
  end subroutine

  !> As ::twinmem_set_warning_handler in C. handler is a bind(c) subroutine that takes a C string and a c_ptr by value,
  !! or c_null_funptr.
  subroutine twinmem_set_warning_handler(handler, argument, stat, errmsg)
    type(c_funptr), intent(in) :: handler
    type(c_ptr), intent(in) :: argument
    include 'stat.inc'
    call finish(c_set_warning_handler(handler, argument), stat, errmsg)
  end subroutine

  !> As ::twinmem_start_report in C.
  subroutine twinmem_start_report(stat, errmsg)
    include 'stat.inc'
    call finish(c_start_report(), stat, errmsg)
  end subroutine

  !> As ::twinmem_report in C.
  subroutine twinmem_report(text, format, stat, errmsg)
    type(*), intent(in), optional :: format(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: answer
    integer(c_int) :: status
    status = c_report(int_of(format), answer)
    call finish_text(status, answer, text, stat, errmsg)
  end subroutine

end module
