"""The kernels in Triton. A program handles BLOCK elements; loops that diverge run under a mask."""

# These functions are in the peer's own language, whose annotations are not Python's types.
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def elements(BLOCK: tl.constexpr):
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def fill_exact(value, x, BLOCK: tl.constexpr):
    tl.store(x + elements(BLOCK), value)


@triton.jit
def saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < n
    tl.store(y + i, a * tl.load(x + i, live) + tl.load(y + i, live), live)


@triton.jit
def jacobi(src, dst, w, BLOCK: tl.constexpr):
    j = 1 + elements(BLOCK)
    live = j < w - 1
    at = (1 + tl.program_id(1)) * w + j
    vertical = tl.load(src + (at - w), live) + tl.load(src + (at + w), live)
    tl.store(dst + at, 0.25 * (vertical + tl.load(src + (at - 1), live) + tl.load(src + (at + 1), live)), live)


@triton.jit
def dot(x, y, total, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < n
    tl.atomic_add(total, tl.sum(tl.load(x + i, live, 0.0) * tl.load(y + i, live, 0.0)), sem="relaxed")


@triton.jit
def max_abs(x, peak, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    tl.atomic_max(peak, tl.max(tl.abs(tl.load(x + i, i < n, 0.0))), sem="relaxed")


@triton.jit
def histogram(pixels, counts, n, BLOCK: tl.constexpr):
    table = tl.zeros([256], tl.int32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        i = start + tl.arange(0, BLOCK)
        table += tl.histogram(tl.load(pixels + i, i < n).to(tl.int32), 256, mask=i < n)
    tl.atomic_add(counts + tl.arange(0, 256), table, sem="relaxed")


@triton.jit
def normal_cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * tl.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * tl.exp(-0.5 * d * d) * series
    return tl.where(d > 0.0, 1.0 - tail, tail)


@triton.jit
def black_scholes(rate, sigma, spots, strikes, years, call, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < n
    spot = tl.load(spots + i, live)
    strike = tl.load(strikes + i, live)
    term = tl.load(years + i, live)
    spread = sigma * tl.sqrt(term)
    d1 = (tl.log(spot / strike) + (rate + 0.5 * sigma * sigma) * term) / spread
    discounted = strike * tl.exp(-rate * term)
    tl.store(call + i, spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread), live)


@triton.jit
def mandelbrot(limit, escape, h, w, BLOCK: tl.constexpr):
    i = tl.program_id(1)
    j = elements(BLOCK)
    cx = -2.0 + 3.0 * j.to(tl.float32) / w
    cy = -1.25 + 2.5 * i.to(tl.float32) / h
    x = tl.zeros([BLOCK], tl.float32)
    y = tl.zeros([BLOCK], tl.float32)
    steps = tl.zeros([BLOCK], tl.int32)
    going = (j < w) & (limit > 0)
    while tl.max(going.to(tl.int32)) > 0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        steps += going.to(tl.int32)
        going = going & (steps < limit) & (x * x + y * y <= 4.0)
    tl.store(escape + (i * w + j), steps, j < w)


@triton.jit
def nbody(softening, pos, mass, acc, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < n
    x = tl.load(pos + 3 * i, live)
    y = tl.load(pos + 3 * i + 1, live)
    z = tl.load(pos + 3 * i + 2, live)
    ax = tl.zeros([BLOCK], tl.float32)
    ay = tl.zeros([BLOCK], tl.float32)
    az = tl.zeros([BLOCK], tl.float32)
    for j in range(n):
        dx = tl.load(pos + 3 * j) - x
        dy = tl.load(pos + 3 * j + 1) - y
        dz = tl.load(pos + 3 * j + 2) - z
        inverse = tl.rsqrt(dx * dx + dy * dy + dz * dz + softening)
        pull = tl.load(mass + j) * inverse * inverse * inverse
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    tl.store(acc + 3 * i, ax, live)
    tl.store(acc + 3 * i + 1, ay, live)
    tl.store(acc + 3 * i + 2, az, live)


@triton.jit
def spmv(row_start, column, value, x, y, rows, BLOCK: tl.constexpr):
    row = elements(BLOCK)
    live = row < rows
    start = tl.load(row_start + row, live, 0)
    length = tl.load(row_start + row + 1, live, 0) - start
    total = tl.zeros([BLOCK], tl.float64)
    for k in range(tl.max(length)):
        more = k < length
        at = tl.load(column + (start + k), more, 0)
        total += tl.load(value + (start + k), more, 0.0) * tl.load(x + at, more, 0.0)
    tl.store(y + row, total, live)


@triton.jit
def load3(array, at, stride, live):
    return tl.load(array + at, live), tl.load(array + (at + stride), live), tl.load(array + (at + 2 * stride), live)


@triton.jit
def store3(array, at, stride, x, y, z, live):
    tl.store(array + at, x, live)
    tl.store(array + (at + stride), y, live)
    tl.store(array + (at + 2 * stride), z, live)


@triton.jit
def llg_torque(alpha, m, field, torque, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < n
    mx, my, mz = load3(m, i, n, live)
    hx, hy, hz = load3(field, i, n, live)
    px = my * hz - mz * hy
    py = mz * hx - mx * hz
    pz = mx * hy - my * hx
    scale = -1.0 / (1.0 + alpha * alpha)
    tx = scale * (px + alpha * (my * pz - mz * py))
    ty = scale * (py + alpha * (mz * px - mx * pz))
    tz = scale * (pz + alpha * (mx * py - my * px))
    store3(torque, i, n, tx, ty, tz, live)


@triton.jit
def spline(cell):
    base = tl.floor(cell - 0.5)
    offset = cell - base
    low = 0.5 * (1.5 - offset) * (1.5 - offset)
    middle = 0.75 - (offset - 1.0) * (offset - 1.0)
    high = 0.5 * (offset - 0.5) * (offset - 0.5)
    return base.to(tl.int32), (low, middle, high)


@triton.jit
def particles_to_grid(particle_mass, pos, vel, momentum, mass, n, g, BLOCK: tl.constexpr):
    p = elements(BLOCK)
    live = p < n
    pair = 2 * p[:, None] + tl.arange(0, 2)[None, :]
    x, y = tl.split(tl.load(pos + pair, live[:, None]))
    vx, vy = tl.split(tl.load(vel + pair, live[:, None]))
    i, weight_x = spline(x * g)
    j, weight_y = spline(y * g)
    for a in tl.static_range(3):
        for b in tl.static_range(3):
            share = weight_x[a] * weight_y[b] * particle_mass
            node = (i + a) * g + j + b
            tl.atomic_add(momentum + 2 * node, share * vx, live, sem="relaxed")
            tl.atomic_add(momentum + (2 * node + 1), share * vy, live, sem="relaxed")
            tl.atomic_add(mass + node, share, live, sem="relaxed")


@triton.jit
def matmul(a, b, c, k, n, BLOCK: tl.constexpr):
    t = tl.arange(0, BLOCK)
    i = (tl.program_id(1) * BLOCK + t)[:, None]
    j = elements(BLOCK)[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, k, BLOCK):
        a_tile = tl.load(a + (i * k + start + t[None, :]))
        b_tile = tl.load(b + ((start + t[:, None]) * n + j))
        total = tl.dot(a_tile, b_tile, total, input_precision="ieee")
    tl.store(c + (i * n + j), total)


@triton.jit
def group_offsets(lengths, offsets, groups, BLOCK: tl.constexpr):
    carried = tl.zeros([], tl.int64)
    tl.store(offsets, carried)
    for start in range(0, groups, BLOCK):
        g = start + tl.arange(0, BLOCK)
        length = tl.load(lengths + g, g < groups, 0)
        tl.store(offsets + g + 1, carried + tl.cumsum(length), g < groups)
        carried += tl.sum(length)


@triton.jit
def clear_count(count, BLOCK: tl.constexpr):
    tl.store(count, 0)


@triton.jit
def select_above(threshold, x, count, kept, n, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    value = tl.load(x + i, i < n)
    keep = (i < n) & (value > threshold)
    ones = keep.to(tl.int32)
    first = tl.atomic_add(count, tl.sum(ones), sem="relaxed")
    tl.store(kept + (first + tl.cumsum(ones) - 1), value, keep)


@triton.jit
def scale_kept(count, kept, BLOCK: tl.constexpr):
    i = elements(BLOCK)
    live = i < tl.load(count)
    tl.store(kept + i, 2.0 * tl.load(kept + i, live), live)


@triton.jit
def rigid_step(
    dt, gravity, inv_mass, inertia, damping, restitution, radius, active, floor_height, force, torque,
    pos, vel, spin, quat, energy, touching, envs, BLOCK: tl.constexpr,
):  # fmt: skip
    link = tl.program_id(1)
    e = elements(BLOCK)
    live = tl.load(active + e, e < envs, 0) != 0
    at = link * 3 * envs + e
    keep = 1.0 - dt * tl.load(damping + link)
    lightness = tl.load(inv_mass + link)
    ix, iy, iz = load3(inertia, 3 * link, 1, None)

    sx, sy, sz = load3(spin, at, envs, live)
    tx, ty, tz = load3(torque, at, envs, live)
    wx = keep * (sx + dt * (tx - (iz - iy) * sy * sz) / ix)
    wy = keep * (sy + dt * (ty - (ix - iz) * sz * sx) / iy)
    wz = keep * (sz + dt * (tz - (iy - ix) * sx * sy) / iz)
    vx, vy, vz = load3(vel, at, envs, live)
    fx, fy, fz = load3(force, at, envs, live)
    vx = keep * (vx + dt * (fx * lightness))
    vy = keep * (vy + dt * (fy * lightness))
    vz = keep * (vz + dt * (fz * lightness - gravity))
    px, py, pz = load3(pos, at, envs, live)
    px += dt * vx
    py += dt * vy
    pz += dt * vz
    rest = tl.load(floor_height + e, live) + tl.load(radius + link)
    contact = pz < rest
    pz = tl.where(contact, rest, pz)
    vz = tl.where(contact, tl.load(restitution + link) * tl.abs(vz), vz)
    tl.store(touching + (link * envs + e), contact.to(tl.uint8), live)

    h = 0.5 * dt
    at_quat = link * 4 * envs + e
    q0 = tl.load(quat + at_quat, live)
    q1, q2, q3 = load3(quat, at_quat + envs, envs, live)
    r0 = q0 - h * (q1 * wx + q2 * wy + q3 * wz)
    r1 = q1 + h * (q0 * wx + q2 * wz - q3 * wy)
    r2 = q2 + h * (q0 * wy + q3 * wx - q1 * wz)
    r3 = q3 + h * (q0 * wz + q1 * wy - q2 * wx)
    unit = tl.rsqrt(r0 * r0 + r1 * r1 + r2 * r2 + r3 * r3)
    tl.store(quat + at_quat, unit * r0, live)
    store3(quat, at_quat + envs, envs, unit * r1, unit * r2, unit * r3, live)

    store3(pos, at, envs, px, py, pz, live)
    store3(vel, at, envs, vx, vy, vz, live)
    store3(spin, at, envs, wx, wy, wz, live)
    kinetic = 0.5 * ((vx * vx + vy * vy + vz * vz) / lightness + ix * wx * wx + iy * wy * wy + iz * wz * wz)
    tl.store(energy + (link * envs + e), kinetic, live)
