"""The gradient of one batch. Under torchrun: `batch_gradients.py DATA OUT`."""

import sys
from pathlib import Path

import narrow
import torch
from safetensors.torch import save_file

from depthloom.captures.inputs import Inputs
from depthloom.training.batches import Batches
from depthloom.training.learner import Learner
from depthloom.training.loop import make_accelerator, own_slots, train
from depthloom.training.plan import Start, make_plan

RECIPE = narrow.recipe("dcga-kitti-16", batch=4, freeze_norms=True, config=narrow.DCGA | {"drop_path": 0})


def gradients(root, cpu=True):
    accelerator, plan = make_accelerator(cpu), make_plan(RECIPE, Inputs(root), Start())
    learner = Learner(plan, accelerator)
    (batch,) = Batches(plan.recipe, Inputs(root), plan.samples, own_slots(plan.recipe, accelerator)).over(range(1), 0)
    learner.gradients(batch, 0)
    return {name: weight.grad for name, weight in learner.model.named_parameters()}, len(batch["depth"])


if __name__ == "__main__":
    root, out = map(Path, sys.argv[1:])
    found, own_samples = gradients(root, cpu=torch.cuda.is_available())  # with no GPU, --cpu is not needed
    assert own_samples == 2
    if make_accelerator(cpu=True).is_main_process:
        save_file({name: gradient.contiguous() for name, gradient in found.items()}, out / "gradients.safetensors")
    train(RECIPE, root, out / "run", cpu=True)
