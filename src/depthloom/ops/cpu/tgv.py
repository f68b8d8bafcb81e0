"""The fused primal-dual solver and its backward pass.

A step of row y needs only rows y − 1 to y + 1, so all steps run in one sweep down the image, each a row behind the
previous step, in a ring buffer that stays in the cache. The backward pass solves each image again to get every step, so
autograd holds nothing but the inputs.

A *line* holds the values of one image row: an array of channels × width, padded with zeros.
"""

import numpy as np

from depthloom.ops.cpu.lanes import LANES, Lanes, load, shift, sqrt, store, total, where_above, zeros
from depthloom.ops.cpu.runtime import Arrays, empty, inlined, kernel, run_in_bands

# The channels of a line of inputs, or of their gradients. INNER is a mask: 1 in every image column but the last.
G, HX, HY, K, WEIGHT, INNER = range(INPUTS := 6)
# The channels of a line of variables, or of their adjoints (gradients). QXY is the dual of ∂vy/∂x. FLOW_Y is (T p)ʸ.
U, VX, VY, U_BAR, VX_BAR, VY_BAR, PX, PY, QXX, QXY, QYX, QYY, FLOW_Y = range(VARIABLES := 13)
# A line of adjoints reuses channels for the gradients of the numerator of u⁺, of v⁺, and of r = ∇ū − v̄.
NUMERATOR, VX_NEXT, VY_NEXT, RX, RY = U_BAR, VX_BAR, VY_BAR, FLOW_Y, VARIABLES
# The columns of `rates`.
P_RATE, Q_RATE, U_RATE, PULL, V_RATE_P, V_RATE_Q, THETA = range(7)


