"""A script that has pycolmap read the model in a folder, and leaves it there as plain values and arrays.

It runs in a process of its own: importing pycolmap takes over the handlers of SIGTERM and five other signals.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

RESULT = "model.pickle"


def export(folder: Path) -> None:
    import pycolmap

    model = pycolmap.Reconstruction(str(folder))
    cameras = {
        number: (camera.model.name, (camera.height, camera.width), camera.params.tolist())
        for number, camera in model.cameras.items()
    }
    images = {
        number: (
            image.camera_id,
            image.cam_from_world().matrix(),
            np.array([feature.point3D_id for feature in image.get_observation_points2D()], np.uint64),
        )
        for number, image in model.images.items()
    }
    layout = np.dtype([("id", np.uint64), ("position", np.float64, 3), ("error", np.float64)])
    points = np.fromiter(((number, point.xyz, point.error) for number, point in model.points3D.items()), layout)
    with (folder / RESULT).open("wb") as stream:
        pickle.dump((cameras, images, points[points["id"].argsort()]), stream)


if __name__ == "__main__":
    export(Path(sys.argv[1]))
