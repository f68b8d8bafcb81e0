"""Measure the tables of docs/results.md, and write them into it: python benchmarks/results.py DATA [TABLE ...]

All of them take about 45 minutes on two cores, and the ablation's six runs 80 minutes more. Needs the dev extra.

DATA holds what the chosen tables read:
    nyu/test/N.jpg, N.png, nyu/farthest.tsv     8-bit NYU frames, and a line "N metres" for each one's value of 255
    nyu/train, middlebury/train                 for the ablation's runs
    kitti/completion/N/                         rgb.png, sparse_depth.png, gt_depth.png; 0002_* are validation's
    kitti/scans, kitti/raw                      frames of the object set; one raw drive
    middlebury/noisy, middlebury/clean          the ATGV-Net paper's benchmarks
    hololens, seven_scenes, colmap              two posed recordings in millimetres; a COLMAP project
    realsense/N/, realsense/flat.txt            raw_depth.png and rgb.*; a line "N left top right bottom" for each plane
"""

import argparse
import io
import json
import re
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path

import cv2
import h5py
import numpy as np
from ip_basic import ip_basic
from timing import KITTI, holed_frame, milliseconds, small_frame, street_frame

import depthloom
from depthloom import cli, demo
from depthloom.evaluation.methods import CLASSICAL
from depthloom.evaluation.protocols import random_points
from depthloom.io.depth import read_depth
from depthloom.io.image import read_image
from depthloom.pipeline.priors import load_estimator
from depthloom.preview import Panel, depth_scale, draw_panels

ROOT = Path(__file__).parents[1]
MODELS = {name: name for name in ("dcga-lite", "dcga-nano", "dcga-vit")}
MODELS["dcga-street"] = str(ROOT / "weights/dcga-street.safetensors")
TABLES = {}


def table(function):
    """The function yields a header and then rows, and fills the page's block of its name."""
    return TABLES.setdefault(function.__name__, function)


def command(*words):
    try:
        with redirect_stdout(io.StringIO()):
            cli.main([*map(str, words)])
    except SystemExit as stop:
        assert not stop.code, words


def script(name, *words):
    """What another benchmark prints. Its exit status only says whether its own limits were met."""
    words = [sys.executable, ROOT / "benchmarks" / name, *map(str, words)]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True).stdout


def cells(printed):
    return [line[2:-2].split(" | ") for line in printed.splitlines() if line.startswith("| ")]


def evaluate(source, protocol, *options, models=()):
    """`depthloom evaluate`'s record of each setting."""
    named = (word for model in models for word in ("--model", model))
    command("evaluate", source, "--protocol", protocol, *options, *named, "--json", path := SCRATCH / "scores.json")
    return list(json.loads(path.read_text())["settings"].values())


def count(setting):
    return len(next(iter(setting["frames"].values())))


def best_classical(setting, key):
    return min(each[key] for name, each in setting["scores"].items() if any(name in job for job in CLASSICAL.values()))


def drive():
    return next(DATA.glob("kitti/raw/*/*_sync"))


@cache
def nyu_in_metres():
    """The 8-bit test frames in the data set's own HDF5 layout, which `evaluate` scores by the papers' protocol."""
    farthest = dict(line.split() for line in (DATA / "nyu/farthest.tsv").read_text().splitlines())
    (folder := SCRATCH / "nyu/val/official").mkdir(parents=True)
    for path in DATA.glob("nyu/test/*.png"):
        stored = read_depth(path).values
        with h5py.File(folder / f"{path.stem}.h5", "w") as file:
            file["rgb"] = read_image(path.with_suffix(".jpg")).transpose(2, 0, 1)
            file["depth"] = np.float32((stored > 0) * (stored + 0.5) / 255 * float(farthest[path.stem]))
    return SCRATCH / "nyu"


@table
def completion():
    yield "input", "frames", "measure", "classical", *(f"`{name}`" for name in MODELS)
    nyu, scans = partial(evaluate, nyu_in_metres()), partial(evaluate, DATA / "kitti/scans")
    for name, key, run in (
        ("NYU, 50 points", "rel", partial(nyu, "points-50", "--frames", 80)),
        ("NYU, holes", "rel", partial(nyu, "holes", "--frames", 40)),
        ("KITTI, 4 lines", "mae", partial(scans, "lines-4")),
        ("KITTI, 16 lines", "mae", partial(scans, "lines-16")),
        ("the same, no image", "mae", partial(scans, "lines-16", "--no-image")),
        ("KITTI, 64 lines", "rmse", partial(evaluate, DATA / "kitti/completion", "sensor", "--unit", "kitti")),
    ):
        (setting,) = run(models=MODELS.values())
        errors = best_classical(setting, key), *(setting["scores"][model][key] for model in MODELS.values())
        yield name, count(setting), key.upper(), *(f"{each:#.2g}" if each < 0.1 else f"{each:.2f}" for each in errors)