def tgv_fused(g: np.ndarray, edges: Arrays, rates: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """The diffusion tensor T = I − k · h hᵀ is computed per pixel and never stored."""
    maps, u = (g, *edges, np.ones_like(g) if weight is None else weight), empty(*g.shape)
    run_in_bands(_solve_rows, len(g) * g.shape[2], g.shape[3], maps, rates, u)
    return u


def tgv_backward(gradient: np.ndarray, maps: Arrays, rates: np.ndarray) -> Arrays:
    """The gradients of `maps` (g, h, k and the weight), and then of `rates`."""
    batch, _, height, width = gradient.shape
    to_maps, to_rates = tuple(empty(*each.shape) for each in maps), np.zeros((batch, *rates.shape))
    run_in_bands(_differentiate_images, batch, height * width, maps, rates, gradient, to_maps, to_rates)
    return *to_maps, to_rates.sum(0).astype(np.float32)


def _lines(*shape: int, width: int) -> np.ndarray:
    """Allocate zeroed lines aligned to 64 bytes, padded so that a vector load at x + 1 stays in bounds."""
    shape = *shape, (-(-width // LANES) + 1) * LANES
    memory = np.zeros(np.prod(shape) + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    return memory[skip : skip - LANES].reshape(shape)


def _solve_rows(start: int, stop: int, maps: Arrays, rates: np.ndarray, u: np.ndarray) -> None:
    height, width = u.shape[2:]
    ring = min(len(rates) + 2, height)
    given, state = _lines(ring, INPUTS, width=width), _lines(1, ring + 1, VARIABLES, width=width)
    for b in range(start // height, -(-stop // height)):
        rows = max(start - b * height, 0), min(stop - b * height, height)
        _sweep(tuple(each[b] for each in maps), rates, *rows, given, state, u[b, 0])


def _differentiate_images(
    start: int,
    stop: int,
    maps: Arrays,
    rates: np.ndarray,
    to_u: np.ndarray,
    to_maps: Arrays,
    to_rates: np.ndarray,
) -> None:
    height, width = to_u.shape[2:]
    given, state = _lines(height, INPUTS, width=width), _lines(len(rates) + 1, height + 1, VARIABLES, width=width)
    to_given, adjoint = _lines(height, INPUTS, width=width), _lines(height + 1, VARIABLES + 1, width=width)
    for b in range(start, stop):
        _sweep(tuple(each[b] for each in maps), rates, 0, height, given, state, np.empty_like(to_u[b, 0]))
        to_given.fill(0)
        adjoint.fill(0)
        adjoint[:height, U, :width] = to_u[b, 0]
        _sweep_back(rates, given, state, adjoint, to_given, to_rates[b])
        to_given[:, G] += adjoint[:height, NUMERATOR]
        for to_map, channel in zip(to_maps, (G, HX, K, WEIGHT), strict=True):
            to_map[b] = to_given[:, channel : channel + to_map.shape[1], :width].swapaxes(0, 1)


@inlined
def _tensor(given: np.ndarray, x: int, along_x: Lanes, along_y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For the vector a = (`along_x`, `along_y`), return both components of T a, then the dot product h · a."""
    hx, hy = load(given, HX, x), load(given, HY, x)
    across = hx * along_x + hy * along_y
    damped = load(given, K, x) * across
    return along_x - hx * damped, along_y - hy * damped, across


@inlined
def _gradient(line: np.ndarray, below: np.ndarray, channel: int, x: int, inner: Lanes) -> tuple[Lanes, Lanes]:
    """Forward differences along x and y. For the last row pass `line` as `below`, which makes the y one 0."""
    here = load(line, channel, x)
    return (load(line, channel, x + 1) - here) * inner, load(below, channel, x) - here


@inlined
def _shrink(square: Lanes) -> Lanes:
    """Return 1 / max(1, ‖x‖), the factor that projects x onto the unit ball, given `square` = ‖x‖²."""
    return 1 / sqrt(where_above(square, 1, square, 1))


@inlined
def _ascend_p(rate: float, given: np.ndarray, old: np.ndarray, below: np.ndarray, x: int, inner: Lanes) -> tuple:
    """p ← proj(p + σp α₁ T r), with r = ∇ū − v̄. Returns p, then the intermediates that `_dual_back` needs."""
    ux, uy = _gradient(old, below, U_BAR, x, inner)
    rx, ry = ux - load(old, VX_BAR, x), uy - load(old, VY_BAR, x)
    rise_x, rise_y, h_r = _tensor(given, x, rx, ry)
    px, py = load(old, PX, x) + rate * rise_x, load(old, PY, x) + rate * rise_y
    square = px * px + py * py
    shrink = _shrink(square)
    return px * shrink, py * shrink, square, shrink, rx, ry, rise_x, rise_y, h_r


@inlined
def _ascend_q(rate: float, old: np.ndarray, below: np.ndarray, x: int, inner: Lanes) -> tuple[Lanes, ...]:
    """q ← proj(q + σq α₀ ∇v̄). Returns q, then the intermediates that `_dual_back` needs."""
    vxx, vyx = _gradient(old, below, VX_BAR, x, inner)
    vxy, vyy = _gradient(old, below, VY_BAR, x, inner)
    qxx, qxy = load(old, QXX, x) + rate * vxx, load(old, QXY, x) + rate * vxy
    qyx, qyy = load(old, QYX, x) + rate * vyx, load(old, QYY, x) + rate * vyy
    square = qxx * qxx + qxy * qxy + qyx * qyx + qyy * qyy
    shrink = _shrink(square)
    return qxx * shrink, qxy * shrink, qyx * shrink, qyy * shrink, square, shrink, vxx, vxy, vyx, vyy


@kernel
def _step(
    rate: np.ndarray,
    given: np.ndarray,
    old: np.ndarray,
    below: np.ndarray,
    above: np.ndarray,
    new: np.ndarray,
    down: float,
) -> None:
    """Apply one solver step to a line, from `old` to `new` (maybe one array). `above` has had the step; `below` not.

    `down` is 0 on the last row and 1 elsewhere. The duals of ∇v need no such mask: they stay 0 at the far borders.
    """
    p_rate, q_rate, u_rate, pull_rate, v_rate_p, v_rate_q, theta = rate
    left_flow = left_qxx = left_qxy = zeros()
    for x in range(0, given.shape[1] - LANES, LANES):
        inner = load(given, INNER, x)
        px, py = _ascend_p(p_rate, given, old, below, x, inner)[:2]
        qxx, qxy, qyx, qyy = _ascend_q(q_rate, old, below, x, inner)[:4]
        # u⁺ = (u + τu (α₁ div(T p) + λ g)) / (1 + τu λ)
        flow_x, flow_y, _ = _tensor(given, x, px, py)
        out_x, out_y = flow_x * inner, flow_y * down
        outflow = (out_x - shift(left_flow, out_x)) + (out_y - load(above, FLOW_Y, x))
        u, pull = load(old, U, x), pull_rate * load(given, WEIGHT, x)
        du = (u_rate * outflow + pull * (load(given, G, x) - u)) / (1 + pull)
        # v⁺ = v + τv (α₁ T p + α₀ div q)
        dvx = v_rate_p * flow_x + v_rate_q * ((qxx - shift(left_qxx, qxx)) + (qyx - load(above, QYX, x)))
        dvy = v_rate_p * flow_y + v_rate_q * ((qxy - shift(left_qxy, qxy)) + (qyy - load(above, QYY, x)))
        u, vx, vy = u + du, load(old, VX, x) + dvx, load(old, VY, x) + dvy
        values = u, vx, vy, u + theta * du, vx + theta * dvx, vy + theta * dvy, px, py, qxx, qxy, qyx, qyy, out_y
        for channel in range(VARIABLES):
            store(new, channel, x, values[channel])
        left_flow, left_qxx, left_qxy = out_x, qxx, qxy


@kernel
def _copy(source: np.ndarray, target: np.ndarray, width: int) -> None:
    for x in range(width):
        target[x] = source[x]


@kernel
def _sweep(
    maps: Arrays, rates: np.ndarray, start: int, stop: int, given: np.ndarray, state: np.ndarray, u: np.ndarray
) -> None:
    """Solve rows `start` to `stop` of one image.

    `state` holds one ring buffer of lines to work in place, or steps + 1 buffers to keep every step.
    Each buffer ends in an extra line of zeros, which serves as the row above the top row.
    """
    g, h, k, weight = maps
    (height, width), steps, ring, last_copy = u.shape, len(rates), len(given), len(state) - 1
    # Errors from a band's boundary spread one row per step, so solve `steps` extra rows on each side of it.
    top, bottom = max(start - steps, 0), min(stop + steps, height)
    for front in range(top, bottom + steps):
        if front < bottom:
            inputs, line = given[front % ring], state[0, front % ring]
            _copy(g[0, front], inputs[G], width)
            _copy(h[0, front], inputs[HX], width)
            _copy(h[1, front], inputs[HY], width)
            _copy(k[0, front], inputs[K], width)
            _copy(weight[0, front], inputs[WEIGHT], width)
            for x in range(width - 1):
                inputs[INNER, x] = 1
            for channel in range(VARIABLES):
                for x in range(0, width, LANES):
                    store(line, channel, x, load(inputs, G, x) if channel in (U, U_BAR) else zeros())
        for step in range(max(front - bottom, 0), min(front - top, steps)):
            y, old, new = front - 1 - step, state[min(step, last_copy)], state[min(step + 1, last_copy)]
            row, below, above = y % ring, min(y + 1, bottom - 1) % ring, (y - 1) % ring if y > top else ring
            _step(rates[step], given[row], old[row], old[below], new[above], new[row], np.float32(y < bottom - 1))
        if start <= front - steps < stop:
            _copy(state[last_copy, (front - steps) % ring, U], u[front - steps], width)


@inlined
def _add(line: np.ndarray, channel: int, x: int, amount: Lanes) -> None:
    store(line, channel, x, load(line, channel, x) + amount)


@kernel
def _primal_back(
    rate: np.ndarray,
    later_q_rate: float,
    given: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    adjoint: np.ndarray,
    above: np.ndarray,
    down: float,
    to_given: np.ndarray,
    to_rate: np.ndarray,
) -> None:
    """Backpropagate one line through the next step's use of ū and v̄, their extrapolation, and u's division."""
    pull_rate, theta = rate[PULL], rate[THETA]
    left_r = left_qxx = left_qxy = to_pull_rate = to_theta = zeros()
    for x in range(0, given.shape[1] - LANES, LANES):
        rx, ry, qxx, qxy = load(adjoint, RX, x), load(adjoint, RY, x), load(adjoint, QXX, x), load(adjoint, QXY, x)
        out_x = rx * load(given, INNER, x)
        # ∇ᵀ = −div
        u_bar = (shift(left_r, out_x) - out_x) + (load(above, RY, x) - ry * down)
        vx_bar = later_q_rate * ((shift(left_qxx, qxx) - qxx) + (load(above, QYX, x) - load(adjoint, QYX, x))) - rx
        vy_bar = later_q_rate * ((shift(left_qxy, qxy) - qxy) + (load(above, QYY, x) - load(adjoint, QYY, x))) - ry
        left_r, left_qxx, left_qxy = out_x, qxx, qxy

        weight = load(given, WEIGHT, x)
        numerator = (load(adjoint, U, x) + u_bar + theta * u_bar) / (1 + pull_rate * weight)
        store(adjoint, NUMERATOR, x, numerator)
        store(adjoint, U, x, numerator - theta * u_bar)
        to_theta += u_bar * (load(new, U, x) - load(old, U, x))
        for v, v_next, v_bar in ((VX, VX_NEXT, vx_bar), (VY, VY_NEXT, vy_bar)):
            _add(adjoint, v, x, v_bar)
            store(adjoint, v_next, x, load(adjoint, v, x) + theta * v_bar)
            to_theta += v_bar * (load(new, v, x) - load(old, v, x))

        to_pull = numerator * (load(given, G, x) - load(new, U, x))
        to_pull_rate += to_pull * weight
        _add(to_given, WEIGHT, x, to_pull * pull_rate)
        _add(to_given, G, x, numerator * pull_rate * weight)
    to_rate[PULL] += total(to_pull_rate)
    to_rate[THETA] += total(to_theta)


@kernel
def _dual_back(
    rate: np.ndarray,
    given: np.ndarray,
    old: np.ndarray,
    old_below: np.ndarray,
    adjoint: np.ndarray,
    below: np.ndarray,
    to_given: np.ndarray,
    to_rate: np.ndarray,
) -> None:
    """Backpropagate through the divergences and dual ascents. For y = x / ‖x‖:  ∂x = (∂y − y (y · ∂y)) / ‖x‖."""
    p_rate, q_rate, u_rate, _, v_rate_p, v_rate_q, _ = rate
    to_p_rate = to_q_rate = to_u_rate = to_v_rate_p = to_v_rate_q = zeros()
    for x in range(0, given.shape[1] - LANES, LANES):
        inner = load(given, INNER, x)
        px, py, square, shrink, rx, ry, rise_x, rise_y, h_r = _ascend_p(p_rate, given, old, old_below, x, inner)
        flow_x, flow_y, h_p = _tensor(given, x, px, py)

        nx, ny = _gradient(adjoint, below, NUMERATOR, x, inner)
        to_vx, to_vy = load(adjoint, VX_NEXT, x), load(adjoint, VY_NEXT, x)
        to_u_rate -= nx * flow_x + ny * flow_y
        to_v_rate_p += to_vx * flow_x + to_vy * flow_y
        to_flow_x, to_flow_y = v_rate_p * to_vx - u_rate * nx, v_rate_p * to_vy - u_rate * ny
        to_px, to_py, h_to_flow = _tensor(given, x, to_flow_x, to_flow_y)
        to_px, to_py = to_px + load(adjoint, PX, x), to_py + load(adjoint, PY, x)
        outward = where_above(square, 1, px * to_px + py * to_py, 0)
        to_px, to_py = (to_px - px * outward) * shrink, (to_py - py * outward) * shrink
        to_p_rate += to_px * rise_x + to_py * rise_y
        to_rise_x, to_rise_y = p_rate * to_px, p_rate * to_py
        to_rx, to_ry, h_to_rise = _tensor(given, x, to_rise_x, to_rise_y)
        for channel, value in ((PX, to_px), (PY, to_py), (RX, to_rx), (RY, to_ry)):
            store(adjoint, channel, x, value)

        # Through b = T a:  ∂k = −(h · a)(h · ∂b)  and  ∂h = −k (∂b (h · a) + a (h · ∂b)).
        minus_k = 0 - load(given, K, x)
        _add(to_given, K, x, 0 - h_p * h_to_flow - h_r * h_to_rise)
        _add(to_given, HX, x, minus_k * (to_flow_x * h_p + px * h_to_flow + to_rise_x * h_r + rx * h_to_rise))
        _add(to_given, HY, x, minus_k * (to_flow_y * h_p + py * h_to_flow + to_rise_y * h_r + ry * h_to_rise))

        qxx, qxy, qyx, qyy, square, shrink, vxx, vxy, vyx, vyy = _ascend_q(q_rate, old, old_below, x, inner)
        dxx, dyx = _gradient(adjoint, below, VX_NEXT, x, inner)
        dxy, dyy = _gradient(adjoint, below, VY_NEXT, x, inner)
        to_v_rate_q -= dxx * qxx + dxy * qxy + dyx * qyx + dyy * qyy
        to_xx, to_xy = load(adjoint, QXX, x) - v_rate_q * dxx, load(adjoint, QXY, x) - v_rate_q * dxy
        to_yx, to_yy = load(adjoint, QYX, x) - v_rate_q * dyx, load(adjoint, QYY, x) - v_rate_q * dyy
        outward = where_above(square, 1, qxx * to_xx + qxy * to_xy + qyx * to_yx + qyy * to_yy, 0)
        to_xx, to_xy = (to_xx - qxx * outward) * shrink, (to_xy - qxy * outward) * shrink
        to_yx, to_yy = (to_yx - qyx * outward) * shrink, (to_yy - qyy * outward) * shrink
        to_q_rate += to_xx * vxx + to_xy * vxy + to_yx * vyx + to_yy * vyy
        for channel, value in ((QXX, to_xx), (QXY, to_xy), (QYX, to_yx), (QYY, to_yy)):
            store(adjoint, channel, x, value)
    to_rate[P_RATE] += total(to_p_rate)
    to_rate[Q_RATE] += total(to_q_rate)
    to_rate[U_RATE] += total(to_u_rate)
    to_rate[V_RATE_P] += total(to_v_rate_p)
    to_rate[V_RATE_Q] += total(to_v_rate_q)


@kernel
def _sweep_back(
    rates: np.ndarray,
    given: np.ndarray,
    state: np.ndarray,
    adjoint: np.ndarray,
    to_given: np.ndarray,
    to_rates: np.ndarray,
) -> None:
    """Backpropagate `adjoint` through every step. Its NUMERATOR channel ends as the gradient of the initial u = g."""
    height, later_q_rate = len(given), np.float32(0)
    for step in range(len(rates) - 1, -2, -1):
        # Step −1 has all rates 0. It only collects the gradients of the initial u and ū.
        rate, to_rate = (rates[step], to_rates[step]) if step >= 0 else (np.zeros(7, np.float32), np.zeros(7))
        old, new = state[max(step, 0)], state[step + 1]
        for y in range(height):
            down = np.float32(y < height - 1)
            lines = given[y], old[y], new[y], adjoint[y], adjoint[y - 1]
            _primal_back(rate, later_q_rate, *lines, down, to_given[y], to_rate)
        for y in range(height if step >= 0 else 0):
            below = min(y + 1, height - 1)
            _dual_back(rate, given[y], old[y], old[below], adjoint[y], adjoint[below], to_given[y], to_rate)
        later_q_rate = rate[Q_RATE]
