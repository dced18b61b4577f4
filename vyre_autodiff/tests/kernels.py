"""Kernels that several files of tests use."""

import vyre_core as vy


@vy.kernel
def square(x: vy.Read[vy.f64], y: vy.Write[vy.f64]):
    i = vy.index()
    y[i] = x[i] * x[i]


@vy.kernel
def scale(x: vy.ReadWrite[vy.f64], factor: vy.f64):
    x[vy.index()] *= factor


@vy.kernel
def total(x: vy.Read[vy.f64], loss: vy.ReadWrite[vy.f64]):
    loss[0] += x[vy.index()]


@vy.kernel
def react(old: vy.Read[vy.f64], new: vy.Write[vy.f64], rate: vy.Read[vy.f64]):
    i, u = vy.index(), vy.wrapped(old)
    new[i] = u[i] + rate[i] * (u[i - 1] - 2 * u[i] + u[i + 1]) + 0.01 * u[i] * (1 - u[i])
