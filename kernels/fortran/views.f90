! Moves fields between files and a kernel's own arrays, a short piece at a time.
module weatherproof_views
  use, intrinsic :: iso_c_binding, only: sp => c_float, dp => c_double, c_f_pointer, c_int, &
      c_int64_t, c_ptr
  implicit none (type, external)
  private
  public :: view_t, move

  ! Where an array lies: its bounds, and the last point inside its walls. The first is number 1.
  type, bind(c) :: view_t
    type(c_ptr) :: address
    integer(c_int) :: value_bytes, low(3), high(3), points(3)
  end type view_t

contains

  ! From an array or a file, to an array or a file. A file has doubles, packed with x fastest.
  subroutine move(from, input, to, output)
    type(view_t), intent(in), optional :: from, to
    integer, intent(in), optional :: input, output
    real(dp) :: piece(2048)
    integer :: points(3), i, j, k, n

    if (present(from)) then
      points = from%points
    else
      points = to%points
    end if
    do k = 1, points(3)
      do j = 1, points(2)
        do i = 1, points(1), size(piece)
          n = min(size(piece), points(1) - i + 1)
          if (present(from)) call exchange(from, [i, j, k], piece(:n), storing=.false.)
          if (present(input)) read(input) piece(:n)
          if (present(to)) call exchange(to, [i, j, k], piece(:n), storing=.true.)
          if (present(output)) write(output) piece(:n)
        end do
      end do
    end do
  end subroutine move

  subroutine exchange(view, start, piece, storing)
    type(view_t), intent(in) :: view
    integer, intent(in) :: start(3)
    real(dp), intent(inout), contiguous :: piece(:)
    logical, intent(in) :: storing
    real(dp), pointer, contiguous :: wide(:)
    real(sp), pointer, contiguous :: narrow(:)
    integer(c_int64_t) :: extent(3), skip(3), first, last

    extent = view%high - view%low + 1
    skip = start - view%low
    first = 1 + skip(1) + extent(1) * (skip(2) + extent(2) * skip(3))
    last = first + size(piece) - 1
    if (view%value_bytes == 8) then
      call c_f_pointer(view%address, wide, [last])
      if (storing) wide(first:) = piece
      if (.not. storing) piece = wide(first:)
    else
      call c_f_pointer(view%address, narrow, [last])
      if (storing) narrow(first:) = real(piece, sp)
      if (.not. storing) piece = real(narrow(first:), dp)
    end if
  end subroutine exchange

end module weatherproof_views
