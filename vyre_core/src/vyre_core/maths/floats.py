"""The functions of floats, each made from its factory."""

from vyre_core.lang.signatures import Analytic, OfThree, OfTwo, Real
from vyre_core.maths import (
    elementary,
    error_function,
    exponential,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    power,
    remainder,
    roots,
    trigonometric,
)
from vyre_core.maths.library import for_both_types

exp: Analytic = for_both_types("exp", exponential.make_exp)
log: Analytic = for_both_types("log", logarithm.make_log)
sin: Analytic = for_both_types("sin", trigonometric.make_sin)
cos: Analytic = for_both_types("cos", trigonometric.make_cos)
tanh: Analytic = for_both_types("tanh", exponential.make_tanh)
pow: OfTwo = for_both_types("pow", power.make_pow)
tan: Analytic = for_both_types("tan", trigonometric.make_tan)
asin: Real = for_both_types("asin", inverse_trigonometric.make_asin)
acos: Real = for_both_types("acos", inverse_trigonometric.make_acos)
atan: Real = for_both_types("atan", inverse_trigonometric.make_atan)
atan2: OfTwo = for_both_types("atan2", inverse_trigonometric.make_atan2)
sinh: Analytic = for_both_types("sinh", hyperbolic.make_sinh)
cosh: Analytic = for_both_types("cosh", hyperbolic.make_cosh)
exp2: Real = for_both_types("exp2", exponential.make_exp2)
expm1: Real = for_both_types("expm1", exponential.make_expm1)
log2: Real = for_both_types("log2", logarithm.make_log2)
log10: Real = for_both_types("log10", logarithm.make_log10)
log1p: Real = for_both_types("log1p", logarithm.make_log1p)
hypot: OfTwo = for_both_types("hypot", roots.make_hypot)
cbrt: Real = for_both_types("cbrt", roots.make_cbrt)
erf: Real = for_both_types("erf", error_function.make_erf)
erfc: Real = for_both_types("erfc", error_function.make_erfc)
lerp: OfThree = for_both_types("lerp", elementary.make_lerp)
rsqrt: Real = for_both_types("rsqrt", elementary.make_rsqrt)

# Kernels reach these through `math.fmod`, `%` and `//`.
fmod: OfTwo = for_both_types("fmod", remainder.make_fmod)
modulo: OfTwo = for_both_types("modulo", remainder.make_modulo)
floor_quotient: OfTwo = for_both_types("floor_quotient", remainder.make_floor_quotient)
