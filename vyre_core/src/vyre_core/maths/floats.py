"""The functions of floats, each made from its factory."""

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

exp = for_both_types("exp", exponential.make_exp)
log = for_both_types("log", logarithm.make_log)
sin = for_both_types("sin", trigonometric.make_sin)
cos = for_both_types("cos", trigonometric.make_cos)
tanh = for_both_types("tanh", exponential.make_tanh)
pow = for_both_types("pow", power.make_pow)
tan = for_both_types("tan", trigonometric.make_tan)
asin = for_both_types("asin", inverse_trigonometric.make_asin)
acos = for_both_types("acos", inverse_trigonometric.make_acos)
atan = for_both_types("atan", inverse_trigonometric.make_atan)
atan2 = for_both_types("atan2", inverse_trigonometric.make_atan2)
sinh = for_both_types("sinh", hyperbolic.make_sinh)
cosh = for_both_types("cosh", hyperbolic.make_cosh)
exp2 = for_both_types("exp2", exponential.make_exp2)
expm1 = for_both_types("expm1", exponential.make_expm1)
log2 = for_both_types("log2", logarithm.make_log2)
log10 = for_both_types("log10", logarithm.make_log10)
log1p = for_both_types("log1p", logarithm.make_log1p)
hypot = for_both_types("hypot", roots.make_hypot)
cbrt = for_both_types("cbrt", roots.make_cbrt)
erf = for_both_types("erf", error_function.make_erf)
erfc = for_both_types("erfc", error_function.make_erfc)
lerp = for_both_types("lerp", elementary.make_lerp)
rsqrt = for_both_types("rsqrt", elementary.make_rsqrt)

# Kernels reach these through `math.fmod`, `%` and `//`.
fmod = for_both_types("fmod", remainder.make_fmod)
modulo = for_both_types("modulo", remainder.make_modulo)
floor_quotient = for_both_types("floor_quotient", remainder.make_floor_quotient)
