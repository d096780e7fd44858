#!/usr/bin/env python3
"""Writes constants.rs and polynomials.rs beside this file. Needs mpmath and rustfmt.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which comes close to the
minimax one. Its coefficients are rounded one at a time, lowest order first, and the rest are fitted
again to make up for that. It gets the fewest terms that keep the weighted error within a tolerance.
"""

import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import mpmath as mp

mp.mp.prec = 320
NODES = 200
SINGLE, DOUBLE = 24, 53


@dataclass
class Polynomial:
    name: str
    doc: str
    function: Callable
    # What an error in the polynomial is multiplied by, to give the relative error of the result.
    weight: Callable
    interval: Callable
    # In units of half an ulp at 1.
    tolerance: float = 0.2


def odd(name, doc, function, limit):
    """`function(x) = x + x³ P(x²)`, up to `limit`."""
    return Polynomial(
        name,
        f"`({doc} - x) / x³` at `x²`, for `|x|` up to {limit}.",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        lambda bits: (0, mp.mpf(limit) ** 2),
    )


def atanh_tail(z):
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def erfc_excess(t):
    x = 1 / t - 2
    return mp.exp(-x * x) / (mp.sqrt(mp.pi) * mp.erfc(x)) - x


def erf_limit(bits):
    return 4 if bits == SINGLE else 6


def erfc_limit(bits):
    return 10.5 if bits == SINGLE else 27.5


LOG_RANGE = (0, mp.mpf("0.1717") ** 2)

POLYNOMIALS = [
    Polynomial(
        "exp_tail",
        "`(eˣ - 1 - x) / x²`, for `|x|` up to `ln(2) / 2`.",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: abs(x**2 / mp.expm1(x)),
        lambda bits: (-0.3467, 0.3467),
        tolerance=0.4,
    ),
    Polynomial(
        "ln_tail",
        "`(2 atanh(s) - 2s) / s³` at `s²`, for `|s|` up to 0.1717.",
        atanh_tail,
        lambda z: z / 2,
        lambda bits: LOG_RANGE,
    ),
    Polynomial(
        "ln_fine_tail",
        "`(2 atanh(s) - 2s - 2s³/3) / s⁵` at `s²`, with the extra bits that `powf` needs.",
        lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z,
        lambda z: z * z / 2,
        lambda bits: LOG_RANGE,
        tolerance=0.0003,
    ),
    odd("sin_tail", "sin(x)", mp.sin, 0.787),
    Polynomial(
        "cos_tail",
        "`(cos(x) - 1 + x²/2) / x⁴` at `x²`, for `|x|` up to 0.787.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        lambda bits: (0, 0.787**2),
    ),
    odd("asin_tail", "asin(x)", mp.asin, 0.5),
    odd("atan_tail", "atan(x)", mp.atan, 1),
    odd("sinh_tail", "sinh(x)", mp.sinh, 1),
    odd("tanh_tail", "tanh(x)", mp.tanh, 0.625),
    Polynomial(
        "erf_near_zero",
        "`erf(x) / x - 1` at `x²`, for `|x|` up to 1.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        lambda bits: (0, 1),
        tolerance=0.3,
    ),
    Polynomial(
        "ln_erfc",
        "`ln(erfc(1 + x))`, well enough for `1 - erfc`, until that rounds to 1.",
        lambda x: mp.log(mp.erfc(1 + x)),
        lambda x: mp.erfc(1 + x),
        lambda bits: (0, erf_limit(bits) - 1),
        tolerance=0.3,
    ),
    Polynomial(
        "erfc_excess",
        "`h / t` at `t - 1/4`, where `erfc(x) = exp(-x²) / (√π (x + h))` and `t = 1 / (x + 2)`.",
        lambda u: erfc_excess(u + 0.25) / (u + 0.25),
        lambda u: (u + 0.25) / (erfc_excess(u + 0.25) + 1 / (u + 0.25) - 2),
        lambda bits: (1 / (mp.mpf(erfc_limit(bits)) + 2) - 0.25, mp.mpf("0.15")),
        tolerance=0.3,
    ),
]


def rounded(value, bits):
    with mp.workprec(bits):
        return +mp.mpf(value)


