! Assertions for the Fortran tests.
module checks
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
end module
