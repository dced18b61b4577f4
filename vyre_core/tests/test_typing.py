"""A type checker understands the kernel language's values."""

import subprocess
import sys

import pytest

SAMPLE = """
from typing import Any, NamedTuple

import vyre_core as vy

vec3d: Any = vy.vec(3, vy.f64)


class Cloud(NamedTuple):
    x: vy.Read[vy.vec3]
    spin: vy.ReadWrite4[vy.mat3]
    wide: vy.Write[vec3d]
    pull: vy.vec3


@vy.func
def turned(m: vy.mat3, v: vy.vec3) -> vy.vec3:
    m = vy.inverse(m.T @ vy.mat3.identity()) / vy.det(m) + vy.transpose(vy.outer(v, m[0]))
    return m @ vy.normalize(vy.cross(v, (0, 0, 1))) * vy.dot(v, -v) - 2 * v + vy.length(v)


@vy.kernel
def mixed(c: Cloud, z: vy.Write[vy.c64], h: vy.ReadWrite[vy.f16], b: vy.Read[vy.bf16]) -> None:
    i, j, k, m = vy.index()
    tile = vy.shared(vy.vec2, 8)
    v = turned(c.spin[i, j, k, m], vy.padded(c.x, c.pull)[i] + c.pull)
    x, y, _ = vy.exp(abs(vy.clamp(vy.sqrt(v), 0, 1))) + vy.lerp(v, v, 0.5) + vy.max(v, 0)
    v.x += tile[0].y + vy.sin(x) + vy.floor(y)
    c.spin[i, j, k, m][0, 1] = v[2]
    c.wide[i] = vec3d(vy.vec4(v, 1)[:3])
    vy.atomic_add(c.spin, (i, j, k, m), vy.mat3(1))
    z[i] = vy.exp(vy.c64(x, y) * 1j).conjugate()
    h[i] += vy.f16(b[i] * z[i].real)
    h[i] = (v * v).sum() + v.dot(v) + c.spin[i, j, k, m].trace() + v.max()
    h[i] = v  # wrong
    h[i] = z[i]  # wrong
    h[i] = vy.exp(v)  # wrong
    c.x[i] = v  # wrong
    c.spin[i, j, k] = vy.mat3()  # wrong
    turned(v, v)  # wrong
    print(v.u, c.y)  # wrong


with vy.open_backend() as backend:
    x = backend.full(4, vy.vec3(1, 2, 3), vy.vec3)
    spin, wide = backend.zeros((1, 1, 1, 1), vy.mat3), backend.empty(4, vec3d)
    cloud = Cloud(x, spin, wide, vy.vec3(0, 0, -1))
    mixed(cloud, backend.array([1j], vy.c64), x.astype(vy.f16), backend.zeros(1, vy.bool8))
"""


@pytest.mark.slow
def test_mypy_takes_the_values_and_finds_their_misuse(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(SAMPLE)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    found = {int(line.split(":")[1]) for line in output.splitlines() if ": error" in line}
    wrong = {k for k, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, output
