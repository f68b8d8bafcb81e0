"""Finding each frame's file in a folder of predictions or of masks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from depthloom.captures.capture import Capture, Source
from depthloom.captures.names import frame_name, list_files, list_folders, stamps_in
from depthloom.captures.pairing import pair
from depthloom.errors import InputError


def flat_name(name: str) -> str:
    return name.replace("/", "_")


def files_under(folder: Path, capture: Capture, suffixes: Collection[str]) -> list[Path]:
    """Those of `folder`, and of the folders in it that the frames' names lead to."""
    names = (Path(source.name) for source in capture.sources)
    wanted = {folder / place for name in names for place in (name, *name.parents)}

    def walk(place: Path) -> Iterator[Path]:
        yield from list_files(place, suffixes)
        for inner in wanted.intersection(list_folders(place)):
            yield from walk(inner)

    return sorted(walk(folder))


def find_partners(capture: Capture, folder: Path, files: list[Path], tolerance: float) -> dict[str, Path]:
    """The file of a frame `left/7` pairs with `7` in `left/`, with `left_7`, or with `7` if no other frame is a `7`.

    It may also be the only file in `left/7/`, as a scene's is.
    """
    held: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        held[path.parent.relative_to(folder).as_posix()].append(path)
    groups: dict[str, dict[str, Source]] = defaultdict(dict)
    for source in capture.sources:
        groups[Path(source.name).parent.as_posix()][Path(source.name).name] = source

    def paired(sources: dict[str, Source], offered: list[Path]) -> dict[str, Path]:
        frames = {key: source.nanoseconds for key, source in sources.items()}
        return {sources[key].name: path for key, path in pair(frames, offered, tolerance).partners.items()}

    partners = {source.name: held[source.name][0] for source in capture.sources if len(held[source.name]) == 1}
    for parent in groups.keys() - {"."}:
        partners |= paired(groups[parent], held[parent])
    if "." in groups:
        partners |= paired(groups["."], held["."])
    if len(partners) < len(capture) and groups.keys() != {"."}:
        flat = paired({flat_name(source.name): source for source in capture.sources}, held["."])
        leaves = {leaf: source for group in groups.values() for leaf, source in group.items()}
        partners = (flat or (paired(leaves, held["."]) if len(leaves) == len(capture) else {})) | partners
    return partners


def one_frame_each(partners: dict[str, Path], capture: Capture) -> dict[str, Path]:
    """A file that several frames took, as their stamps are near, is the nearest one's."""
    takers = Counter(partners.values())

    def distance(source: Source) -> float:
        name = frame_name(partners[source.name])
        return 0 if name == source.name else 1 + abs(stamps_in([name]).get(name, 0) - (source.nanoseconds or 0))

    rivals = [source for source in capture.sources if source.name in partners and takers[partners[source.name]] > 1]
    owners = {partners[source.name]: source.name for source in sorted(rivals, key=distance, reverse=True)}
    return {name: path for name, path in partners.items() if owners.get(path, name) == name}


def missing_error(kind: str, folder: Path, names: list[str]) -> InputError:
    others = f", nor for {len(names) - 1} more" if len(names) > 1 else ""
    return InputError(
        f"{folder} has no {kind} for frame {names[0]}{others}; give each frame a file with its name, number or stamp."
    )