@table
def trust():
    yield "job", "input", "frames", "kept", "blunders", "uncertainty ÷ error"
    for job, name, source, *options in (
        ("complete", "NYU, 50 points", nyu_in_metres(), "points-50", "--frames", 40),
        ("complete", "NYU, 500 points", nyu_in_metres(), "points-500", "--frames", 40),
        ("complete", "the same, 2 % false", nyu_in_metres(), "outliers", "--frames", 40),
        ("complete", "KITTI, 16 lines", DATA / "kitti/scans", "lines-16"),
        ("denoise", "NYU, simulated holes and noise", nyu_in_metres(), "camera", "--frames", 40),
    ):
        model = "dcga-lite" if job == "complete" else "atgv-lite"
        setting = evaluate(source, *options, "--baselines", "none", models=[model])[-1]
        scores = setting["scores"][model]
        shares = f"{scores['kept']:.0%}", f"{scores['blunders']:.1%}"
        yield f"`{job}`", name, count(setting), *shares, f"{scores['uncertainty_over_error']:.2f}"


@table
def costmap():
    counts = {name: int(value) for name, value in re.findall(r"(.*): (\d+)\n", script("costmap.py", drive()))}
    yield f"obstacles in {counts['frames']} frames", "voxels", "cleared", "marked"
    yield "hit by the 16 lines", counts["obstacles that the 16 lines hit"], counts["of those, cleared"], ""
    others = counts["obstacles in view that only the other lines hit"]
    marked = f"{counts['of the others, marked'] / others:.0%}"
    yield "hit only by the other 48", others, counts["of the others, cleared"], marked


@table
def denoising():
    errors = []
    for name, *box in map(str.split, (DATA / "realsense/flat.txt").read_text().splitlines()):
        folder, (left, top, right, bottom) = DATA / "realsense" / name, map(int, box)
        depth, window = np.float32(read_depth(folder / "raw_depth.png").values), np.s_[top:bottom, left:right]
        basis, measured = np.dstack([*np.mgrid[window], np.ones_like(depth[window])]), depth[window] > 0
        plane = 1 / (basis @ np.linalg.lstsq(basis[measured], 1 / depth[window][measured], rcond=None)[0])
        maps = [CLASSICAL["denoise"][method](depth, None, depth.shape) for method in ("nearest", "bilateral")]
        maps.append(depthloom.denoise(depth, read_image(next(folder.glob("rgb.*")))).depth)
        errors.append([[abs(np.diff(np.log(m[window] / plane), axis=a)).mean() for a in (0, 1)] for m in maps])
    yield "windows", "input", "bilateral filter", "`denoise`"
    yield len(errors), *(f"{1000 * each:.2f}" for each in np.mean(errors, (0, 2)))


@table
def priors():
    frames = [entry.load() for entry in depthloom.open_capture(nyu_in_metres() / "val").every_kth(20).entries]
    maps = list(map(load_estimator("Intel/dpt-large", "cpu"), (frame.image for frame in frames)))
    yield f"points, in {len(frames)} frames", "no prior", "prior", "mirrored prior"
    for points in (5, 20, 100, 500):
        errors = []
        for frame, prior in zip(frames, maps, strict=True):
            half, image = frame.depth[12:-12:2, 16:-16:2], cv2.resize(frame.image[12:-12, 16:-16], (304, 228))
            sparse, prior = random_points(half, points, np.random.default_rng(len(errors))), prior[12:-12, 16:-16]
            results = (depthloom.complete(sparse, image, prior=each) for each in (None, prior, prior[:, ::-1]))
            errors.append([abs(each.depth[half > 0] / half[half > 0] - 1).mean() for each in results])
        yield points, *(f"{each:.3f}" for each in np.mean(errors, 0))


@table
def history():
    header, *rows = (row[:4] for row in cells(script("history.py", "accuracy")))
    yield "journey", *header[1:]
    yield from (row for row in rows if "64" not in row[0] and "lines, no poses" not in row[0])


@table
def colmap():
    models = [*MODELS][:3]
    runs = [
        [evaluate(DATA / "colmap", protocol, "--seed", seed, models=models)[0]["scores"] for seed in range(4)]
        for protocol in ("holdout", "holes")
    ]
    yield "method", "REL: random, patches", "RMSE: random, patches"
    for name in ("nearest", *models):
        means = ([np.mean([each[name][key] for each in seeds]) for seeds in runs] for key in ("rel", "rmse"))
        yield f"`{name}`", "{:.4f}, {:.4f}".format(*next(means)), "{:.2f}, {:.2f}".format(*next(means))


