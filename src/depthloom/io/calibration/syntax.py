"""A calibration file as nested keys and values, whichever way it is written. Numbers stay text."""

import math
import re
import zipfile
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np

from depthloom.errors import InputError
from depthloom.io.calibration import plain_text
from depthloom.io.documents import MAX_DEPTH, TOO_DEEP, load_json, load_yaml, without_repeats


def parse(text: str, suffix: str) -> Any:
    text = text.replace("\xa0", " ")  # as pasted from a web page
    if text.lstrip().startswith("<") and not text.lstrip().startswith("<<"):
        return _xml(text)
    if (document := plain_text.parse(text)) is not None:
        return document
    if '"opencv-' in text and '"type_id"' in text:  # OpenCV's JSON has comments and .Nan, and is YAML without them
        return load_yaml(re.sub(r"(?<!\S)//.*", "", text).expandtabs())
    if suffix == ".json" or re.match(r'[\s\[]*\{\s*"', text):
        return load_json(text)
    # OpenCV writes its own directive, and needs no space after a colon.
    text = re.sub(r"(?m)^%YAML.*", "", text)
    return load_yaml(re.sub(r"(?m)((?:^|[{,]) *[A-Za-z_][\w.]*:)(?=\S)", r"\1 ", text))


def load_arrays(path: Path) -> Any:
    """What `numpy.save` or `numpy.savez` wrote. Nothing is unpickled."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            array = _small_array(stream)
        if not isinstance(array, list):
            raise InputError(f"it holds {array}; save the camera matrix alone, or named arrays with numpy.savez.")
        return plain_text.bare_matrix([[str(number) for number in np.ravel(row)] for row in np.atleast_2d(array)])
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy"): _small_array(archive.open(name)) for name in archive.namelist()}


def _small_array(stream: IO[bytes]) -> Any:
    major, _ = np.lib.format.read_magic(stream)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, kind = read_header(stream)
    if kind.hasobject:
        return "pickled objects"
    if math.prod(shape) * kind.itemsize > 4096:
        return f"an array of shape {shape}"
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False).squeeze().astype(str).tolist()


def _xml(text: str) -> Any:
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which can repeat without bound; write the values themselves.")
    try:
        return _element(ElementTree.fromstring(text.lstrip()), 0)
    except ElementTree.ParseError as error:
        raise InputError(f"it is not valid XML ({error}); mend it there.") from error


def _element(element: ElementTree.Element, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    children = [(child.tag, _element(child, depth + 1)) for child in element]
    if children and all(tag == "_" for tag, _ in children):  # OpenCV's sequence
        return [value for _, value in children]
    text = " ".join([element.text or "", *(child.tail or "" for child in element)]).strip().strip('"')
    if not children and not element.attrib:
        return text
    return without_repeats([*element.attrib.items(), *children, *([("data", text)] if text else [])])
