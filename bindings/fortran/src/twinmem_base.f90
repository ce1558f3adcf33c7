! Constants, and how a status from C becomes stat= and errmsg=.
module twinmem_base
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: finish, copy_text, or_no_stream, refusal, facts_of

  integer(c_int), parameter, public :: TWINMEM_SUCCESS = 0, TWINMEM_ERROR = 1, TWINMEM_INVALID_POINTER = 2, &
    TWINMEM_OUT_OF_MEMORY = 3
  integer(c_int), parameter, public :: TWINMEM_KIND_DEFAULT = 0, TWINMEM_KIND_HOST_ALIGNED = 1, &
    TWINMEM_KIND_HOST_PINNED = 2, TWINMEM_KIND_DEVICE = 3, TWINMEM_KIND_UNIFIED = 4, TWINMEM_KIND_MAPPED = 5, &
    TWINMEM_KIND_HOST_ONLY = 6, TWINMEM_KIND_SYSTEM = 8
  integer(c_int), parameter, public :: TWINMEM_MIRROR_EAGER = 0, TWINMEM_MIRROR_LAZY = 1, TWINMEM_MIRROR_EVICTABLE = 2
  integer(c_int), parameter, public :: TWINMEM_HOST = 0, TWINMEM_DEVICE = 1
  integer(c_int), parameter, public :: TWINMEM_READ = 0, TWINMEM_WRITE = 1, TWINMEM_READ_WRITE = 2

  ! What a C descriptor leaves out; descriptors.hpp says what is made of it.
  type, bind(c), public :: c_facts
    integer(c_ptrdiff_t) :: last_extent = 1
    integer(c_size_t) :: span = 0
  end type

  interface
    integer(c_size_t) function twinmem_fortran_span(array)
      import
      type(*), target, intent(in) :: array(..)
    end function
    type(c_ptr) function c_error_message() bind(c, name='twinmem_error_message')
      import
    end function
    integer(c_int) function c_refuse(reason) bind(c, name='twinmem_fortran_refuse')
      import
      character(kind=c_char), intent(in) :: reason(*)
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  type(c_facts) function facts_of(array) result(facts)
    type(*), target, intent(in) :: array(..)
    integer(c_ptrdiff_t) :: extents(rank(array))
    facts = c_facts()
    if (rank(array) == 0) return
    extents = shape(array, kind=c_ptrdiff_t)
    facts = c_facts(extents(rank(array)), twinmem_fortran_span(array))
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

  ! As with allocate: without stat a failure stops the program, and errmsg changes only on one.
  subroutine finish(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    character(:), allocatable :: message
    if (present(stat)) stat = status
    if (status == TWINMEM_SUCCESS) return
    call copy_text(c_error_message(), message)
    if (.not. present(stat)) error stop message
    if (present(errmsg)) errmsg = message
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
