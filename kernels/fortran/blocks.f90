! The monitors reduce the grid in fixed blocks. A block is taken as soon as the kernel has shown
! all of it, or else at the frame; so neither tiles nor threads can change a reading.
module weatherproof_blocks
  use, intrinsic :: iso_c_binding, only: dp => c_double, c_f_pointer, c_int64_t, c_ptr
  !$ use omp_lib, only: omp_get_num_threads
  use weatherproof_views, only: view_t
  implicit none (type, external)
  private
  public :: blocks_t, size_i, take_i, total_i, lay_out, expect, shown, complete

  abstract interface
    subroutine size_i(handle, points, sizes, totals)
      import :: c_ptr
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      integer, intent(out) :: points(3), sizes(3), totals
    end subroutine size_i

    subroutine take_i(handle, views, clock, number, partial)
      import :: c_ptr, dp, view_t
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      type(view_t), intent(in) :: views(:)
      real(dp), intent(in) :: clock(3)
      integer, intent(in) :: number(3)
      real(dp), intent(out), contiguous :: partial(:)
    end subroutine take_i

    subroutine total_i(handle, partials)
      import :: c_ptr, dp
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      real(dp), intent(in) :: partials(:, :, :, :)
    end subroutine total_i
  end interface

  type :: blocks_t
    type(c_ptr) :: monitors
    procedure(take_i), pointer, nopass :: take => null()
    integer :: points(3), sizes(3)
    real(dp) :: clock(3)  ! time, dt and step, as they will be at the frame
    integer, allocatable :: seen(:, :, :)  ! how many of a block's points have been shown
    real(dp), allocatable :: partials(:, :, :, :)
    integer(c_int64_t) :: ticks = 0  ! of the clock, for which blocks have held up the kernel
  end type blocks_t

contains

  subroutine lay_out(blocks, monitors, size_blocks, take)
    type(blocks_t), intent(out) :: blocks
    type(c_ptr), intent(in) :: monitors
    procedure(size_i) :: size_blocks
    procedure(take_i) :: take
    integer :: totals, last(3)

    blocks%monitors = monitors
    blocks%take => take
    call size_blocks(monitors, blocks%points, blocks%sizes, totals)
    last = (blocks%points - 1) / blocks%sizes
    allocate(blocks%seen(0:last(1), 0:last(2), 0:last(3)), source=0)
    allocate(blocks%partials(totals, 0:last(1), 0:last(2), 0:last(3)))
  end subroutine lay_out

  ! Forget whatever has been shown.
  subroutine expect(blocks, clock)
    type(blocks_t), intent(inout) :: blocks
    real(dp), intent(in) :: clock(3)

    blocks%clock = clock
    blocks%seen = 0
  end subroutine expect

  ! Any of the kernel's threads calls this, with a box of the new state that it has finished.
  recursive subroutine shown(watcher, views, first, last)
    type(c_ptr), intent(in) :: watcher
    type(view_t), intent(in) :: views(:)
    integer, intent(in) :: first(3), last(3)
    type(blocks_t), pointer :: blocks
    integer(c_int64_t) :: started, ended
    integer :: low(3), high(3), i, j, k, more, seen, threads

    call system_clock(started)
    call c_f_pointer(watcher, blocks)
    low = max(first, 1)
    high = min(last, blocks%points)
    if (any(low > high)) return
    do k = (low(3) - 1) / blocks%sizes(3), (high(3) - 1) / blocks%sizes(3)
      do j = (low(2) - 1) / blocks%sizes(2), (high(2) - 1) / blocks%sizes(2)
        do i = (low(1) - 1) / blocks%sizes(1), (high(1) - 1) / blocks%sizes(1)
          more = overlap(blocks, [i, j, k], low, high)
          !$omp atomic capture seq_cst
          blocks%seen(i, j, k) = blocks%seen(i, j, k) + more
          seen = blocks%seen(i, j, k)
          !$omp end atomic
          if (seen == overlap(blocks, [i, j, k], [1, 1, 1], blocks%points)) then
            call take(blocks, views, i, j, k)
          end if
        end do
      end do
    end do
    call system_clock(ended)
    threads = 1
    !$ threads = omp_get_num_threads()
    !$omp atomic update
    blocks%ticks = blocks%ticks + (ended - started) / threads
  end subroutine shown

  ! Take the blocks that were not shown.
  subroutine complete(blocks, views)
    type(blocks_t), intent(inout) :: blocks
    type(view_t), intent(in) :: views(:)
    integer :: last(3), i, j, k

    last = ubound(blocks%seen)
    !$omp parallel do collapse(3) schedule(static) if (any(last > 0))
    do k = 0, last(3)
      do j = 0, last(2)
        do i = 0, last(1)
          if (blocks%seen(i, j, k) /= overlap(blocks, [i, j, k], [1, 1, 1], blocks%points)) then
            call take(blocks, views, i, j, k)
          end if
        end do
      end do
    end do
  end subroutine complete

  recursive subroutine take(blocks, views, i, j, k)
    type(blocks_t), intent(inout) :: blocks
    type(view_t), intent(in) :: views(:)
    integer, intent(in) :: i, j, k

    call blocks%take(blocks%monitors, views, blocks%clock, [i, j, k], blocks%partials(:, i, j, k))
  end subroutine take

  ! How many points a block and a box have in common.
  pure recursive function overlap(blocks, number, low, high) result(points)
    type(blocks_t), intent(in) :: blocks
    integer, intent(in) :: number(3), low(3), high(3)
    integer :: points

    points = product(min(high, (number + 1) * blocks%sizes) - max(low - 1, number * blocks%sizes))
  end function overlap

end module weatherproof_blocks
