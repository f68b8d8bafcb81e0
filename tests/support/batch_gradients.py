"""The gradient of one batch, and a run of two stages. Under torchrun: `batch_gradients.py DATA OUT`."""

import sys
from pathlib import Path
from unittest.mock import patch

import narrow
import torch
from safetensors.torch import save_file

from depthloom.captures.inputs import Inputs
from depthloom.training import loop
from depthloom.training.learner import Learner
from depthloom.training.loop import make_accelerator
from depthloom.training.plan import Start, make_plan

RECIPE = narrow.recipe("dcga-kitti-16", batch=4, steps=1, freeze_norms=True, config=narrow.DCGA | {"drop_path": 0})


def gradients(root, out, cpu=True):
    accelerator, plan = make_accelerator(cpu, out), make_plan(RECIPE, Inputs(root), Start())
    learner = Learner(plan, accelerator)
    (batch,) = learner.batches(range(1))
    learner.step(batch, 0)  # with no clipping, it leaves the gradients as they were
    return {name: weight.grad for name, weight in learner.model.named_parameters()}, len(batch["depth"])


def two_stages(root, run):
    with patch.object(loop, "read_stages", lambda name: [RECIPE, RECIPE]):
        return loop.train_stages("two", Inputs(root), run, Start(), None, None, cpu=True)[1]


if __name__ == "__main__":
    root, out = map(Path, sys.argv[1:])
    found, own_samples = gradients(root, out, cpu=torch.cuda.is_available())  # with no GPU, --cpu is not needed
    assert own_samples == 2
    if make_accelerator(True, out).is_main_process:
        save_file({name: gradient.contiguous() for name, gradient in found.items()}, out / "gradients.safetensors")
    two_stages(root, out / "run")
