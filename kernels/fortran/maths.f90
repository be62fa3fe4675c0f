! exp of a row: correctly rounded by vector arithmetic, or else from the library.
recursive subroutine row_exp(n, x, y)
  integer, value, intent(in) :: n
  real(dp), intent(in) :: x(n)
  real(dp), intent(out) :: y(n)
  integer, parameter :: piece = 64
  real(dp), parameter :: nothing(piece) = 0.0_dp
  integer :: i, first, last, unsure, points(piece)

  do first = 1, n, piece
    last = min(first + piece - 1, n)
    if (all(x(first:last) == 0.0_dp)) then
      y(first:last) = 1.0_dp
      cycle
    end if
    call rounded_exp(last - first + 1, x(first), nothing, nothing, y(first))
    unsure = 0
    do i = first, last
      points(unsure + 1) = i
      unsure = unsure + merge(1, 0, y(i) < 0.0_dp)
    end do
    do i = 1, unsure
      y(points(i)) = exp(x(points(i)))
    end do
  end do
end subroutine row_exp

! A power of a row: correctly rounded, as exp(b log x) in vectors, or else from the library.
recursive subroutine row_pow(n, x, b, y)
  integer, value, intent(in) :: n
  real(dp), intent(in) :: x(n)
  real(dp), value, intent(in) :: b
  real(dp), intent(out) :: y(n)
  integer, parameter :: piece = 64
  real(dp), dimension(piece) :: high, low, doubt
  integer :: i, first, last, unsure, points(piece)

  do first = 1, n, piece
    last = min(first + piece - 1, n)
    if (all(x(first:last) == 1.0_dp)) then
      y(first:last) = 1.0_dp
      cycle
    end if
    call scaled_log(last - first + 1, x(first), b, high, low, doubt)
    call rounded_exp(last - first + 1, high, low, doubt, y(first))
    unsure = 0
    do i = first, last
      points(unsure + 1) = i
      unsure = unsure + merge(1, 0, y(i) < 0.0_dp)
    end do
    do i = 1, unsure
      y(points(i)) = x(points(i)) ** b
    end do
  end do
end subroutine row_pow

! b log x as high + low. The doubt, in units of epsilon, covers our error and the library's.
! With x = 2**e (1 + f) and s = f / (2 + f), log x is e log 2 + 2 atanh s. Adding and taking away
! a large number cuts a value short, so that products of the short parts are exact.
recursive subroutine scaled_log(n, x, b, high, low, doubt)
  integer, value, intent(in) :: n
  real(dp), intent(in) :: x(n)
  real(dp), value, intent(in) :: b
  real(dp), dimension(n), intent(out) :: high, low, doubt
  integer :: i
  integer(c_int64_t), parameter :: one = transfer(1.0_dp, 0_c_int64_t)
  integer(c_int64_t), parameter :: root_half = transfer(sqrt(0.5_dp), one)
  real(dp), parameter :: ln2 = 0.6931471805598903_dp, ln2_rest = 5.497923018708371e-14_dp
  real(dp), parameter :: cut16 = 1.5_dp * 2.0_dp ** 36, cut26 = 1.5_dp * 2.0_dp ** 26
  real(dp), parameter :: c(10) = [(2.0_dp / real(2 * i + 1, dp), i = 1, 10)]
  real(dp) :: b_short

  b_short = transfer(iand(transfer(b, one), -2_c_int64_t ** 27), b)
  !$omp simd
  do i = 1, n
    block
      integer(c_int64_t) :: bits, twos
      real(dp) :: e, f, f_short, per, s_short, s_rest
      bits = iand(transfer(x(i), one), huge(one))
      twos = shifta(bits - root_half, 52)
      f = transfer(bits - shiftl(twos, 52), f) - 1.0_dp
      e = real(int(twos), dp)
      per = 1.0_dp / (2.0_dp + f)
      f_short = (f + cut26) - cut26
      s_short = (f * per + cut26) - cut26
      s_rest = (((f - 2.0_dp * s_short) - s_short * f_short) - s_short * (f - f_short)) * per
      high(i) = e * ln2 + 2.0_dp * s_short
      low(i) = e * ln2_rest + 2.0_dp * s_rest
      doubt(i) = s_short + s_rest
    end block
  end do
  !$omp simd
  do i = 1, n
    block
      real(dp) :: s2, s4, tail, rest, short
      s2 = doubt(i) * doubt(i)
      s4 = s2 * s2
      tail = (doubt(i) * s2) * ((c(1) + s4 * (c(3) + s4 * (c(5) + s4 * (c(7) + s4 * c(9))))) &
          + s2 * (c(2) + s4 * (c(4) + s4 * (c(6) + s4 * (c(8) + s4 * c(10))))))
      rest = low(i) + tail
      short = ((high(i) + rest) + cut16) - cut16
      low(i) = (b - b_short) * short + b * ((high(i) - short) + rest)
      doubt(i) = (0.002_dp + 2.5e-5_dp * abs(b * short)) + 6.0_dp * abs(b * tail)
      high(i) = merge(b_short * short, 1000.0_dp, &
          x(i) > 1.0e-300_dp .and. x(i) < 1.0e300_dp .and. abs(b) <= 64.0_dp)
    end block
  end do
