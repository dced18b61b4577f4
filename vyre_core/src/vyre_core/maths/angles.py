"""Reduces an angle to whole right angles, and a pair that lies within about pi/4 of zero.

A float can be so near to a multiple of pi/2 that 30 leading bits cancel, or 61 in f64. Both
methods therefore carry nearly three times the type's precision.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import make_exact_product, make_exact_sum, make_nearest_whole
from vyre_core.maths.constants import Constants

# Gives the count of right angles, of which only two bits matter, then the head and the tail.
Reduction: TypeAlias = Callable[[float], tuple[int, float, float]]


def make_reduce_near(constants: Constants) -> Reduction:
    """For angles below `near_limit`: subtracts a multiple of pi/2, in three parts."""
    real: Any = constants.real
    first, second, third = constants.half_pi
    right_angles_in = make_nearest_whole(constants, constants.two_over_pi)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)

    @vy.func
    def reduce_near(x: real) -> tuple[vy.i32, real, real]:
        n, quadrant = right_angles_in(x)
        step, step_tail = exact_product(n, -second)
        # The fma is exact, since all the bits that a float could not hold cancel.
        head, lost = exact_sum(vy.fma(n, -first, x), step)
        return quadrant, head, vy.fma(n, -third, lost + step_tail)

    return reduce_near


def make_count_right_angles(constants: Constants) -> Callable[[float], tuple[int, int]]:
    """`x * 2/pi` modulo 4 for a large, positive x, as two words with two bits before the point."""
    real: Any = constants.real
    word: Any = constants.real.unsigned
    bits, fraction_bits, bias = constants.bits, constants.fraction_bits, constants.bias
    leading_one, table = 1 << fraction_bits, constants.two_over_pi_words

    @vy.func
    def joined(high: word, low: word, shift: vy.i32) -> word:
        # Two shifts, because one by the whole width would wrap around to no shift.
        return (high << shift) | (low >> 1 >> (bits - 1 - shift))

    @vy.func
    def three_words_from(start: vy.i32) -> tuple[word, word, word]:
        # The table slides through four variables: indexing it would put it in slow memory.
        a, b, c, d = word(0), word(0), word(0), word(0)
        wanted = start + 3 * bits
        for entry in table:
            if wanted >= 0:
                a, b, c, d = b, c, d, word(entry)
            wanted -= bits
        shift = start & (bits - 1)
        return joined(a, b, shift), joined(b, c, shift), joined(c, d, shift)

    @vy.func
    def count_right_angles(x: real) -> tuple[word, word]:
        pattern = vy.bitcast(x, word)
        significand = (pattern & (leading_one - 1)) | leading_one
        exponent = vy.i32(pattern >> fraction_bits) - (bias + fraction_bits)
        # Earlier bits of 2/pi only add whole turns, and later ones are too small to matter.
        high, middle, low = three_words_from(exponent + (bits - 2))
        partial = significand * middle
        lower = partial + vy.mulhi(significand, low)
        carry = word(lower < partial)
        return significand * high + vy.mulhi(significand, middle) + carry, lower

    return count_right_angles


def make_reduce_far(constants: Constants) -> Reduction:
    """For positive, finite angles from `near_limit` on: multiplies by 2/pi in integers."""
    real: Any = constants.real
    whole: Any = constants.whole
    word: Any = constants.real.unsigned
    point, digit_bits = constants.bits - 2, constants.bits // 2
    digit_mask, last_place = (1 << digit_bits) - 1, 2.0 ** -(point + constants.bits)
    half_pi, half_pi_tail, _ = constants.half_pi
    count_right_angles = make_count_right_angles(constants)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)

    @vy.func
    def with_digit(head: real, tail: real, digit: word) -> tuple[real, real]:
        """Appends the low half of a word, which a float holds exactly, to a pair."""
        head, lost = exact_sum(head * 2.0**digit_bits, real(digit & digit_mask))
        return head, vy.fma(tail, 2.0**digit_bits, lost)

    @vy.func
    def reduce_far(x: real) -> tuple[vy.i32, real, real]:
        upper, lower = count_right_angles(x)
        quadrant = (upper + (1 << (point - 1))) >> point
        signed_rest = whole(upper - (quadrant << point))
        head, tail = with_digit(real(signed_rest >> digit_bits), 0.0, upper)
        head, tail = with_digit(head, tail, lower >> digit_bits)
        head, tail = with_digit(head, tail, lower)
        angle, lost = exact_product(head, half_pi)
        angle, lost = exact_sum(angle, vy.fma(tail, half_pi, vy.fma(head, half_pi_tail, lost)))
        return vy.i32(quadrant), angle * last_place, lost * last_place

    return reduce_far


def make_reduce(constants: Constants) -> Reduction:
    """For any angle that is not negative."""
    real: Any = constants.real
    near_limit = constants.near_limit
    reduce_near, reduce_far = make_reduce_near(constants), make_reduce_far(constants)

    @vy.func
    def reduce(x: real) -> tuple[vy.i32, real, real]:
        quadrant, r, tail = reduce_near(x)
        # Infinity and NaN have already made r a NaN.
        if near_limit <= x < math.inf:
            quadrant, r, tail = reduce_far(x)
        return quadrant, r, tail

    return reduce
