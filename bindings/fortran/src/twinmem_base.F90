! Holds the helpers that the other modules share: it describes arrays to C++, and turns a status from C into stat and
! errmsg. The module twinmem does not export these names.
module twinmem_base
  use, intrinsic :: iso_c_binding
  use twinmem_constants
  implicit none

  ! The layout is that of DescribedArray in descriptors.hpp.
  type, bind(c) :: c_array
    type(c_ptr) :: data
    integer(c_size_t) :: element_bytes
    integer(c_ptrdiff_t) :: extents(15), stride_bytes(15)
    integer(c_int) :: rank, type, state
  end type

  ! The layout is that of twinmem_region in twinmem.h.
  type, bind(c) :: c_region
    type(c_ptr) :: data
    integer(c_size_t) :: bytes
  end type

  ! Many C functions have one of these signatures.
  abstract interface
    integer(c_int) function c_no_argument_call() bind(c)
      import
    end function
    integer(c_int) function c_handle_call(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end function
    integer(c_int) function c_stream_call(handle, stream) bind(c)
      import
      type(c_ptr), value :: handle, stream
    end function
    integer(c_int) function c_result_call(handle, c_result) bind(c)
      import
      type(c_ptr), value :: handle
      type(*) :: c_result
    end function
    subroutine c_destructor(handle) bind(c)
      import
      type(c_ptr), intent(inout) :: handle
    end subroutine
  end interface

  interface
#ifdef __GFORTRAN__
    subroutine twinmem_fortran_describe_class(array, description)
      import
      class(*), target, intent(in) :: array(..)
      type(c_array), intent(out) :: description
    end subroutine
#else
    subroutine c_describe_array(array, is_c_ptr, description) bind(c, name='twinmem_fortran_describe_array')
      import
      type(*), target, intent(in) :: array(..)
      logical(c_bool), value :: is_c_ptr
      type(c_array), intent(out) :: description
    end subroutine
#endif
    integer(c_int) function c_region_of(array, region) bind(c, name='twinmem_fortran_region')
      import
      type(c_array), intent(in) :: array
      type(c_region), intent(out) :: region
    end function
    integer(c_int) function c_start_address_of(array, start) bind(c, name='twinmem_fortran_start_address')
      import
      type(c_array), intent(in) :: array
      type(c_ptr), intent(out) :: start
    end function
    ! Converts an integer of any kind, and returns zero if it is absent.
    integer(c_int) function to_c_int(number) bind(c, name='twinmem_fortran_to_c_int')
      import
      type(*), intent(in), optional :: number(..)
    end function
    logical(c_bool) function c_store_integer(variable, value) bind(c, name='twinmem_fortran_store_integer')
      import
      type(*), optional :: variable(..)
      integer(c_int64_t), value :: value
    end function
    type(c_ptr) function c_error_message() bind(c, name='twinmem_error_message')
      import
    end function
    integer(c_int) function c_set_error(reason) bind(c, name='twinmem_fortran_set_error')
      import
      character(kind=c_char), intent(in) :: reason(*)
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  type(c_array) function describe_array(array)
    class(*), target, intent(in) :: array(..)
#ifdef __GFORTRAN__
    call twinmem_fortran_describe_class(array, describe_array)
#else
    class(*), allocatable :: any_c_ptr
    allocate (any_c_ptr, source=c_null_ptr)
    call c_describe_array(array, logical(rank(array) == 0 .and. same_type_as(array, any_c_ptr), c_bool), describe_array)
#endif
  end function

  ! Finds the address and the size of a contiguous array, and returns a status.
  integer(c_int) function region_of(array, region)
    class(*), target, intent(in) :: array(..)
    type(c_region), intent(out) :: region
    region_of = c_region_of(describe_array(array), region)
  end function

  ! Finds the first byte of a contiguous array, or the address in a c_ptr, and returns a status.
  integer(c_int) function start_address_of(array, start)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(out) :: start
    start_address_of = c_start_address_of(describe_array(array), start)
  end function

  ! This is not a function, because gfortran keeps a result's deferred length in a variable that threads share.
  subroutine copy_c_string(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: characters(:)
    call c_f_pointer(address, characters, [strlen(address)])
    allocate (character(size(characters)) :: text)
    text = transfer(characters, text)
  end subroutine

  ! Reports a status as the allocate statement does. Without stat, a failure stops the program. Only a failure
  ! changes errmsg.
  subroutine set_stat(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    include 'stat.inc'
    if (status /= TWINMEM_SUCCESS .or. present(stat)) call store_stat_or_stop(status, stat, errmsg)
  end subroutine

  ! This part of set_stat is separate so that a call with nothing to report does not pay for its stack frame.
  subroutine store_stat_or_stop(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    include 'stat.inc'
    character(:), allocatable :: message
    logical :: has_stat
    has_stat = present(stat)
    if (has_stat) has_stat = c_store_integer(stat, int(status, c_int64_t))
    if (status == TWINMEM_SUCCESS) return
    call copy_c_string(c_error_message(), message)
    if (.not. has_stat) error stop message
    if (present(errmsg)) errmsg = message
  end subroutine

  ! Reports a status, and after a success stores c_result in an integer or a logical of any kind.
  subroutine set_stat_and_integer(status, c_result, variable, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer(c_int64_t), intent(in) :: c_result
    type(*), optional :: variable(..)
    include 'stat.inc'
    integer(c_int) :: final_status
    final_status = status
    if (status == TWINMEM_SUCCESS .and. present(variable)) then
      if (.not. c_store_integer(variable, c_result)) &
        final_status = error_status('the variable for a result is of a type that cannot hold it')
    end if
    call set_stat(final_status, stat, errmsg)
  end subroutine

  ! Reports a status, and copies the C string c_result to text, which is empty after a failure.
  subroutine set_stat_and_text(status, c_result, text, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: c_result
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    text = ''
    if (status == TWINMEM_SUCCESS) call copy_c_string(c_result, text)
    call set_stat(status, stat, errmsg)
  end subroutine

  ! Stores reason as this thread's last error, and returns TWINMEM_ERROR.
  integer(c_int) function error_status(reason)
    character(*), intent(in) :: reason
    error_status = c_set_error(reason//c_null_char)
  end function

  type(c_ptr) function stream_or_null(stream)
    type(c_ptr), intent(in), optional :: stream
    stream_or_null = c_null_ptr
    if (present(stream)) stream_or_null = stream
  end function

end module
