"""A ray caster for boxes, ellipsoids, cylinders, foliage and grilles, each a unit solid under an affine map."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from depthloom.jit import cached_jit

BOX, ELLIPSOID, CYLINDER, FOLIAGE, ROUNDED, GRILLE = range(6)
TILE = 8  # each TILE × TILE block of rays shares one list of the solids that it may hit
ROUNDING = 1.9  # a rounded box is the part of the unit box inside a sphere of this squared radius
SOLID = np.dtype(
    [
        ("kind", "i8"),
        ("centre", "f8", 3),
        ("half", "f8", 3),  # half its size along each of its axes
        ("axes", "f8", (3, 3)),  # rows are the solid's axes, in the camera's frame
        ("radius", "f8"),  # the radius of its bounding sphere
        ("taper", "f8"),  # cylinders and rounded boxes: 0 is straight, 1 ends in a point or a ridge
        ("leaf", "f8"),  # foliage and grilles: the size of a leaf or the spacing of the bars, in metres
        ("density", "f8"),  # foliage and grilles: the share of the space that leaves or bars fill
        ("colour", "f8", 3),
        ("texture", "i8"),
        ("texel", "f8"),  # the size of one pixel of the texture, in metres
        ("contrast", "f8"),
        ("dropout", "f8"),  # the share of LiDAR pulses that do not return
        ("clear", "f8"),  # the share of LiDAR pulses that pass through, as through glass
    ]
)
Vector = tuple[float, float, float]

_compile = partial(cached_jit, nogil=True, fastmath={"contract", "arcp", "nsz"}, error_model="numpy")


class Scene(NamedTuple):
    """Solids in the camera's frame, in metres. `sun` is the unit vector towards the light."""

    solids: np.ndarray
    sun: np.ndarray
    ambient: float
    sky: np.ndarray


class Pinhole(NamedTuple):
    height: int
    width: int
    focal: float
    centre_x: float
    centre_y: float

    def rays(self) -> np.ndarray:
        """Return each pixel's ray, as H×W×3. Each has z = 1, so the ray parameter of a hit equals its depth."""
        rays = np.ones((self.height, self.width, 3))
        rays[..., 0] = (np.arange(self.width) - self.centre_x) / self.focal
        rays[..., 1] = (np.arange(self.height)[:, None] - self.centre_y) / self.focal
        return rays