def fit(polynomial, bits):
    low, high = map(mp.mpf, polynomial.interval(bits))
    angles = (mp.pi * (i + 0.5) / NODES for i in range(NODES))
    nodes = [low + (high - low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    points = [(x, polynomial.function(x), polynomial.weight(x)) for x in nodes]
    moments = [mp.fsum(w * w * x**k for x, _, w in points) for k in range(64)]
    targets = [mp.fsum(w * w * x**k * y for x, y, w in points) for k in range(32)]

    for terms in range(2, 32):
        fixed = []
        while len(fixed) < terms:
            free = range(len(fixed), terms)
            gram = mp.matrix([[moments[i + j] for j in free] for i in free])
            rest = [targets[i] - mp.fdot(fixed, moments[i:]) for i in free]
            fixed.append(rounded(mp.lu_solve(gram, rest)[0], bits))
        error = max(abs(mp.polyval(fixed[::-1], x) - y) * w for x, y, w in points) * 2**bits
        if error <= polynomial.tolerance:
            print(f"{polynomial.name}, {bits} bits: {terms} terms, error {mp.nstr(error, 2)}")
            return fixed
    raise ValueError(f"{polynomial.name} does not reach its tolerance")


def literal(value, bits):
    """The shortest decimal that reads back as `value`."""
    value = float(value)
    if bits == DOUBLE:
        return repr(value)
    candidates = (float(f"{value:.{digits}e}") for digits in range(9))
    return repr(next(c for c in candidates if struct.pack("f", c) == struct.pack("f", value)))


def evaluation(coefficients, bits):
    """Horner's rule in x², which halves the chain of dependent steps.

    The constant term is added last, so that only one rounding is of its size.
    """
    first, *rest = [literal(c, bits) for c in coefficients]
    pairs = [rest[i : i + 2] for i in range(0, len(rest), 2)]
    steps = [pair[0] if len(pair) == 1 else f"x * {pair[1]} + {pair[0]}" for pair in pairs]
    lines = [f"let x = x as f{32 if bits == SINGLE else 64};"]
    if len(steps) > 1:
        lines.append("let square = x * x;")
    lines.append(f"let p = {steps.pop()};")
    lines += [f"let p = p * square + ({step});" for step in reversed(steps)]
    lines.append(f"(p * x + {first}) as T")
    return "\n".join(lines).replace("+ -", "- ")


def polynomials():
    yield "use outboard_macros::math_helper;\n\nuse crate::Float;"
    for p in POLYNOMIALS:
        single, double = (evaluation(fit(p, bits), bits) for bits in (SINGLE, DOUBLE))
        yield (
            f"/// {p.doc}\n#[math_helper]\npub fn {p.name}<T: Float>(x: T) -> T {{\n"
            f"if const {{ T::BITS == 32 }} {{\n{single}\n}} else {{\n{double}\n}}\n}}"
        )


def parts(value, bits, last_places):
    """Parts that sum to `value`: one ending at each binary place, and what then remains."""
    for place in last_places:
        part = mp.nint(value * 2**place) / 2**place
        value -= part
        yield part
    yield rounded(value, bits)


def constants():
    def split(name, doc, value, single_places, double_places):
        single = [literal(part, SINGLE) for part in parts(value, SINGLE, single_places)]
        double = [literal(part, DOUBLE) for part in parts(value, DOUBLE, double_places)]
        suffixes = ["HIGH", "LOW"] if len(single) == 2 else "1234"
        return f"/// {doc}\n" + "\n".join(
            f"pub const {name}_{suffix}: f64 = Self::either({a}, {b});"
            for suffix, a, b in zip(suffixes, single, double)
        )

    short = "in parts, the first short enough to multiply exactly"
    yield "#![allow(clippy::approx_constant, reason = \"they are parts of those constants\")]"
    yield "use super::bits::Format;\nuse crate::Float;"
    yield "impl<T: Float> Format<T> {\n" + "\n".join([
        split("LN_2", f"`ln(2)` {short} by an exponent.", mp.ln2, [15], [42]),
        split("LOG10_2", f"`log10(2)` {short} by an exponent.", mp.log10(2), [16], [42]),
        split("LOG2_E", f"`log2(e)` {short} by half a float.", 1 / mp.ln2, [11], [25]),
        split("LOG10_E", f"`log10(e)` {short} by half a float.", 1 / mp.ln10, [13], [27]),
        split("LN_ROOT_PI", "`ln(√π)`, to twice the precision.", mp.log(mp.pi) / 2, [24], [53]),
        split("HALF_PI", "π/2, to twice the precision.", mp.pi / 2, [23], [52]),
        split(
            "QUARTER_TURN",
            "π/2 in parts, all but the last short enough to multiply exactly by 2¹² or 2²⁰.",
            mp.pi / 2, [11, 24, 37], [32, 53, 86],
        ),
    ]) + "\n}"

    count = 38
    with mp.workprec(32 * count + 64):
        digits = int(mp.ldexp(2 / mp.pi, 32 * count))
    words = [0, 0] + [digits >> 32 * i & 0xFFFFFFFF for i in reversed(range(count))]
    yield (
        "/// The bits of 2/π, from 64 places before the point.\n"
        f"pub const TWO_OVER_PI: [u32; {len(words)}] = [{', '.join(f'{w:#010x}' for w in words)}];"
    )


def write(name, doc, items):
    path = Path(__file__).with_name(name)
    text = "\n\n".join([f"//! {doc} Written by `derive.py`: change that, not this.", *items])
    path.write_text(text + "\n", encoding="utf-8")
    subprocess.run(["rustfmt", "--edition", "2024", path], check=True)


if __name__ == "__main__":
    write("constants.rs", "Constants beyond a float's precision.", constants())
    write("polynomials.rs", "The approximations.", polynomials())
