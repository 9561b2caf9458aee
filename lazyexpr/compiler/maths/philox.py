"""Philox4x32-10 (Salmon and others, 2011), and the distributions that are made from one of its blocks.

A block is 128 random bits, a pure function of a 128-bit counter and a 64-bit key. Each element of a
draw has a block to itself, so it does not matter which lane, thread or device computes it.
"""

import math

from lazyexpr.compiler.maths.casts import small_to_float64
from lazyexpr.compiler.maths.integer import upper_product
from lazyexpr.compiler.maths.logarithm import log_of_normal
from lazyexpr.compiler.maths.primitives import sqrt
from lazyexpr.compiler.maths.trigonometric import sin_near_zero
from lazyexpr.compiler.ssa import Value, fma
from lazyexpr.dtypes import F32, I32, I64, U64

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
WORD = (1 << 32) - 1


def _words(position: Value, draw: Value, key: Value) -> tuple[Value, Value, Value, Value]:
    """The block's four words, each in the lower half of 64 bits whose upper half is rubbish.

    x86 multiplies just those halves, so no round needs a mask or a shuffle.
    """
    a, b, c, d = position, position >> 32, draw, draw >> 32
    for number in range(ROUNDS):
        first, second = (a & WORD) * MULTIPLIERS[0], (c & WORD) * MULTIPLIERS[1]
        keys = key + number * KEY_STEPS[0], (key >> 32) + number * KEY_STEPS[1]
        a, b, c, d = (second >> 32) ^ (b ^ keys[0]), second, (first >> 32) ^ (d ^ keys[1]), first
    return a, b, c, d


def _halves(position: Value, draw: Value, key: Value) -> tuple[Value, Value]:
    a, b, c, d = _words(position, draw, key)
    return (a & WORD) | b << 32, (c & WORD) | d << 32


def bits(position: Value, draw: Value, key: Value) -> Value:
    """The first half of the block."""
    return _halves(position, draw, key)[0]


def below(position: Value, draw: Value, key: Value, count: Value) -> Value:
    """The whole part of `count` times the block, read as a fraction that starts with its first half."""
    leading, trailing = _halves(position, draw, key)
    middle = leading * count
    carry = middle + upper_product(trailing, count) < middle
    return upper_product(leading, count) + carry.to(U64)


def _box_muller(unit: Value, angle: Value) -> Value:
    """Over half a turn the sine takes each of its values once, and needs no reduction."""
    return sqrt(log_of_normal(unit) * -2) * sin_near_zero(angle)


def normal64(position: Value, draw: Value, key: Value) -> Value:
    """From the middles of 2**51 equal steps, so the logarithm is finite and the angle symmetric."""
    radial, angular = (small_to_float64((half >> 13).view(I64)) for half in _halves(position, draw, key))
    return _box_muller(fma(radial, 2.0**-51, 2.0**-52), (angular - (2.0**50 - 0.5)) * (math.pi * 2.0**-51))


def normal32(position: Value, draw: Value, key: Value) -> Value:
    """The same number to single precision, from the leading word of each half."""
    _, radial, _, angular = _words(position, draw, key)
    unit = fma(((radial & WORD) >> 1).to(I32).to(F32), 2.0**-31, 2.0**-32)
    return _box_muller(unit, ((angular ^ 1 << 31).to(I32).to(F32) + 0.5) * (math.pi * 2.0**-32))
