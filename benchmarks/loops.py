"""Everyday loops, as steps for `sr.fold`. Each works on NumPy arrays too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
ZERO, LOWEST, NONE = np.float64(0), np.float64(-np.inf), np.int64(0)


@dataclass(frozen=True)
class Loop:
    step: Callable[..., Any]
    init: Any
    draw: Draw  # one array of everyday data

    def data(self, rng: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
        return [self.draw(rng, shape) for _ in list(signature(self.step).parameters)[1:]]


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def fractions(rng, shape):
    return rng.random(shape)


def masked_logits(rng, shape):
    """The first is never masked, or the plain loop would give NaN itself."""
    logits = np.where(rng.random(shape) < 0.3, -np.inf, rng.normal(0, 5, shape))
    logits[..., :1] = 0
    return logits


def integers(low, high, dtype):
    return lambda rng, shape: rng.integers(low, high, shape, dtype)


def text(alphabet):
    return lambda rng, shape: rng.choice(np.frombuffer(alphabet, np.uint8), shape)


def sum_of_numerals(state, byte):
    number, total = state
    is_digit = (byte >= ord("0")) & (byte <= ord("9"))
    return np.where(is_digit, number * 10 + (byte - 48), 0), total + np.where(is_digit, 0, number)


def goertzel(state, x):
    return x + 2 * np.cos(0.3) * state[0] - state[1], state[0]


def assembly_lines(state, upper, lower):
    return np.minimum(state[0], state[1] + 0.3) + upper, np.minimum(
        state[1], state[0] + 0.4
    ) + lower


def trading_with_a_fee(state, price):
    cash, held = state
    return np.maximum(cash, held + price - 2), np.maximum(held, cash - price)


def longest_silence(state, level, duration):
    gap = np.where(level > 0.9, 0, state[0] + duration)
    return gap, np.maximum(state[1], gap)


def token_bucket(tokens, idle, cost):
    return np.maximum(np.minimum(tokens + 3 * idle, 200) - 2 * cost, 0)


def brightness(level, up, down):
    return np.clip(level.astype(np.int16) + up - down, 0, 255).astype(np.uint8)


def code_bytes(state, byte):
    in_comment = (state[0] | (byte == ord("#"))) & (byte != ord("\n"))
    return in_comment, state[1] + ~in_comment


def zero_crossings(state, x):
    return x > 0, state[1] + ((x > 0) != state[0])


def longest_plateau(state, x):
    length = np.where(x == state[0], state[1] + 1, 1)
    return x, length, np.maximum(state[2], length)


def trapezoids(state, t, y):
    return t, y, state[2] + (t - state[0]) * (y + state[1]) / 2


def three_smallest(state, x):
    a, b, c = state
    return np.minimum(a, x), np.minimum(b, np.maximum(a, x)), np.minimum(c, np.maximum(b, x))


def regression(state, x, y):
    n, mean_x, mean_y, sxx, sxy = state
    share, dx, dy = n / (n + 1), x - mean_x, y - mean_y
    means = mean_x + dx / (n + 1), mean_y + dy / (n + 1)
    return n + 1, *means, sxx + share * dx**2, sxy + share * dx * dy


def softmax_with_a_temperature(state, logit):
    peak = np.maximum(state[0], logit)
    return peak, state[1] * np.exp2(0.5 * (state[0] - peak)) + np.exp2(0.5 * (logit - peak))


def log_of_a_sum_in_bits(total, x):
    return np.maximum(total, x) + np.log2(1 + np.exp2(-abs(total - x)))


LOOPS = {
    "sum of numerals": Loop(sum_of_numerals, (NONE, NONE), text(b"0123456789  ,")),
    "unsigned hash": Loop(lambda h, c: (h << 6) + (h << 16) - h + c, np.uint32(1), text(b"ab\xfe")),
    "discounted return": Loop(lambda g, r, end: r + 0.99 * g * (end < 0.98), ZERO, fractions),
    "Goertzel filter": Loop(goertzel, (ZERO, ZERO), gaussian),
    "Fourier coefficient": Loop(lambda z, x: z * np.exp(0.3j) + x, np.complex128(0), gaussian),
    "peak meter": Loop(lambda peak, x: np.maximum(x, peak - 0.01), LOWEST, gaussian),
    "assembly lines": Loop(assembly_lines, (ZERO, ZERO), fractions),
    "trading with a fee": Loop(
        trading_with_a_fee, (NONE, np.int64(-(10**9))), integers(50, 99, "i4")
    ),
    "longest silence": Loop(longest_silence, (ZERO, ZERO), fractions),
    "token bucket": Loop(token_bucket, np.int32(200), integers(0, 40, "i4")),
    "brightness": Loop(brightness, np.uint8(128), integers(0, 200, "u1")),
    "bytes outside comments": Loop(code_bytes, (np.False_, NONE), text(b"abc #\n")),
    "zero crossings": Loop(zero_crossings, (np.False_, NONE), gaussian),
    "longest plateau": Loop(longest_plateau, tuple(np.int32([-1, 0, 0])), integers(0, 3, "i4")),
    "trapezoids": Loop(trapezoids, (ZERO,) * 3, fractions),
    "three smallest": Loop(three_smallest, (-LOWEST,) * 3, gaussian),
    "regression": Loop(regression, (ZERO,) * 5, gaussian),
    "masked softmax": Loop(softmax_with_a_temperature, (LOWEST, ZERO), masked_logits),
    "log of a sum in bits": Loop(log_of_a_sum_in_bits, LOWEST, masked_logits),
}
