!> Starts and finalises twinmem, selects devices, and gives warnings, statistics and the report.
module twinmem_runtime
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_initialize, twinmem_finalize, twinmem_trim, twinmem_device_count, twinmem_current_device
  public :: twinmem_set_device, twinmem_get_stats, twinmem_set_warning_handler, twinmem_start_report, twinmem_report
  public :: twinmem_backend

  !> Holds the process's totals.
  type, bind(c), public :: twinmem_stats
    integer(c_size_t) :: live_bytes  !< Counts the requested bytes of live blocks, and again for each mirror.
    integer(c_size_t) :: peak_bytes  !< Holds the highest value that `live_bytes` has had.
    integer(c_size_t) :: reserved_bytes  !< Counts the bytes that twinmem holds from the driver and the OS.
    integer(c_size_t) :: upstream_allocations  !< Counts the calls that took memory from the driver or the OS.
    integer(c_size_t) :: bytes_to_device  !< Counts the bytes that have been copied to mirrors.
    integer(c_size_t) :: bytes_to_host  !< Counts the bytes that have been copied from mirrors.
    integer(c_size_t) :: pinned_fallbacks  !< Counts the blocks made pageable for lack of pinned memory.
    integer(c_size_t) :: evictions  !< Counts the mirrors that were dropped to make room.
    integer(c_size_t) :: live_blocks  !< Counts the blocks that are allocated or adopted, and not released.
  end type

  abstract interface
    integer(c_int) function c_query(c_result) bind(c)
      import
      type(*) :: c_result
    end function
  end interface
  procedure(c_no_argument_call), bind(c, name='twinmem_initialize') :: c_initialize
  procedure(c_no_argument_call), bind(c, name='twinmem_finalize') :: c_finalize
  procedure(c_no_argument_call), bind(c, name='twinmem_trim') :: c_trim
  procedure(c_no_argument_call), bind(c, name='twinmem_start_report') :: c_start_report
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

  !> Starts twinmem. The call is optional, and finds a bad setting early. It blocks while the backend starts.
  !! \param settings lists lines such as 'device_budget = 4 GiB', which the environment overrides. Names and values are
  !!   those of the environment variables, with or without the prefix `TWINMEM_`. A line with an empty value sets
  !!   nothing, and a blank line is skipped.
  !! \param stat,errmsg report TWINMEM_ERROR if a setting is bad, if the backend is not available, or if `settings` is
  !!   present and twinmem is already running with other settings.
  subroutine twinmem_initialize(settings, stat, errmsg)
    character(*), intent(in), optional :: settings(:)
    include 'stat.inc'
    if (present(settings)) then
      call set_stat(initialize_with(settings), stat, errmsg)
    else
      call set_stat(c_initialize(), stat, errmsg)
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

  !> Blocks until all devices are idle, warns of live blocks, and frees unused pool memory. The call is optional and may
  !! be repeated, and live blocks stay usable.
  !! \param stat,errmsg report TWINMEM_ERROR if a device has failed.
  subroutine twinmem_finalize(stat, errmsg)
    include 'stat.inc'
    call set_stat(c_finalize(), stat, errmsg)
  end subroutine

  !> Returns unused pool memory to the driver and the OS. It blocks for the last uses of released blocks and of
  !! destroyed exchanges.
  !! \param stat,errmsg report TWINMEM_ERROR if a device has failed.
  subroutine twinmem_trim(stat, errmsg)
    include 'stat.inc'
    call set_stat(c_trim(), stat, errmsg)
  end subroutine

  pure integer function backend_name_length()
    backend_name_length = c_backend_name_length()
  end function

  !> Names the backend. If twinmem cannot start, the function stops the program.
  !! \return 'cuda', 'cpu' or 'sim'.
  function twinmem_backend() result(name)
    character(backend_name_length()) :: name
    character(:), allocatable :: text
    type(c_ptr) :: address
    call set_stat(c_backend(address))
    call copy_c_string(address, text)
    name = text
  end function

  !> Counts the devices that this process sees. If twinmem cannot start, the function stops the program.
  !! \return The number of devices, which is 1 on the `cpu` backend.
  integer(c_int) function twinmem_device_count() result(count)
    call set_stat(c_device_count(count))
  end function

  !> Finds the calling thread's device, which on `cuda` is that of `cudaGetDevice`. If twinmem cannot start, the
  !! function stops the program.
  !! \return The device's number, from 0.
  integer(c_int) function twinmem_current_device() result(device)
    call set_stat(c_current_device(device))
  end function

  !> Sets the calling thread's device, as `cudaSetDevice` does. It does not wait for device work.
  !! \param device is the device's number, from 0.
  !! \param stat,errmsg report TWINMEM_ERROR if there is no such device.
  subroutine twinmem_set_device(device, stat, errmsg)
    type(*), intent(in) :: device(..)
    include 'stat.inc'
    call set_stat(c_set_device(to_c_int(device)), stat, errmsg)
  end subroutine

  !> Reads the process's totals over all devices and pools. It does not block.
  !! \param stats receives the totals.
  !! \param stat,errmsg report TWINMEM_ERROR if twinmem cannot start.
  subroutine twinmem_get_stats(stats, stat, errmsg)
    type(twinmem_stats), intent(out) :: stats
    include 'stat.inc'
    call set_stat(c_get_stats(stats), stat, errmsg)
  end subroutine

  !> Sends warnings, such as those of leaks and unknown settings, to a subroutine in place of standard error. It does
  !! not block.
  !! \param handler is the `c_funloc` of a `bind(c)` subroutine that takes a C string, and a `c_ptr` by value. With
  !!   `c_null_funptr`, warnings go to standard error again.
  !! \param argument is passed to each call of the handler.
  !! \param stat,errmsg report TWINMEM_OUT_OF_MEMORY if the handler cannot be stored.
  subroutine twinmem_set_warning_handler(handler, argument, stat, errmsg)
    type(c_funptr), value :: handler
    type(c_ptr), intent(in) :: argument
    include 'stat.inc'
    call set_stat(c_set_warning_handler(handler, argument), stat, errmsg)
  end subroutine

  !> Starts recording the allocations and copies that a report shows. It prints nothing, and does not block.
  !! \param stat,errmsg report TWINMEM_ERROR if twinmem cannot start.
  subroutine twinmem_start_report(stat, errmsg)
    include 'stat.inc'
    call set_stat(c_start_report(), stat, errmsg)
  end subroutine

  !> Formats a report of this process's blocks, pools and copies. Copies are counted from twinmem_start_report on. The
  !! call does not block.
  !! \param text receives the report.
  !! \param format is TWINMEM_TABLE, which is the default, or TWINMEM_JSON.
  !! \param stat,errmsg report TWINMEM_ERROR if the format is unknown.
  subroutine twinmem_report(text, format, stat, errmsg)
    type(*), intent(in), optional :: format(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    status = c_report(to_c_int(format), c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

end module
