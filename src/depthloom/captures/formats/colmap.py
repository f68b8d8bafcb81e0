"""A COLMAP model: each registered photograph, with the points that it saw."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.files import has_frames
from depthloom.captures.formats import _colmap_project as project
from depthloom.captures.inputs import Query
from depthloom.captures.names import counting_order, is_output, list_files
from depthloom.errors import InputError
from depthloom.geometry.maps import Size, same_shape
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
from depthloom.geometry.scan import Scan
from depthloom.io.colmap import PosedImage, SparseModel, read_model
from depthloom.io.image import Exif, read_image, read_orientation

PRIORITY = 100
LAYOUT = "COLMAP"  # ALIAS: ask capture.is_reconstruction
# A point is dropped if its reprojection error is over both of these: in pixels, and in the model's median error.
_MAX_ERROR, _MAX_MEDIANS = 2.0, 4
_ENOUGH_POINTS = 100


def recognises(path: Path, query: Query) -> bool:
    is_plain = (path / "image").is_dir() and any((path / name).is_dir() for name in ("depth", "truth"))
    # Sensor depth beside a model is what was meant, unless it is an earlier run's output.
    is_plain |= (path / "depth").is_dir() and has_frames(path / "depth") and not is_output(path / "depth")
    return not is_plain and bool(project.find_models(path))


def list_capture(path: Path, query: Query) -> Capture:
    if query.is_calibrated or query.poses or query.unit:
        raise InputError(
            "a COLMAP model has its own cameras, poses and scale; leave out --calib, --fov, --poses and --unit. For "
            "metres, scale the model with `colmap model_aligner`."
        )
    folder, *others = project.find_models(path)
    if others:
        raise InputError(
            f"{path} holds several COLMAP models, each with a scale of its own: "
            f"{', '.join(map(str, [folder, *others]))}. Give the folder of one."
        )
    model = read_model(folder)
    views = sorted(model.views, key=lambda view: (counting_order(view.name), view.name))
    if not any(len(view.seen) for view in views):
        raise InputError(f"no image of {folder} saw a point; run `colmap point_triangulator`, or give another model.")
    is_accurate = _accurate_points(model)
    points = [partial(_points, model, is_accurate, view) for view in views]
    names = project.frame_names(project.inner_paths([view.name for view in views]))
    entries = [
        Entry(name, read, calibration=view.camera.calibration, world_from_camera=np.linalg.inv(view.camera_from_world))
        for name, read, view in zip(names, points, views, strict=True)
    ]
    capture = Capture(
        "COLMAP",
        entries,
        [folder, *list_files(folder, (".bin", ".txt"))],
        {"calibration": str(folder), "poses": str(folder)},
        query,
        used={"image", "exif"},
        scale="the model's own units",
        depth_range=_depth_range(model, is_accurate),
        is_sequence=False,
        may_have_lines=False,
    )
    if query.drops_images:
        return capture
    return _with_images(capture, views, query.image_path or project.find_image_folder(folder), query.exif)


def _with_images(capture: Capture, views: list[PosedImage], folder: Path, exif: Exif) -> Capture:
    if not folder.is_dir():
        raise InputError(f"--image {folder} is not a folder; give the one that holds the model's photographs.")
    files = project.find_images(folder, [view.name for view in views])
    if not any(file.is_file() for file in files):
        raise InputError(f"{folder} has none of the model's images, such as {views[0].name}; give --image FOLDER.")
    entries = [
        replace(
            entry,
            image=partial(_image, file, view.camera.size, exif),
            orientation=partial(_orientation, file, view.camera.size) if exif == "auto" else None,
            files=(file,),
        )
        for entry, file, view in zip(capture.entries, files, views, strict=True)
    ]
    paths = [*capture.paths, folder, *sorted({file.parent for file in files})]
    return replace(capture, entries=entries, paths=paths, origins={**capture.origins, "image": str(folder)})


def _image(path: Path, size: Size, exif: Exif, _: object) -> np.ndarray:
    """COLMAP takes pixels as they are stored. Only where those do not fit the camera was the model made upright."""
    image = read_image(path, exif="ignore" if exif == "auto" else exif)
    if exif == "auto" and not same_shape(size, image.shape[:2]):
        image = read_image(path, exif="apply")
    if not same_shape(size, image.shape[:2]):
        raise InputError(
            f"{path} is {image.shape[1]}×{image.shape[0]}, and its camera {size[1]}×{size[0]}: it was turned, cropped "
            "or undistorted since. Give --image the photographs that this model describes, at any scale."
        )
    return image


def _orientation(path: Path, size: Size) -> int:
    """The turn that is still to be made, after `_image`."""
    orientation, stored_size = read_orientation(path)
    return orientation if same_shape(size, stored_size) else 1


def _accurate_points(model: SparseModel) -> np.ndarray:
    known = model.errors[model.errors >= 0]
    limit = max(_MAX_ERROR, _MAX_MEDIANS * np.median(known) if known.size else 0)
    return (model.errors <= limit) & (abs(model.positions) < 1e30).all(axis=1)


def _good_points(model: SparseModel, is_accurate: np.ndarray, view: PosedImage) -> np.ndarray:
    """In the camera's frame. Two views cannot expose a false match, so such points serve only for want of others."""
    seen = view.seen[is_accurate[view.seen]]
    confirmed = seen[model.track_lengths[seen] > 2]
    seen = confirmed if len(confirmed) >= min(_ENOUGH_POINTS, len(seen) / 2) else seen
    points = apply(view.camera_from_world, model.positions[seen])
    return points[points[:, 2] > 0]


def _points(model: SparseModel, is_accurate: np.ndarray, view: PosedImage) -> Scan:
    points = _good_points(model, is_accurate, view)
    if not len(land(points, view.camera.calibration())[0]):
        raise InputError(
            f"{view.name} saw {len(view.seen)} of the model's points, and no accurate one lies in its view; match it "
            "with more images, or remove it with `colmap image_deleter`."
        )
    return Scan(points)


def _depth_range(model: SparseModel, is_accurate: np.ndarray) -> tuple[float, float]:
    depths = np.concatenate([_good_points(model, is_accurate, view)[:, 2].astype(np.float32) for view in model.views])
    near, far = np.percentile(depths, (1, 99)) if depths.size else (1, 1)
    return float(near), float(far)
