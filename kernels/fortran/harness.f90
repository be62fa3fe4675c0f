! Runs one case of any kernel: reads case.bin, and writes frames.csv, states.bin and run.json.
! The kernel shares this process, so the harness catches its mistakes but cannot contain malice.
module weatherproof_harness
  use, intrinsic :: ieee_exceptions, only: ieee_get_flag, ieee_usual
  use, intrinsic :: iso_c_binding, only: dp => c_double, c_associated, c_int, c_int64_t, c_loc, &
      c_ptr
  use, intrinsic :: iso_fortran_env, only: error_unit
  use weatherproof_blocks, only: blocks_t, complete, expect, lay_out, shown, size_i, take_i, total_i
  use weatherproof_views, only: move, view_t
  implicit none (type, external)
  private
  public :: kernel_t, serve

  integer, parameter :: long = c_int64_t
  character(len=*), parameter :: frame_format = "(i0, 2(',', i0), *(:, ',', es24.16e3))"
  ! So many values go through the routines by which a release is used, and which are thus tested.
  ! More go straight to and from the kernel's arrays, and are never held a second time. So do those
  ! of a grid with a longer side than this, such as one that validation draws, to test that way too.
  integer(long), parameter :: packed_at_most = 65536, packed_side = 2048

  abstract interface
    function initialise_i(handle, cells, counts, scalars, constants) result(status) bind(c)
      import :: c_int, c_ptr, dp, long
      implicit none (type, external)
      type(c_ptr), intent(out) :: handle
      integer(long), intent(in) :: cells(3), counts(2)
      real(dp), intent(in) :: scalars(counts(1)), constants(counts(2))
      integer(c_int) :: status
    end function initialise_i

    subroutine import_i(handle, length, values) bind(c)
      import :: c_ptr, dp, long
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      integer(long), value, intent(in) :: length
      real(dp), intent(in) :: values(length)
    end subroutine import_i

    function advance_i(handle, steps, done, time, dt, until) result(status) bind(c)
      import :: c_int, c_ptr, dp, long
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      integer(long), value, intent(in) :: steps
      integer(long), intent(inout) :: done
      real(dp), intent(inout) :: time, dt
      real(dp), value, intent(in) :: until
      integer(c_int) :: status
    end function advance_i

    subroutine export_i(handle, length, values) bind(c)
      import :: c_ptr, dp, long
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      integer(long), value, intent(in) :: length
      real(dp), intent(out) :: values(length)
    end subroutine export_i

    subroutine finalise_i(handle) bind(c)
      import :: c_ptr
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
    end subroutine finalise_i

    subroutine view_i(handle, state, constants)
      import :: c_ptr, view_t
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      type(view_t), allocatable, intent(out) :: state(:), constants(:)
    end subroutine view_i

    subroutine watch_i(handle, step, routine, watcher)
      import :: c_ptr, long, shown
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      integer(long), intent(in) :: step
      procedure(shown) :: routine
      type(c_ptr), intent(in) :: watcher
    end subroutine watch_i

    subroutine borrow_i(handle, views)
      import :: c_ptr, view_t
      implicit none (type, external)
      type(c_ptr), value, intent(in) :: handle
      type(view_t), intent(in) :: views(:)
    end subroutine borrow_i
  end interface

  type :: kernel_t
    procedure(initialise_i), pointer, nopass :: initialise => null()
    procedure(import_i), pointer, nopass :: import_state => null()
    procedure(advance_i), pointer, nopass :: advance => null()
    procedure(export_i), pointer, nopass :: export_state => null()
    procedure(finalise_i), pointer, nopass :: finalise => null()
    ! Those five are enough. The rest spare copies and trips through memory.
    procedure(view_i), pointer, nopass :: view => null()
    procedure(watch_i), pointer, nopass :: watch => null()
    procedure(borrow_i), pointer, nopass :: borrow => null()
    procedure(size_i), pointer, nopass :: size_blocks => null()
    procedure(take_i), pointer, nopass :: take_block => null()
    procedure(total_i), pointer, nopass :: total_blocks => null()
  end type kernel_t