def render(scene: Scene, camera: Pinhole, textures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the image (H×W×3, 0 to 1) and depth (0 in the sky). `textures` comes from `make_textures`."""
    rays = camera.rays()
    depth, hit = cast(scene, np.zeros(3), rays, False)
    return shade(scene, rays, depth, hit, textures, camera.focal), depth


@_compile
def _to_unit(solid: np.void, vector: Vector) -> Vector:
    """Rotate and scale `vector` into the solid's own coordinates, in which the solid spans −1 to 1."""
    axes, half = solid["axes"], solid["half"]
    return _dot(axes[0], vector) / half[0], _dot(axes[1], vector) / half[1], _dot(axes[2], vector) / half[2]


@_compile
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_compile
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_compile
def _slab(origin: float, direction: float) -> tuple[float, float]:
    """The span of t in which origin + t · direction is from −1 to 1."""
    step = 1 / (direction if abs(direction) > 1e-12 else 1e-12)
    return -origin * step - abs(step), -origin * step + abs(step)


@_compile
def _hash(x: float, y: float, z: float) -> float:
    mixed = (math.floor(x) * 73856093 ^ math.floor(y) * 19349663 ^ math.floor(z) * 83492791) & 0xFFFFFFF
    return ((mixed ^ mixed >> 13) * 1274126177 >> 11 & 0xFFFF) / 0x10000


@_compile
def _clip_span(start: float, rate: float, near: float, far: float) -> tuple[float, float]:
    """The part of the span from `near` to `far` in which start + t · rate ≤ 0."""
    crossing = -start / (rate if abs(rate) > 1e-12 else 1e-12)
    return (max(near, crossing), far) if rate <= -1e-12 else (near, min(far, crossing))


@_compile
def _enter(solid: np.void, origin: Vector, ray: Vector) -> float:
    """Return the t at which origin + t · ray enters the solid, or a value ≤ 0 if the ray misses it."""
    o, d = _to_unit(solid, _minus(origin, solid["centre"])), _to_unit(solid, ray)
    if solid["kind"] in (BOX, GRILLE, ROUNDED):
        x, y, z = _slab(o[0], d[0]), _slab(o[1], d[1]), _slab(o[2], d[2])
        near, far = max(x[0], y[0], z[0]), min(x[1], y[1], z[1])
        if near >= far or solid["kind"] == BOX:
            return near if near < far else 0.0
        if solid["kind"] == GRILLE:
            return near if (o[2] + near * d[2]) * solid["half"][2] / solid["leaf"] % 1 < solid["density"] else 0.0
        length, growth = 1 + solid["taper"] * (o[1] - 1) / 2, solid["taper"] * d[1] / 2
        near, far = _clip_span(o[2] - length, d[2] - growth, near, far)
        near, far = _clip_span(-o[2] - length, -d[2] - growth, near, far)
        a, b = _dot(d, d), _dot(o, d)
        root = math.sqrt(max(b * b - a * (_dot(o, o) - ROUNDING), 0.0))
        near, far = max(near, (-b - root) / a), min(far, (-b + root) / a)
        return near if near < far else 0.0
    if solid["kind"] == CYLINDER:
        # The curved side is x² + z² = r(y)². The radius r is 1 at y = 1, and shrinks linearly by `taper` to y = −1.
        radius, growth = 1 + solid["taper"] * (o[1] - 1) / 2, solid["taper"] * d[1] / 2
        near, far = _slab(o[1], d[1])
        if (o[0] + near * d[0]) ** 2 + (o[2] + near * d[2]) ** 2 < (radius + near * growth) ** 2:
            return near
        a, b = d[0] ** 2 + d[2] ** 2 - growth**2, o[0] * d[0] + o[2] * d[2] - radius * growth
        root = b * b - a * (o[0] ** 2 + o[2] ** 2 - radius**2)
        side = (-b - math.sqrt(root)) / a if root > 0 else 0.0
        return side if near < side < far else 0.0
    a, b = _dot(d, d), _dot(o, d)
    root = b * b - a * (_dot(o, o) - 1)
    if root <= 0:
        return 0.0
    near, far = (-b - math.sqrt(root)) / a, (-b + math.sqrt(root)) / a
    if solid["kind"] == ELLIPSOID or near <= 0:
        return near
    leaf = solid["leaf"]
    step = max(leaf / math.sqrt(_dot(ray, ray)), (far - near) / 20)
    while near < far:
        # Foliage: step along the ray through a sheared grid of leaves. Hashes at three scales pick the filled cells.
        x0, y0, z0 = origin[0] + near * ray[0], origin[1] + near * ray[1], origin[2] + near * ray[2]
        x0, y0, z0 = (x0 + 0.4 * y0) / leaf, (y0 - 0.4 * x0 + 0.3 * z0) / leaf, (z0 - 0.3 * y0) / leaf
        inside = 1 - (_dot(o, o) + near * (2 * b + near * a))
        bough = inside + 0.15 - 0.6 * _hash(x0 / 7, y0 / 7, z0 / 7)
        if bough > 0 and _hash(x0, y0, z0) < solid["density"] * 2 * _hash(x0 / 3, y0 / 3, z0 / 3):
            return near
        near += step
    return 0.0


@_compile
def _in_cone(solids: np.ndarray, origin: Vector, axis: Vector, width: float, spread: float, chosen: np.ndarray) -> int:
    """Put in `chosen` the solids that may touch a cone of radius `width` + `spread` × distance. Returns their count."""
    count = 0
    for index in range(len(solids)):
        solid = solids[index]
        away = _minus(origin, solid["centre"])
        along, radius = -_dot(away, axis), solid["radius"] + width
        reach = radius + max(along + radius, 0.0) * spread
        if along <= -radius or _dot(away, away) - along**2 >= reach**2:
            continue
        # A bounding sphere fits a pole or wall badly, so also test the cone's axis against the solid's widened box.
        o, d = _to_unit(solid, away), _to_unit(solid, axis)
        near, far = -width, math.inf
        for side in range(3):
            widening = 1 + (reach - solid["radius"]) / solid["half"][side]
            span = _slab(o[side] / widening, d[side] / widening)
            near, far = max(near, span[0]), min(far, span[1])
        if near <= far:
            chosen[count] = index
            count += 1
    return count


@_compile
def _scaled_ray(rays: np.ndarray, y: int, x: int, multiple: float) -> Vector:
    return multiple * rays[y, x, 0], multiple * rays[y, x, 1], multiple * rays[y, x, 2]


@_compile
def _direction(rays: np.ndarray, y: int, x: int) -> Vector:
    ray = _scaled_ray(rays, y, x, 1.0)
    return _scaled_ray(rays, y, x, 1 / math.sqrt(_dot(ray, ray)))


@_compile
def cast(scene: Scene, start: np.ndarray, rays: np.ndarray, pulses: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each ray's t and solid index at its first hit, or 0 and −1. LiDAR rays (`pulses`) may pass glass."""
    solids, (height, width) = scene.solids, rays.shape[:2]
    distance, hit = np.zeros((height, width), np.float32), np.full((height, width), -1, np.int32)
    origin, chosen = (start[0], start[1], start[2]), np.empty(len(solids), np.int64)
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            bottom, right = min(top + TILE, height), min(left + TILE, width)
            axis, cosine = _direction(rays, (top + bottom) // 2, (left + right) // 2), 1.0
            for y in (top, bottom - 1):
                for x in (left, right - 1):
                    cosine = min(cosine, _dot(axis, _direction(rays, y, x)))
            spread = math.sqrt(max(1 - cosine**2, 0.0)) / max(cosine, 1e-6)
            for index in chosen[: _in_cone(solids, origin, axis, 0.0, spread, chosen)]:
                solid = solids[index]
                for y in range(top, bottom):
                    for x in range(left, right):
                        if pulses and _hash(x, y, index) < solid["clear"]:
                            continue
                        entry = _enter(solid, origin, _scaled_ray(rays, y, x, 1.0))
                        if entry > 0 and (hit[y, x] < 0 or entry < distance[y, x]):
                            distance[y, x], hit[y, x] = entry, index
    return distance, hit


@_compile
def _surface(solid: np.void, point: Vector) -> tuple[Vector, float, float]:
    """The unit normal at a point on the solid, and its texture coordinates in metres."""
    half, axes = solid["half"], solid["axes"]
    x, y, z = _to_unit(solid, _minus(point, solid["centre"]))
    u, v, normal = x * half[0], y * half[1], (x, y, z)
    if solid["kind"] in (BOX, CYLINDER, GRILLE) and abs(y) > 1 - 1e-3:
        v, normal = z * half[2], (0.0, y, 0.0)
    elif solid["kind"] == CYLINDER:
        normal = (x, 0.0, z)
    elif solid["kind"] in (BOX, GRILLE) and abs(x) > abs(z):
        u, normal = z * half[2], (x, 0.0, 0.0)
    elif solid["kind"] in (BOX, GRILLE):
        normal = (0.0, 0.0, z)
    elif solid["kind"] == ROUNDED:
        u, normal = u + z * half[2], (x**3 * half[0], y**3 * half[1], z**3 * half[2])
    x, y, z = normal[0] / half[0], normal[1] / half[1], normal[2] / half[2]
    length = math.sqrt(x * x + y * y + z * z) + 1e-12
    normal = x / length, y / length, z / length
    return (_dot(axes[:, 0], normal), _dot(axes[:, 1], normal), _dot(axes[:, 2], normal)), u, v


@_compile
def _shadows(solids: np.ndarray, rays: np.ndarray, depth: np.ndarray, hit: np.ndarray, sun: Vector) -> np.ndarray:
    """Return a mask of the pixels in shadow. Points near `anchor` share one list of the solids that may shade them."""
    height, width = depth.shape
    dark, chosen = np.zeros((height, width), np.bool_), np.empty(len(solids), np.int64)
    anchor, reach, count = (0.0, 0.0, 0.0), 0.0, 0
    for left in range(0, width, 2 * TILE):
        for y in range(height):
            for x in range(left, min(left + 2 * TILE, width)):
                if hit[y, x] < 0:
                    continue
                # Reuse the result of a 2×2 block's top-left pixel for the block's other pixels on the same solid.
                if (y % 2 or x % 2) and hit[y, x] == hit[y - y % 2, x - x % 2]:
                    dark[y, x] = dark[y - y % 2, x - x % 2]
                    continue
                point = _scaled_ray(rays, y, x, 0.998 * depth[y, x])  # just off the surface, to avoid self-shadowing
                apart = _minus(point, anchor)
                if _dot(apart, apart) >= reach**2:
                    anchor, reach = point, 0.08 * point[2]
                    count = _in_cone(solids, anchor, sun, reach, 0.0, chosen)
                for index in chosen[:count]:
                    if _enter(solids[index], point, sun) > 0:
                        dark[y, x] = True
                        break
    return dark


@_compile
def shade(
    scene: Scene, rays: np.ndarray, depth: np.ndarray, hit: np.ndarray, textures: np.ndarray, focal: float
) -> np.ndarray:
    (height, width), (solids, to_sun, ambient, sky) = depth.shape, scene
    image, size = np.empty((height, width, 3), np.float32), textures.shape[1]
    sun = (to_sun[0], to_sun[1], to_sun[2])
    dark = _shadows(solids, rays, depth, hit, sun)
    for y in range(height):
        for x in range(width):
            if hit[y, x] < 0:
                for channel in range(3):
                    image[y, x, channel] = sky[channel]
                continue
            solid, z = solids[hit[y, x]], np.float64(depth[y, x])
            point = _scaled_ray(rays, y, x, z)
            normal, u, v = _surface(solid, point)
            facing = _dot(normal, sun)
            view_cosine = abs(_dot(normal, _direction(rays, y, x)))
            light = ambient * (0.7 + 0.3 * view_cosine - 0.2 * normal[1] + 0.1 * normal[0])
            if facing > 0 and not dark[y, x]:
                light += (1 - ambient) * facing
            if solid["kind"] == FOLIAGE:
                cell = solid["leaf"] / 2
                light *= 0.5 + _hash(point[0] / cell, point[1] / cell, point[2] / cell)
                # Less light reaches the leaves further in.
                within = _to_unit(solid, _minus(point, solid["centre"]))
                light *= 0.25 + _dot(within, within)
            # Reduce the texture's contrast where a texel is smaller than a pixel, to avoid aliasing.
            contrast = solid["contrast"] / max(1.0, 0.3 * z / (focal * solid["texel"] * (view_cosine + 0.02)))
            u, v = u / solid["texel"], v / solid["texel"]
            column, row, across, down = math.floor(u), math.floor(v), u - math.floor(u), v - math.floor(v)
            left, right, top, bottom = column % size, (column + 1) % size, row % size, (row + 1) % size
            texture = textures[solid["texture"]]
            for channel in range(3):
                upper = texture[top, left, channel] * (1 - across) + texture[top, right, channel] * across
                lower = texture[bottom, left, channel] * (1 - across) + texture[bottom, right, channel] * across
                albedo = solid["colour"][channel] + contrast * (upper + down * (lower - upper))
                image[y, x, channel] = min(1.0, max(albedo, 0.02) * light * 1.3)
    return image
