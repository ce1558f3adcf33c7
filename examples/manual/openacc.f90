program double_with_openacc
  use, intrinsic :: iso_c_binding
  use openacc
  use twinmem
  implicit none
  integer, parameter :: n = 1000, queue = 1
  real(c_double), pointer :: u(:)
  type(c_ptr) :: stream

  call acc_set_device_num(twinmem_current_device(), acc_get_device_type())  ! This starts twinmem first.
  call twinmem_openacc_stream(queue, stream)
  call twinmem_allocate(u, [1], [n], label='u', present_for=TWINMEM_OPENACC)

  u = 1
  call twinmem_to_device(u, stream)
  call double_each(u)
  call twinmem_to_host(u, stream)
  call twinmem_stream_wait(stream)

  print '(a, f0.1)', 'sum = ', sum(u)
  if (any(u /= 2)) error stop 'the region did not run on the mirror'
  call twinmem_deallocate(u)

contains

  subroutine double_each(values)
    real(c_double), intent(inout) :: values(n)
    integer :: i
    !$acc parallel loop present(values) async(queue)
    do i = 1, n
      values(i) = 2*values(i)
    end do
  end subroutine

end program
