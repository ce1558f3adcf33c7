! The module's constants have the numbers of C's enumerators. CMake lists them from the C headers.
program enumerators_test
  use, intrinsic :: iso_c_binding
  use checks
  use twinmem
  implicit none
  interface
    integer(c_int) function number_in_c(position) bind(c)
      import
      integer(c_int), value :: position
    end function
  end interface
  integer(c_int) :: compared = 0

  include 'enumerators.inc'
  call expect(compared >= 36, 'the enumerators were found in the header')

contains

  subroutine compare(name, number)
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: number
    call expect(number == number_in_c(compared), name//' has its number in C')
    compared = compared + 1
  end subroutine

end program
