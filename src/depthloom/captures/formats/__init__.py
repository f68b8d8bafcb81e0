"""One module for each layout or recording. Any module here is found, unless its name begins with an underscore.

It has three names, and imports heavy libraries only inside its functions:

- `PRIORITY`: the formats are asked in rising order, and the first that recognises a path reads it.
- `recognises(path, query)`: quick, and reads no frame.
- `list_capture(path, query)`: returns a `Capture`. It is called once for each camera, unless the module also sets
  `LISTS_ALL_CAMERAS`. Whatever `--image`, `--calib`, `--poses` and `--confidence` name is added afterwards, if the
  format has not done so.
"""
