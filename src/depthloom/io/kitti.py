from depthloom.io.calibration.kitti import RAW_CAMERAS, _Lines, is_benchmark  # noqa: F401  # ALIAS


def parse_pose(text: str):  # type: ignore[no-untyped-def]
    return _Lines(text, r"R|T|delta_[fc]").pose("R", "T")
