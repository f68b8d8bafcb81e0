"""A frame made ready to score: loaded, put under a protocol's setting, and masked."""

from dataclasses import replace

from depthloom.captures.capture import Source
from depthloom.captures.frame import Frame, shows_same_view
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case, with_image
from depthloom.evaluation.masks import Masks
from depthloom.evaluation.protocols import Protocol, Setting


def load_frame(source: Source) -> Frame:
    try:
        return source.load()
    except (InputError, OSError) as error:
        raise InputError(f"frame {source.name}: {error}") from error


def make_case(
    protocol: Protocol, setting: Setting, source: Source, frame: Frame, seed: int, masks: Masks | None = None
) -> Case:
    try:
        case = setting.make(frame if protocol.uses_image else replace(frame, image=None), source.generator(seed))
        if protocol.job == "complete" and case.depth.shape != case.size:
            raise InputError("its depth and its truth differ in size; try sensor, which enlarges the depth.")
        case = with_image(case)
    except InputError as error:
        raise InputError(f"{setting.name} does not suit frame {source.name}: {error}") from error
    camera = frame.calibration
    if camera and camera.size and shows_same_view(camera.size, case.view):
        case = replace(case, camera=camera.resized(case.view).cropped(0, 0, case.size))
    case = replace(case, name=source.name, setting=setting.name, is_from_integers=frame.stored.kind in "iu")
    return replace(case, truth=case.truth * masks.inside(frame, case), whole=case.surface) if masks else case
