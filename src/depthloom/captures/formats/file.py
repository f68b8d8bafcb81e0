"""One depth map or scan."""

from pathlib import Path

from depthloom.captures.files import file_entries
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Listing
from depthloom.io.image import Exif

LAYOUT = "file"


def recognises(path: Path, job: Job) -> bool:
    return not path.is_dir()


def list_capture(path: Path, *, calibrated: bool, key: str | None = None, exif: Exif = "auto") -> Listing:
    return Listing(LAYOUT, file_entries([path], key, calibrated, exif), [path])
