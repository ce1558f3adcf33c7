! The work of languages_main.cpp, through the Fortran module.
module languages
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none
  type(twinmem_halo_plan) :: plan
  type(twinmem_bound) :: halo, total
  real(c_double), pointer :: u(:, :, :), norm(:)
contains

  subroutine fortran_pairs(count, stream) bind(c)
    integer(c_int), value :: count
    type(c_ptr), value :: stream
    type(c_ptr) :: memory
    integer :: i
    do i = 1, count
      call twinmem_allocate(memory, 2**20, kind=TWINMEM_KIND_DEVICE, stream=stream)
      call twinmem_deallocate(memory, stream)
    end do
  end subroutine

  subroutine fortran_bind(cube, edge) bind(c)
    integer(c_int), value :: cube, edge
    call twinmem_allocate(u, [0, 0, 0], [edge, edge, edge] + 1)
    call twinmem_allocate(norm, [1], [1])
    call twinmem_fill(norm, TWINMEM_DEVICE, 0.0_c_double)
    call twinmem_halo_plan_create(plan, cube, [edge, edge, edge], ghost=[1, 1, 1])
    call twinmem_halo_bind(plan, [twinmem_field(u, TWINMEM_DEVICE)], halo)
    call twinmem_bind_allreduce(cube, twinmem_field(norm, TWINMEM_DEVICE), TWINMEM_SUM, total)
  end subroutine

  subroutine fortran_steps(count, stream) bind(c)
    integer(c_int), value :: count
    type(c_ptr), value :: stream
    integer :: i
    do i = 1, count
      call twinmem_bound_enqueue(halo, stream)
      call twinmem_bound_enqueue(total, stream)
    end do
    call twinmem_stream_wait(stream)
  end subroutine

  subroutine fortran_unbind() bind(c)
    call twinmem_bound_destroy(total)
    call twinmem_bound_destroy(halo)
    call twinmem_halo_plan_destroy(plan)
    call twinmem_deallocate(norm)
    call twinmem_deallocate(u)
  end subroutine

end module