@table
def meshes():
    yield "capture", "poses", "mesh to measurements (cm): mean, median", "measured area within 2, 5 cm"
    hololens = DATA / "hololens", "--unit", "mm"
    for name, *source in (
        ("HoloLens, 24 frames", *hololens),
        ("the same, 300 points each", *hololens, "--points", 300),
        ("7-Scenes, 12 frames", DATA / "seven_scenes"),
        ("KITTI, 12 frames", drive()),
    ):
        for poses, *options in (("given",), ("tracked", "--track")):
            picture = ["--picture", PICTURES / f"{name} {poses}.png"] if PICTURES else []
            _, away, _, covered = cells(script("fusion.py", "accuracy", *source, *options, *picture))
            distances, shares = map(float, away[1:3]), map(float, covered[4:])
            yield name, poses, "{:.1f}, {:.1f}".format(*distances), "{:.0f}%, {:.0f}%".format(*shares)


@table
def rigs():
    left = [float(row[1]) for row in cells(script("calibration.py", "recover", drive()))[1:11]]
    yield "test", "result"
    yield "`calibrate`, from 1.5° off about each of ten axes", f"{min(left):.2f}° to {max(left):.2f}° off"
    for case, warned, _ in cells(script("calibration.py", "warn", drive()))[1:]:
        yield f"warned: {case}", warned


@table
def nyu():
    (setting,) = evaluate(nyu_in_metres(), "points-500", models=MODELS.values())
    yield "method", "frames", "RMSE (m)", "REL"
    for name, model in ({"linear": "linear"} | MODELS).items():
        yield f"`{name}`", count(setting), *"{rmse:.3f} {rel:.4f}".format(**setting["scores"][model]).split()
    yield from (("paper: NLSPN", 654, "0.092", "0.012"), ("paper: DCGA", 654, "0.091", "0.011"))


@table
def kitti():
    for folder in (frames := SCRATCH / "validation", theirs := SCRATCH / "ip_basic"):
        folder.mkdir()
    for scene in DATA.glob("kitti/completion/0002_*"):
        (frames / scene.name).symlink_to(scene.resolve())
        np.save(theirs / scene.name, ip_basic(np.float32(read_depth(scene / "sparse_depth.png").values / 256)))
    (setting,) = evaluate(frames, "sensor", "--unit", "kitti", "--predictions", theirs, models=MODELS.values())
    yield "method", "frames", "RMSE (m)", "MAE (m)", "iRMSE (1/km)", "iMAE (1/km)"
    for name, model in ({"ip_basic": "ip_basic"} | MODELS).items():
        errors = "{rmse:.3f} {mae:.3f} {irmse:.1f} {imae:.1f}".format(**setting["scores"][model]).split()
        yield f"`{name}`", count(setting), *errors
    yield "paper: DCGA", "1,000", "0.853", "0.190", "2.2", "0.8"


@table
def ablation():
    runs = [(recipe, seed) for recipe in ("dcga-lite-short-plain", "dcga-lite-short") for seed in range(3)]
    models = [str(RUNS / f"{recipe}-{seed}/model.safetensors") for recipe, seed in runs]
    for (recipe, seed), model in zip(runs, map(Path, models), strict=True):
        if not model.exists():
            command("train", recipe, "--seed", seed, "--data", DATA, "-o", model.parent)
    (nyu,), (kitti,) = (
        evaluate(*each, models=models) for each in ((nyu_in_metres(), "points-500"), (DATA / "kitti/scans", "lines-16"))
    )
    columns = (nyu, "rel", 4), (nyu, "rmse", 4), (kitti, "mae", 3), (kitti, "rmse", 3)
    errors = np.array([[setting["scores"][model][key] for model in models] for setting, key, _ in columns])
    yield "", "NYU REL", "NYU RMSE (m)", "KITTI MAE (m)", "KITTI RMSE (m)"
    yield "`linear`", *(f"{setting['scores']['linear'][key]:.{digits}f}" for setting, key, digits in columns)
    for name, seeds in (("without", errors[:, :3]), ("with", errors[:, 3:])):
        yield name, *(f"{e.mean():.{d}f} ± {e.std(ddof=1):.{d}f}" for e, (*_, d) in zip(seeds, columns, strict=True))
    changes = 100 * (errors[:, 3:] / errors[:, :3] - 1)
    yield "change for each seed (%)", *(", ".join(f"{each:+.1f}" for each in seeds) for seeds in changes)


def by_scene(settings, method):
    return (" / ".join(f"{each['rmse']:.2f}" for each in setting["frames"][method].values()) for setting in settings)


