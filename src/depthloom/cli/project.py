from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import Inputs, Outputs


@with_settings("min_confidence", "cloud", "cloud_format", "uncertainty", "max_uncertainty", "prior", "sky")
def project(inputs: Inputs, outputs: Outputs) -> None:
    """Project a scan into a camera, as a sparse depth map.

    --preview lays the points over the image, to check a calibration by eye.
    """
    from depthloom.pipeline.frame import Dense
    from depthloom.pipeline.run import run

    finish(run("project", inputs, outputs, lambda: lambda frame: Dense(frame.depth)))
