#!/usr/bin/env python3
"""Prints the greatest error of each `f64` function, against MPFR at 120 bits. Needs gmpy2.

Its arguments are the files that the dense tests leave: target/tmp/*.samples.
"""

import math
import struct
import sys
from pathlib import Path

import gmpy2

gmpy2.get_context().precision = 120
RENAMED = {"exp_m1": gmpy2.expm1, "ln": gmpy2.log, "ln_1p": gmpy2.log1p}
OF_TWO = {"powf": lambda x, y: gmpy2.mpfr(x) ** y, "atan2": gmpy2.atan2, "hypot": gmpy2.hypot}


def errors(path):
    name = path.stem
    of_one = RENAMED.get(name) or getattr(gmpy2, name, None)
    reference = OF_TWO.get(name, lambda x, _: of_one(x))
    for x, y, got in struct.iter_unpack("3d", path.read_bytes()):
        # The Rust test has checked infinities and NaN.
        if math.isfinite(got):
            truth = reference(x, y)
            exponent = max(gmpy2.get_exp(truth), -1021) if truth else -1021
            yield float(abs(got - truth) / gmpy2.exp2(exponent - 53)), x, y


for path in map(Path, sys.argv[1:]):
    error, x, y = max(errors(path))
    print(f"{path.stem}, f64: {error:.2f} ulp at {x!r}, {y!r}")
