"""Ten more workloads, in shapes that suit no vector unit: odd lengths, short axes, chained scans."""

import functools

from lx_gpu_check.workloads import F32, F64, Workload, workload

AWKWARD: list[Workload] = []
awkward = functools.partial(workload, into=AWKWARD)


@awkward("map", F32, (3001, 2999), (2999,), (3001, 1))
def odd_broadcast(xp, x, gain, shift):
    return (xp.maximum(x * gain + shift, 0.01 * x),)


@awkward("map", F32, (251, 253, 255))
def stencil_3d(xp, u):
    centre = u[1:-1, 1:-1, 1:-1]
    along_x = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
    along_y = u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    along_z = u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
    return (centre + 0.1 * (along_x + along_y + along_z - 6 * centre),)


@awkward("map", F32, (1999, 2003, 3), (3,), (3,), low=0.1)
def rgb_gamma(xp, image, gain, offset):
    return (xp.exp(0.45 * xp.log(image * gain + offset)),)


@awkward("map", F64, (10_000_019,))
def strided_pairs(xp, x):
    return (xp.sqrt(x[:-1:2] ** 2 + x[1::2] ** 2),)


@awkward("reduce", F32, (4_000_037, 3))
def unit_vectors(xp, v):
    return (v / xp.sqrt(xp.sum(v * v, axis=-1, keepdims=True)),)


@awkward("reduce", F32, (1_000_003, 10))
def softmax_of_ten(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return (e / xp.sum(e, axis=-1, keepdims=True),)


@awkward("reduce", F32, (129, 63, 45, 45))
def channel_moments(xp, x):
    return xp.mean(x, axis=(0, 2, 3)), xp.mean(x * x, axis=(0, 2, 3))


@awkward("reduce", F64, (1_000_003, 10))
def narrow_columns(xp, x):
    return xp.sum(xp.abs(x), axis=0), xp.max(x, axis=0)


@awkward("scan", F64, (7_000_003,), low=0)
def double_integral(xp, acceleration):
    return (1e-6 * xp.cumsum(1e-6 * xp.cumsum(acceleration)),)


@awkward("scan", F32, (61, 509, 501), low=0)
def summed_area(xp, images):
    return (xp.cumsum(xp.cumsum(images, axis=1), axis=2),)
