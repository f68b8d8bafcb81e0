"""What the record in a folder that depthloom wrote says of its files: their unit, and what they were made from."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from depthloom.captures.capture import Capture
from depthloom.errors import InputError
from depthloom.evaluation.protocols import Setting
from depthloom.evaluation.written_inputs import Label, read_label
from depthloom.pipeline.record import read_record


@dataclass(frozen=True)
class Origin:
    source: Path
    out_unit: float | None
    label: Label | None  # if the source is a protocol's written input


def read_origins(folder: Path) -> dict[Path, Origin]:
    origins: dict[Path, Origin] = {}
    for claim in read_record(folder) or []:
        then, beside = Path(claim.source[0]), (folder / claim.source[1]).resolve()
        source = then if then.exists() else beside
        origin = Origin(source, claim.settings.get("--out-unit"), read_label(source) or read_label(source.parent))
        origins |= {folder / name: origin for name in claim.files}
    return origins


def had_the_input(origins: Iterable[Origin | None], folder: Path, data: Capture, setting: Setting, seed: int) -> bool:
    """Whether all the files are known to come from the setting's input. One known to come from another is refused."""
    known = []
    read = {path.resolve() for path in (data.root, *data.paths)}
    remedy = (
        f"Save the input of {setting.name} with --write-inputs FOLDER, run the method on that, and score its output."
    )
    for origin in origins:
        label = origin.label if origin else None
        if label and (label.setting != setting.name or (setting.is_random and label.seed != seed)):
            raise InputError(
                f"{folder} was made from the input of {label.setting} with seed {label.seed}, and this is "
                f"{setting.name} with seed {seed}; give that --protocol and --seed."
            )
        if (
            origin
            and not label
            and setting.holds_out
            and (origin.source in read or origin.source.parent in read - {data.root.resolve()})
        ):
            raise InputError(
                f"{folder} was made from all of {origin.source}, so it has seen what {setting.name} holds out. {remedy}"
            )
        known.append(bool(label))
    return not setting.holds_out or all(known)