contains

  ! A problem has monitors, which are a second kernel from its state to a few numbers.
  subroutine serve(kernel, monitors)
    type(kernel_t), intent(in) :: kernel
    type(kernel_t), intent(in), optional :: monitors
    type(c_ptr) :: handle, watcher
    type(blocks_t), target :: blocks
    type(view_t), allocatable :: state(:), constants(:)
    real(dp), allocatable :: values(:), readings(:)
    character(len=:), allocatable :: heading
    character(len=8) :: magic
    integer(long) :: cells(3), steps, every, capture, adaptive, arguments, results, columns, letters
    integer(long) :: frame, done, due, state_at, started, ended, rate, ticks
    real(dp) :: time, dt, until
    integer :: input, frames, states, threads, i
    integer(c_int) :: status
    logical :: packed, last, raised(3), flags(3)

    open(newunit=input, file="case.bin", access="stream", status="old", action="read")
    read(input) magic
    if (magic /= "WPCASE01") call give_up("case.bin is not a case of version 1")
    read(input) cells, steps, every, capture, adaptive, arguments, results, columns, letters
    read(input) dt, until
    allocate(character(len=letters) :: heading)
    read(input) heading
    inquire(input, pos=state_at)
    read(input, pos=state_at + 8 * arguments)
    call start(kernel, input, cells, handle)
    if (present(monitors)) then
      call start(monitors, input, cells, watcher)
      if (associated(monitors%take_block)) then
        call lay_out(blocks, watcher, monitors%size_blocks, monitors%take_block)
      end if
    end if

    packed = .not. goes_in_place(kernel, cells, arguments)
    allocate(values(merge(max(arguments, results), 0_long, packed)), source=0.0_dp)
    allocate(readings(columns), source=0.0_dp)
    read(input, pos=state_at)
    if (packed) then
      read(input) values(1:arguments)
      call kernel%import_state(handle, arguments, values)
    else
      call kernel%view(handle, state, constants)
      do i = 1, size(state)
        call move(input=input, to=state(i))
      end do
    end if
    close(input)

    open(newunit=frames, file="frames.csv", access="stream", form="formatted", action="write", &
        status="replace")
    write(frames, "(a)") "# weatherproof frames 1", heading
    call close_whole(frames, "frames.csv")
    open(newunit=states, file="states.bin", access="stream", action="write", status="replace")
    close(states)
    frame = 0
    done = 0
    due = -1
    time = 0.0_dp
    ticks = 0
    status = 0
    call system_clock(count_rate=rate)
    do
      last = status /= 0 .or. done >= steps .or. (adaptive /= 0 .and. time >= until)
      if (packed) call kernel%export_state(handle, results, values)
      if (associated(kernel%view)) call kernel%view(handle, state, constants)
      if (present(monitors)) then
        if (associated(monitors%borrow)) then
          call lend(monitors, watcher, state)
        else
          call monitors%import_state(watcher, results, values)
        end if
        if (associated(monitors%take_block)) then
          if (done /= due .or. .not. associated(kernel%watch)) then  ! it failed, or ended early
            call expect(blocks, [time, dt, real(done, dp)])
          end if
          call complete(blocks, state)
          call monitors%total_blocks(watcher, blocks%partials)
        end if
        call measure(monitors, watcher, done, time, dt, readings)
      end if
      if (last .or. (capture > 0 .and. modulo(frame, max(capture, 1_long)) == 0)) then
        open(newunit=states, file="states.bin", access="stream", action="write", &
            status="unknown", position="append")
        write(states) done, time, dt
        if (packed) then
          write(states) values(1:results)
        else
          do i = 1, size(state)
            call move(from=state(i), output=states)
          end do
        end if
        call close_whole(states, "states.bin")
      end if
      ! Opened afresh, so that a line which a kernel has added is never written over.
      open(newunit=frames, file="frames.csv", access="stream", form="formatted", action="write", &
          status="unknown", position="append")
      write(frames, frame_format) frame, done, status, time, dt, readings
      call close_whole(frames, "frames.csv")
      if (last) exit

      frame = frame + 1
      due = min(done + every, steps)
      if (associated(kernel%watch)) then
        ! Where the step is adaptive, only blocks that read neither time nor dt are shown.
        call expect(blocks, [real(due, dp) * dt, dt, real(due, dp)])
        call kernel%watch(handle, due, shown, c_loc(blocks))
      end if
      call system_clock(started)
      status = kernel%advance(handle, due - done, done, time, dt, until)
      call system_clock(ended)
      ticks = ticks + (ended - started)
    end do

    ! Each thread has floating-point flags of its own.
    flags = .false.
    threads = 0
    !$omp parallel private(raised) reduction(.or.: flags) reduction(+: threads)
    call ieee_get_flag(ieee_usual, raised)
    flags = raised
    threads = 1
    !$omp end parallel
    call kernel%finalise(handle)
    if (present(monitors)) call monitors%finalise(watcher)
    call report(real(ticks - blocks%ticks, dp) / real(rate, dp), threads, flags)
  end subroutine serve

  pure function goes_in_place(kernel, cells, length) result(goes)
    type(kernel_t), intent(in) :: kernel
    integer(long), intent(in) :: cells(3), length
    logical :: goes

    goes = associated(kernel%view) .and. (length > packed_at_most .or. any(cells > packed_side))
  end function goes_in_place

  subroutine start(kernel, input, cells, handle)
    type(kernel_t), intent(in) :: kernel
    integer, intent(in) :: input
    integer(long), intent(in) :: cells(3)
    type(c_ptr), intent(out) :: handle
    type(view_t), allocatable :: state(:), fields(:)
    real(dp), allocatable :: scalars(:), constants(:)
    integer(long) :: counts(2)
    integer :: i
    logical :: in_place

    read(input) counts
    in_place = goes_in_place(kernel, cells, counts(2))
    if (in_place) counts(2) = 0
    allocate(scalars(counts(1)), constants(counts(2)))
    read(input) scalars, constants
    if (kernel%initialise(handle, cells, counts, scalars, constants) /= 0) then
      call give_up("the kernel could not allocate its arrays")
    end if
    if (in_place) then
      call kernel%view(handle, state, fields)
      do i = 1, size(fields)
        call move(input=input, to=fields(i))
      end do
    end if
  end subroutine start

  ! The monitors read what they can where it lies, and get a copy of the rest.
  subroutine lend(monitors, handle, state)
    type(kernel_t), intent(in) :: monitors
    type(c_ptr), intent(in) :: handle
    type(view_t), intent(in) :: state(:)
    type(view_t), allocatable :: own(:), constants(:)
    integer :: i

    call monitors%borrow(handle, state)
    call monitors%view(handle, own, constants)
    do i = 1, size(own)
      if (c_associated(own(i)%address)) call move(from=state(i), to=own(i))
    end do
  end subroutine lend

  ! The monitors get a copy of the clock, so that measuring cannot move it.
  subroutine measure(monitors, handle, done, time, dt, readings)
    type(kernel_t), intent(in) :: monitors
    type(c_ptr), intent(in) :: handle
    integer(long), intent(in) :: done
    real(dp), intent(in) :: time, dt
    real(dp), intent(out), contiguous :: readings(:)
    integer(long) :: step
    real(dp) :: now, length

    step = done
    now = time
    length = dt
    if (monitors%advance(handle, 1_long, step, now, length, now) /= 0) then
      call give_up("the monitors failed")
    end if
    call monitors%export_state(handle, size(readings, kind=long), readings)
  end subroutine measure

  subroutine report(seconds, threads, flags)
    real(dp), intent(in) :: seconds
    integer, intent(in) :: threads
    logical, intent(in) :: flags(3)
    character(len=5) :: words(3)
    integer :: output

    words = merge("true ", "false", flags)
    open(newunit=output, file="run.json", access="stream", form="formatted", action="write", &
        status="replace")
    write(output, "(a, es15.8e3, a, i0, *(a))") '{"run_version": 1, "seconds": ', seconds, &
        ', "threads": ', threads, ', "flags": {"overflow": ', trim(words(1)), &
        ', "divide_by_zero": ', trim(words(2)), ', "invalid": ', trim(words(3)), "}}"
    call close_whole(output, "run.json")
  end subroutine report

  ! gfortran reports no error when it fails to write out its buffer, so the file is measured.
  subroutine close_whole(unit, name)
    integer, intent(in) :: unit
    character(len=*), intent(in) :: name
    integer(long) :: next, length

    inquire(unit=unit, pos=next)
    close(unit)
    inquire(file=name, size=length)
    if (length >= 0 .and. length < next - 1) then
      call give_up(name // " could not be written whole: is the disk full?")
    end if
  end subroutine close_whole

  subroutine give_up(reason)
    character(len=*), intent(in) :: reason

    write(error_unit, "(a)") reason
    stop 3
  end subroutine give_up

end module weatherproof_harness
