"""The source of random kernels. Every function gets arguments inside its domain."""

import re

PRELUDE = """
vec2, vec3, mat2 = vy.vec(2, vy.f64), vy.vec(3, vy.f64), vy.mat(2, 2, vy.f64)

@vy.func
def ramp(x, top):
    if x < 0:
        return 0.25 * x
    if x > top:
        return top + 0.5 * (x - top)
    return x

@vy.func
def both(x, y):
    return x * y, x - y

@vy.func
def halved(x):
    for _ in range(40):
        if abs(x) < 0.31:
            return x * x
        x = 0.6 * x
    return x
"""

# R is a real number, P one above 1/2, U one between -1 and 1, and C a condition. V is a vector,
# M a matrix, and Z a complex number. T stands for one real number in all its places.
ARITHMETIC = ["(R + R)", "(R - R)", "(R * R)", "(R * R)", "(R / P)", "(-R)", "(0.5 * R)"]
REALS = [
    *(f"vy.{name}(R)" for name in ("sin", "cos", "tanh", "atan", "erf", "erfc")),
    *(f"vy.{name}(U)" for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tan", "asin", "acos")),
    *(f"vy.{name}(P)" for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt")),
    *(f"(vy.{name}(R) + R)" for name in ("floor", "ceil", "trunc", "round", "sign")),
    *("vy.pow(P, U)", "(P ** U)", "(R ** 2)", "(U ** 3)", "(P ** -2)", "(P ** 0.5)"),
    *("vy.hypot(R, P)", "vy.atan2(R, P)", "vy.atan2(P, R)", "vy.copysign(R, R)", "abs(R)"),
    *("vy.fma(R, R, R)", "vy.lerp(R, R, R)", "vy.clamp(R, -0.4, P)", "min(R, R)", "max(R, R)"),
    *("(3 * R % P)", "(3 * R // P + R)", "math.fmod(3 * R, P)", "(R if C else R)"),
    *("vy.select(C, R, R)", "ramp(R, P)", "halved(R)", "(vy.log(T) if T > 0.2 else R)"),
    *("(vy.sqrt(-T) if T < -0.2 else R)", "(1 / max(T, 0.0) if T > 0.3 else R)"),
]
COMPOUND = [
    *("vy.dot(V, V)", "V.y", "vy.length(V + vec3(3.1, 0, 0))", "V[I % 3]", "vy.det(M)"),
    *("(M @ vec2(R, R)).x", "M[1, I % 2]", "Z.real", "Z.imag", "abs(Z + 2.5j)"),
]
FORMS = {
    "V": [
        *("(V + V)", "(V * V)", "(R * V)", "(V / P)", "vy.cross(V, V)"),
        "vy.normalize(V + vec3(0, 3.1, 0))",
    ],
    "M": [
        *("(M @ M)", "(M - M)", "vy.transpose(M)", "vy.outer(vec2(R, R), vec2(R, R))"),
        "vy.inverse(M + mat2(4.1, 0, 0, 4.2))",
    ],
    "Z": [
        *("(Z * Z)", "(Z - Z)", "(Z / complex(P, R))", "(R * Z)", "Z.conjugate()", "(Z ** 2)"),
        *(f"vy.{name}(complex(U, U))" for name in ("exp", "sin", "cos", "tan")),
        *(f"vy.{name}(complex(U, U))" for name in ("sinh", "cosh", "tanh")),
        *("vy.log(complex(R, P))", "vy.sqrt(complex(R, -P))", "(complex(P, R) ** complex(U, U))"),
    ],
    "P": ["(0.6 + R ** 2)", "(0.7 + abs(R))"],
    "U": ["(0.9 * T / (1 + abs(T)))", "vy.clamp(0.5 * R, -0.9, 0.9)"],
    "C": ["R > R", "R < 0.13", "R >= -0.21", "I % 2 == 0", "(R > 0.11 or I % 3 == 1)"],
}
_BUILT = {"V": "vec3(R, R, R)", "M": "mat2(R, R, R, R)", "Z": "complex(R, R)"}
TYPES = {"R": "vy.f64", "V": "vec3", "M": "mat2", "Z": "vy.c128"}


class Body:
    """Writes the statements of one kernel. `leaf` gives the text of an input of some kind.

    `effect` gives lines that write to memory. `used` gains each form that is chosen.
    """

    def __init__(self, rng, places, leaf, effect, used):
        self._rng, self._leaf, self._effect, self._used = rng, leaf, effect, used
        self.variables, self._integers, self._locals, self._serial = [], list(places), [], 0

    def spelled(self, form, depth=1):
        """The form, with a random expression for each of its letters."""
        same = self.expression("R", 0) if re.search(r"\bT\b", form) else ""
        return re.sub(
            r"\b[RPUCVMZTI]\b",
            lambda found: same if found[0] == "T" else self.expression(found[0], depth),
            form,
        )

    def expression(self, kind, depth):
        rng = self._rng
        if kind == "I":
            return self._integer()
        if kind in TYPES and (depth <= 0 or rng.random() < 0.15):
            if kind == "R" and self.variables and rng.random() < 0.55:
                if self._locals and rng.random() < 0.4:
                    return f"{rng.choice(self._locals)}[{self._integer()} % 3]"
                return rng.choice(self.variables)
            return self._leaf(kind) or self.spelled(_BUILT[kind], 0)
        forms = FORMS.get(kind) or rng.choices([ARITHMETIC, REALS, COMPOUND], [9, 8, 2])[0]
        self._used.add(form := rng.choice(forms))
        return self.spelled(form, depth - (forms is not COMPOUND) if kind != "C" else 0)

    def _integer(self):
        rng = self._rng
        if self.variables and rng.random() < 0.1:
            return f"int(2.3 * abs({rng.choice(self.variables)}))"
        if rng.random() < 0.15:
            return f"int(vy.round_index({rng.choice(['', '', '1', '2'])}))"
        return f"({rng.choice(self._integers)} + {rng.randrange(3)})"

    def _name(self, stem):
        self._serial += 1
        return f"{stem}{self._serial}"

    def define(self):
        line = f"{(name := self._name('r'))} = vy.f64({self.expression('R', 1)})"
        self.variables.append(name)
        return [line]

    def block(self, count, depth, in_loop=False):
        scope = list(self.variables), list(self._integers), list(self._locals)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop)]
        self.variables, self._integers, self._locals = scope
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop=False):
        rng, target = self._rng, self._rng.choice(self.variables)
        weights = {"assign": 5, "define": 1, "effect": 2, "local": 2, "pair": 0.5, "return": 0.3}
        weights |= {"if": 2, "for": 3, "while": 1} if depth else {}
        weights |= {"break": 1.5, "continue": 1.5} if in_loop else {}
        (kind,) = rng.choices(list(weights), list(weights.values()))
        self._used.add(kind)
        if kind == "assign":
            form = rng.choice(["# = R", "# += 0.4 * R", "# *= U", "# = 0.5 * # - U"])
            return [self.spelled(form.replace("#", target), rng.randint(1, 2))]
        if kind == "pair":
            return [self.spelled(f"{target}, {rng.choice(self.variables)} = both(R, R)", 0)]
        if kind in ("return", "break", "continue"):
            return [self.spelled("if C:"), f"    {kind}"]
        if kind == "if":
            lines = [self.spelled("if C:"), *self.block(rng.randint(1, 2), depth - 1, in_loop)]
            return lines + (["else:", *self.block(1, depth - 1, in_loop)] * (rng.random() < 0.5))
        if kind == "local":
            return self._local()
        if kind in ("for", "while"):
            return self._loop(kind, target, depth)
        return self.define() if kind == "define" else self._effect()

    def _local(self):
        lines = []
        if not self._locals:
            name = self._name("own")
            lines = [f"{name} = vy.local(vy.f64, 3)", self.spelled(f"{name}[1] = R")]
            self._locals.append(name)
        at, op = self._rng.choice(["0", "2", "I % 3", "I % 3"]), self._rng.choice(["=", "+=", "*="])
        return [*lines, self.spelled(f"{self._locals[0]}[{at}] {op} R")]

    def _loop(self, kind, target, depth):
        rng, counter = self._rng, self._name("n")
        if kind == "for":
            span = rng.choice(["2", "3", "I % 4", "1, 2 + I % 3", "I % 3, -1, -1", "0, 5, 2", "34"])
            head = [self.spelled(f"for {counter} in range({span}):")]
            head += [f"    if {counter} > 2:", "        break"] * (span == "34")
        else:
            test = rng.choice([f"abs({target}) > 0.23 and ", f"{target} < 0.77 and ", ""])
            head = [f"{counter} = 0", f"while {test}{counter} < 3:", f"    {counter} += 1"]
        self._integers.append(counter)
        lines = self.block(rng.randint(1, 3), depth - 1, True)
        lines += [self.spelled(f"    {target} = 0.6 * {target} + 0.3 * R", 0)]
        self._integers.pop()
        return head + lines
