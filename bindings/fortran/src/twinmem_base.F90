!> Constants, and how a status from C becomes stat= and errmsg=.
module twinmem_base
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: finish, finish_with, finish_text, copy_text, or_no_stream, refusal, described, int_of

  !> The values of ::twinmem_status in C.
  integer(c_int), parameter, public :: TWINMEM_SUCCESS = 0, TWINMEM_ERROR = 1, TWINMEM_INVALID_POINTER = 2, &
    TWINMEM_OUT_OF_MEMORY = 3
  !> The values of ::twinmem_kind in C.
  integer(c_int), parameter, public :: TWINMEM_KIND_DEFAULT = 0, TWINMEM_KIND_HOST_ALIGNED = 1, &
    TWINMEM_KIND_HOST_PINNED = 2, TWINMEM_KIND_DEVICE = 3, TWINMEM_KIND_UNIFIED = 4, TWINMEM_KIND_MAPPED = 5, &
    TWINMEM_KIND_HOST_ONLY = 6, TWINMEM_KIND_SYSTEM = 7
  !> The values of ::twinmem_mirror in C.
  integer(c_int), parameter, public :: TWINMEM_MIRROR_EAGER = 0, TWINMEM_MIRROR_LAZY = 1, TWINMEM_MIRROR_EVICTABLE = 2
  !> The values of ::twinmem_side in C.
  integer(c_int), parameter, public :: TWINMEM_HOST = 0, TWINMEM_DEVICE = 1
  !> In place of a side: the array's own address, wherever that is. You vouch that it is no temporary of the compiler's.
  integer(c_int), parameter, public :: TWINMEM_IN_PLACE = 2
  !> The values of ::twinmem_access in C.
  integer(c_int), parameter, public :: TWINMEM_READ = 0, TWINMEM_WRITE = 1, TWINMEM_READ_WRITE = 2
  !> The values of ::twinmem_memory_type in C.
  integer(c_int), parameter, public :: TWINMEM_MEMORY_NULL = 0, TWINMEM_MEMORY_PAGEABLE = 1, TWINMEM_MEMORY_PINNED = 2, &
    TWINMEM_MEMORY_DEVICE = 3, TWINMEM_MEMORY_UNIFIED = 4
  !> The values of ::twinmem_advice in C.
  integer(c_int), parameter, public :: TWINMEM_ADVICE_NONE = 0, TWINMEM_PREFER_HOST = 1, TWINMEM_PREFER_DEVICE = 2, &
    TWINMEM_READ_MOSTLY = 3, TWINMEM_ACCESSED_BY_HOST = 4, TWINMEM_ACCESSED_BY_DEVICE = 5
  !> The values of ::twinmem_format in C.
  integer(c_int), parameter, public :: TWINMEM_TABLE = 0, TWINMEM_JSON = 1

  ! As DescribedArray in descriptors.hpp.
  type, bind(c), public :: c_array
    type(c_ptr) :: data
    integer(c_size_t) :: element_bytes
    integer(c_ptrdiff_t) :: extents(15), stride_bytes(15)
    integer(c_int) :: rank, type, state
  end type

  ! The shapes that many C calls share.
  public :: c_plain_call, c_handle_call, c_stream_call, c_result_call, c_destructor
  abstract interface
    integer(c_int) function c_plain_call() bind(c)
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
    integer(c_int) function c_result_call(handle, answer) bind(c)
      import
      type(c_ptr), value :: handle
      type(*) :: answer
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
    ! Zero if it is absent.
    integer(c_int) function int_of(number) bind(c, name='twinmem_fortran_to_c_int')
      import
      type(*), intent(in), optional :: number(..)
    end function
    logical(c_bool) function c_set(variable, value) bind(c, name='twinmem_fortran_store_integer')
      import
      type(*), optional :: variable(..)
      integer(c_int64_t), value :: value
    end function
    type(c_ptr) function c_error_message() bind(c, name='twinmem_error_message')
      import
    end function
    integer(c_int) function c_refuse(reason) bind(c, name='twinmem_fortran_set_error')
      import
      character(kind=c_char), intent(in) :: reason(*)
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  type(c_array) function described(array)
    class(*), target, intent(in) :: array(..)
#ifdef __GFORTRAN__
    call twinmem_fortran_describe_class(array, described)
#else
    class(*), allocatable :: any_c_ptr
    allocate (any_c_ptr, source=c_null_ptr)
    call c_describe_array(array, logical(rank(array) == 0 .and. same_type_as(array, any_c_ptr), c_bool), described)
#endif
  end function

  ! No procedure here is a function of deferred length: gfortran keeps that length in a variable that threads share.
  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end subroutine

  !> \private As with allocate: without stat a failure stops the program, and errmsg changes only on one.
  subroutine finish(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    include 'stat.inc'
    character(:), allocatable :: message
    logical :: told
    told = present(stat)
    if (told) told = c_set(stat, int(status, c_int64_t))
    if (status == TWINMEM_SUCCESS) return
    call copy_text(c_error_message(), message)
    if (.not. told) error stop message
    if (present(errmsg)) errmsg = message
  end subroutine

  ! Also gives the call's answer to an integer or a logical of any kind.
  subroutine finish_with(status, answer, variable, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer(c_int64_t), intent(in) :: answer
    type(*), optional :: variable(..)
    include 'stat.inc'
    integer(c_int) :: outcome
    outcome = status
    if (status == TWINMEM_SUCCESS .and. present(variable)) then
      if (.not. c_set(variable, answer)) outcome = refusal('the variable for a result is of a type that cannot hold it')
    end if
    call finish(outcome, stat, errmsg)
  end subroutine

  subroutine finish_text(status, answer, text, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: answer
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    text = ''
    if (status == TWINMEM_SUCCESS) call copy_text(answer, text)
    call finish(status, stat, errmsg)
  end subroutine

  integer(c_int) function refusal(reason)
    character(*), intent(in) :: reason
    refusal = c_refuse(reason//c_null_char)
  end function

  type(c_ptr) function or_no_stream(stream)
    type(c_ptr), intent(in), optional :: stream
    or_no_stream = c_null_ptr
    if (present(stream)) or_no_stream = stream
  end function

end module