@table
def noisy():
    ours = "atgv-cnn{}:no-solver", "atgv{}", "atgv-lite:no-solver", "atgv-lite"
    run = partial(evaluate, DATA / "middlebury/noisy")
    settings = [
        run(f"noisy-{factor}", "--no-image", models=[each.format(suffix) for each in ours])[0]
        for factor, suffix in ((2, "-x2"), (4, ""))
    ]
    settings[0]["frames"] = {name.replace("-x2", ""): each for name, each in settings[0]["frames"].items()}
    papers = {
        "bilinear": ("bilinear", "4.58 / 3.95 / 4.20", "5.62 / 4.31 / 4.56"),
        "atgv-cnn:no-solver": ("CNN alone", "2.02 / 1.27 / 1.50", "3.55 / 2.41 / 2.68"),
        "atgv": ("ATGV-Net", "1.84 / 1.13 / 1.24", "2.98 / 1.72 / 1.95"),
    }
    yield "method", "×2", "×4"
    for method in ("bilinear", "smoother", *(each.format("") for each in ours)):
        yield f"`{method}`", *by_scene(settings, method)
        if method in papers:
            yield f"paper: {papers[method][0]}", *papers[method][1:]


@table
def clean():
    settings = evaluate(DATA / "middlebury/clean", "middlebury-clean")
    yield "method", "×2", "×4"
    yield "`bicubic`", *by_scene(settings, "bicubic")
    yield "paper: bicubic", "3.84 / 2.77 / 8.36 / 1.82", "4.95 / 3.57 / 10.70 / 2.35"
    yield "`atgv-lite`", *by_scene(settings, "atgv-lite")
    yield "paper: ATGV-Net", "1.00 / 0.82 / 2.38 / 0.20", "2.93 / 1.50 / 6.63 / 0.38"


@table
def speed():
    cli.keep_freed_memory()
    yield "call", "output", "depthloom (ms)", "smoother (ms)"
    phone = partial(small_frame, factor=7.5)
    for name, job, make, size in (
        ("`complete`, 64 lines", depthloom.complete, street_frame, KITTI),
        ("the same, `dcga-nano`", partial(depthloom.complete, model="dcga-nano"), street_frame, KITTI),
        ("the same, `dcga-vit`", partial(depthloom.complete, model="dcga-vit"), street_frame, KITTI),
        ("`denoise`", depthloom.denoise, holed_frame, (480, 640)),
        ("`denoise`", depthloom.denoise, holed_frame, (720, 1280)),
        ("`upsample` ×4", depthloom.upsample, small_frame, (480, 640)),
        ("`upsample` ×7.5", depthloom.upsample, phone, (1440, 1920)),
    ):
        frame, smoother = make(size), CLASSICAL["upsample" if job is depthloom.upsample else "complete"]["smoother"]
        times = milliseconds(partial(job, *frame), partial(smoother, *frame, size), repeats=9)
        yield name, f"{size[1]}×{size[0]}", *(f"{each:.0f}" for each in times)


@table
def node():
    for row in cells(script("node.py", drive()))[:3]:
        yield *row[:5], row[7]


@table
def attention():
    yield "work", "depthloom", "against"
    yield from (row[:3] for row in cells(script("run.py", "kernels")) if "softmax" in row[2])


def draw_readme_picture():
    image, truth = demo.motorcycle()
    result, scale = depthloom.complete(sparse := demo.sampled(truth), image), depth_scale(truth)
    panels = [Panel("image", image), Panel(f"input: {demo.POINTS} points (metres)", sparse, scale)]
    panels += [Panel("result.depth", result.depth, scale), Panel("result.valid", result.depth * result.valid, scale)]
    row = np.hstack(np.vsplit(draw_panels(panels), 2))[..., ::-1]
    cv2.imwrite(str(ROOT / "docs/demo.jpg"), cv2.resize(row, None, fx=0.55, fy=0.55, interpolation=cv2.INTER_AREA))


def write(name, rows):
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    print(text := "\n".join([header, "|" + "---|" * (header.count("|") - 1), *body]), flush=True)
    page = ROOT / "docs/results.md"
    before, mark, after = page.read_text("utf-8").partition(f"<!--{name}-->\n")
    assert mark, f"the page has no place for {name}"
    page.write_text(before + mark + text + "\n" + re.sub(r"\A(\|.*\n)*", "", after), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)} and picture; or else all")
    parser.add_argument("--runs", type=Path, default=Path("ablation"), help="where the ablation's runs are kept")
    parser.add_argument("--pictures", type=Path, help="a folder for pictures of the meshes")
    arguments = parser.parse_args()
    if unknown := {*arguments.tables} - {*TABLES, "picture"}:
        parser.error(f"there is no table {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        DATA, RUNS, PICTURES, SCRATCH = arguments.data, arguments.runs, arguments.pictures, Path(scratch)
        for chosen in arguments.tables or [*TABLES, "picture"]:
            if chosen == "picture":
                draw_readme_picture()
            else:
                write(chosen, list(TABLES[chosen]()))
