! Assertions and queries for the Fortran tests.
module checks
  use, intrinsic :: iso_c_binding, only: c_size_t
  implicit none
  integer :: stat = 0
  character(400) :: errmsg = ''
contains
  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(4a)', 'failed: ', what, '; the last message was: ', trim(errmsg)
    error stop
  end subroutine

  subroutine expect_refusal(words)
    character(*), intent(in) :: words
    call expect(stat /= 0 .and. index(errmsg, words) > 0, 'a refusal that mentions '//words)
    errmsg = ''
  end subroutine

  integer(c_size_t) function bytes_up()
    use twinmem, only: twinmem_get_stats, twinmem_stats
    type(twinmem_stats) :: stats
    call twinmem_get_stats(stats)
    bytes_up = stats%bytes_to_device
  end function
end module