end subroutine scaled_log

! exp(high + low), correctly rounded; or -1 if it is out of range, or so near halfway between two
! numbers that a library that is right to 0.511 of the last place, as glibc is, might differ.
recursive subroutine rounded_exp(n, high, low, doubt, y)
  integer, value, intent(in) :: n
  real(dp), dimension(n), intent(in) :: high, low, doubt
  real(dp), intent(out) :: y(n)
  integer :: i
  real(dp), parameter :: ln2 = 0.6931471805598903_dp, ln2_rest = 5.497923018708371e-14_dp
  real(dp), parameter :: cut25 = 1.5_dp * 2.0_dp ** 27
  real(dp), parameter :: c(3:14) = 1.0_dp / [6.0_dp, 24.0_dp, 120.0_dp, 720.0_dp, 5040.0_dp, &
      40320.0_dp, 362880.0_dp, 3628800.0_dp, 39916800.0_dp, 479001600.0_dp, 6227020800.0_dp, &
      87178291200.0_dp]
  real(dp), dimension(64) :: short, rest

  !$omp simd
  do i = 1, n
    block
      integer :: biased
      real(dp) :: r
      r = merge(high(i), 0.0_dp, abs(high(i)) < 700.0_dp)
      biased = int(r * (1.0_dp / ln2) + 1023.5_dp)
      r = r - real(biased - 1023, dp) * ln2
      short(i) = ((r + low(i)) + cut25) - cut25
      rest(i) = (r - short(i)) + (low(i) - real(biased - 1023, dp) * ln2_rest)
      y(i) = transfer(shiftl(int(biased, c_int64_t), 52), r)
    end block
  end do
  !$omp simd
  do i = 1, n
    block
      real(dp) :: a, a2, head, tail, error, above, below
      a = short(i)
      a2 = a * a
      head = (1.0_dp + a) + 0.5_dp * a2
      tail = (a * a2) &
          * ((c(3) + a2 * (c(5) + a2 * (c(7) + a2 * (c(9) + a2 * (c(11) + a2 * c(13)))))) &
          + a * (c(4) + a2 * (c(6) + a2 * (c(8) + a2 * (c(10) + a2 * (c(12) + a2 * c(14)))))))
      error = epsilon(a) * (0.75_dp * abs(a * a2) + head * (0.0125_dp + doubt(i)))
      tail = tail + (head + tail) * (rest(i) + 0.5_dp * (rest(i) * rest(i)))
      above = head + (tail + error)
      below = head + (tail - error)
      y(i) = merge(above * y(i), -1.0_dp, above == below .and. abs(high(i)) < 700.0_dp)
    end block
  end do
end subroutine rounded_exp

! exp of a row, from the compiler's vector routines. It passes over a piece that is all zero.
recursive subroutine vector_exp(n, x, y)
  integer, value, intent(in) :: n
  real(dp), intent(in) :: x(n)
  real(dp), intent(out) :: y(n)
  integer, parameter :: piece = 64
  integer :: i, first, last

  do first = 1, n, piece
    last = min(first + piece - 1, n)
    if (all(x(first:last) == 0.0_dp)) then
      y(first:last) = 1.0_dp
      cycle
    end if
    !$omp simd
    do i = first, last
      y(i) = exp(x(i))
    end do
  end do
end subroutine vector_exp

! A power of a row, from the compiler's vector routines. It passes over a piece that is all one.
recursive subroutine vector_pow(n, x, b, y)
  integer, value, intent(in) :: n
  real(dp), intent(in) :: x(n)
  real(dp), value, intent(in) :: b
  real(dp), intent(out) :: y(n)
  integer, parameter :: piece = 64
  integer :: i, first, last

  do first = 1, n, piece
    last = min(first + piece - 1, n)
    if (all(x(first:last) == 1.0_dp)) then
      y(first:last) = 1.0_dp
      cycle
    end if
    !$omp simd
    do i = first, last
      y(i) = x(i) ** b
    end do
  end do
end subroutine vector_pow
