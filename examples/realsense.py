"""From a RealSense's live frames to a cloud of valid points: `python examples/realsense.py`. It needs pyrealsense2."""

from collections.abc import Iterator

import numpy as np
import pyrealsense2 as rs

import depthloom
from depthloom.geometry.point_cloud import Cloud


def clouds(pipeline: rs.pipeline) -> Iterator[Cloud]:
    """Each frame's coloured points, in metres in the colour camera's axes. `pipeline` streams depth and RGB."""
    align = rs.align(rs.stream.color)
    while True:
        frames = align.process(pipeline.wait_for_frames())
        depth, colour = frames.get_depth_frame(), frames.get_color_frame()
        metres, image = np.asarray(depth.get_data()) * np.float32(depth.get_units()), np.asarray(colour.get_data())
        if metres.any():  # a covered camera measures nothing
            intrinsics = colour.profile.as_video_stream_profile().intrinsics
            yield depthloom.to_cloud(depthloom.denoise(metres, image), intrinsics, image)


if __name__ == "__main__":
    pipeline, config = rs.pipeline(), rs.config()
    config.enable_stream(rs.stream.depth)
    config.enable_stream(rs.stream.color, 640, 480, rs.format.rgb8)
    pipeline.start(config)
    for cloud in clouds(pipeline):
        print(f"{len(cloud):,} points, {np.count_nonzero(~cloud.is_measured):,} of them filled in")
