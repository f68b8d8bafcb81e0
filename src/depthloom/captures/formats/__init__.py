"""One module for each layout or recording. Any module here is found, unless its name begins with an underscore.

It has three names, and imports heavy libraries only inside its functions:

- `PRIORITY`: the formats are asked in rising order, and the first that recognises a path reads it.
- `recognises(path, query)`: quick, and reads no frame.
- `list_capture(path, query)`: returns a `Capture`. It is called once for each camera, unless the module also sets
  `LISTS_ALL_CAMERAS`. Whatever `--image`, `--calib`, `--poses` and `--confidence` name is added afterwards, if the
  format has not done so.

What most formats are built from is gathered here.
"""

from depthloom.captures import additions
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.files import DEPTH_CAMERA, frame_number, from_files, from_folder
from depthloom.captures.inputs import Query

__all__ = ["DEPTH_CAMERA", "Capture", "Entry", "Query", "additions", "frame_number", "from_files", "from_folder"]
