"""Every speed target as a ratio in one run, and a plot of error against time.

python benchmarks/run.py [PART ...] [--model NAME] [-o PLOT.png]. Needs the demo and export extras.
"""

import argparse
import multiprocessing
import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import twins
from matplotlib.figure import Figure
from timing import KITTI, MIDDLEBURY, holed_frame, milliseconds, small_frame, street_frame

import depthloom
from depthloom import demo
from depthloom.evaluation.methods import CLASSICAL
from depthloom.export import export_onnx
from depthloom.ops.dispatch import processor_features

HAS_VNNI = bool({"avx512vnni", "avxvnni"} & processor_features())


def resized_smoother(small, image):
    return cv2.ximgproc.fastGlobalSmootherFilter(image, cv2.resize(small, image.shape[1::-1]), 80, 3)


def at_most(work, against, ours, theirs, target=None, unit="ms"):
    return (
        work,
        f"{ours:.0f} {unit}",
        f"{against}: {theirs:.0f} {unit}",
        f"{ours / theirs:.2f}×",
        target and f"≤ {target}×",
    )


def jobs(model):
    smoother = partial(CLASSICAL["complete"]["smoother"], size=KITTI)
    yield (
        "complete",
        partial(depthloom.complete, model=model),
        street_frame,
        KITTI,
        smoother,
        1 if "nano" in model else 1.8,
    )
    yield "upsample", depthloom.upsample, small_frame, MIDDLEBURY, resized_smoother, 7
    yield "denoise", depthloom.denoise, holed_frame, (480, 640), partial(smoother, size=(480, 640)), 3


def frame_rows(model):
    for name, job, make, size, smoother, target in jobs(model):
        frame = make(size)
        calls = [partial(job, *frame, precision=precision) for precision in ("auto", "float32")]
        auto, exact, theirs = milliseconds(*calls, partial(smoother, *frame))
        yield at_most(f"`{name}`, {size[1]}×{size[0]}", "smoother", auto, theirs, target)
        yield at_most("the same in float32", "smoother", exact, theirs)


def scaling_rows(model):
    for name, job, make, *_ in jobs(model):
        frames = [make([round(side * k / 32) * 32 for side in KITTI]) for k in (10**0.5, 1)]
        times = milliseconds(*(partial(job, *frame) for frame in frames), repeats=4)
        yield at_most(f"`{name}`, ten times the pixels", "1216×352", *times, 12)
        yield at_most("the same, working memory", "1216×352", *(megabytes(job, frame) for frame in frames), 12, "MB")


def megabytes(job, frame):
    """How far a fresh process's peak grows for this frame. The engine's memory is not PyTorch's to count."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(growth, job, frame).result()


def growth(job, frame):
    job(np.ones((8, 8)), np.ones((8, 8)), precision="int8")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    job(*frame)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / (1e6 if sys.platform == "darwin" else 1e3)


def export_rows(model):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    from depthloom.engine.runtime import load_openvino

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow the next contender
    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
    for (name, job, make, size, smoother, _), weights in zip(jobs(model), (model, "atgv-lite"), strict=False):
        depth, image = make(size)
        feed = {"depth": depth[None, None], "image": (image / np.float32(255)).transpose(2, 0, 1)[None].copy()}
        with tempfile.TemporaryDirectory() as folder:
            path, depth_size = Path(folder, "model.onnx"), depth.shape if name == "upsample" else None
            export_onnx(depthloom.load_model(weights), path, size, depth_size, "int8")
            vino = partial(load_openvino().Core().compile_model(path, "CPU", settings), feed)
            microsoft = partial(onnxruntime.InferenceSession(path, options).run, None, feed)
        calls = partial(job, depth, image), partial(smoother, depth, image), vino, microsoft
        library, theirs, *times = milliseconds(*calls, repeats=5)
        yield at_most(f"`{name}` exported in int8, OpenVINO", "the library", times[0], library)
        yield at_most("the same, ONNX Runtime", "the library", times[1], library)
        yield at_most("the same", "smoother", times[1], theirs, 2.5 if "nano" in weights else None)


def start_up_rows(model):
    depth, image = street_frame(KITTI)
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(f"{folder}/depth.png", (256 * depth).astype(np.uint16))
        cv2.imwrite(f"{folder}/image.png", image)
        completion = [
            "complete",
            "depth.png",
            "--image",
            "image.png",
            "--model",
            model,
            "-o",
            "dense.png",
            "--overwrite",
        ]
        commands = (["-c", "import torch"], ["-m", "depthloom", "--help"], ["-m", "depthloom", *completion])
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        bare, usage, frame = milliseconds(*(partial(run, [sys.executable, *words]) for words in commands), repeats=3)
    yield at_most("`depthloom --help`", "`import torch`", usage, bare, 0.25)
    yield at_most("`depthloom complete`, 1216×352", "`import torch`", frame, bare, 1)


def kernel_rows(_):
    for row in twins.rows():
        figures = f"{row.ours:.3g} {row.unit}", f"{row.against}: {row.theirs:.0f} {row.unit}"
        yield row.work, *figures, f"1/{row.ratio:.1f}", row.target and f"≤ 1/{row.target:g}"


def plot(path):
    image, truth = demo.motorcycle()
    figure = Figure((9, 3.6), layout="constrained")
    inputs = {"complete": demo.sampled(truth), "upsample": demo.shrunk(truth)}
    for axes, (job, depth) in zip(figure.subplots(1, 2, sharex=True), inputs.items(), strict=True):
        methods = {name: partial(method, depth, image, truth.shape) for name, method in CLASSICAL[job].items()}
        methods["depthloom"] = lambda job=job, depth=depth: getattr(depthloom, job)(depth, image).depth
        for name, call in methods.items():
            point = milliseconds(call, repeats=4)[0], 1000 * np.abs(call() - truth)[truth > 0].mean()
            axes.plot(*point, "D" if name == "depthloom" else "o", label=name)
        axes.legend(loc="lower left")
        axes.margins(0.15)
        axes.set(title=f"{job}, on the demo's frame", xlabel="time (ms)", ylabel="mean error (mm)", xscale="log")
        axes.set_ylim(bottom=0)
    figure.savefig(path, dpi=100)


def hardware():
    listing = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    features = torch.backends.cpu.get_cpu_capability() + ", VNNI" * HAS_VNNI
    threads = f"{torch.get_num_threads()} threads"
    return f"{name[1] if name else platform.processor()} ({features}), {threads}, PyTorch {torch.__version__}"


PARTS = {
    "frames": frame_rows,
    "scaling": scaling_rows,
    "start-up": start_up_rows,
    "export": export_rows,
    "kernels": kernel_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} and plot; by default, all")
    parser.add_argument("--model", default="dcga-lite", help="the completion model: a shipped name or a weights file")
    parser.add_argument("-o", "--output", default="error-against-time.png")
    arguments = parser.parse_args()
    chosen = arguments.parts or [*PARTS, "plot"]
    if unknown := set(chosen) - {*PARTS, "plot"}:
        parser.error(f"there is no part {unknown.pop()}")
    print(f"{hardware()}, {arguments.model}")
    print("\n| work | depthloom | against | ratio | target |\n|---|---:|---|---:|---:|")
    for rows in (rows for part, rows in PARTS.items() if part in chosen):
        for cells in rows(arguments.model):
            print("|", " | ".join(cell or "" for cell in cells), "|", flush=True)
    if "plot" in chosen:
        plot(arguments.output)
        print(f"\nwrote {arguments.output}")
