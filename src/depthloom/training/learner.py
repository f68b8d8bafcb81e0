"""The training step, validation and saved state of a model, on one or several Accelerate processes."""

import copy
import math
from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn

from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.dcga_lite import DcgaLite
from depthloom.ops.dispatch import has_bfloat16
from depthloom.training.muon import Muon
from depthloom.training.plan import TrainingPlan
from depthloom.training.reshaping import SAMPLES, Recorded, record_activations, soften
from depthloom.training.samples import Batch

# The number of ordinary steps before a CUDA graph is captured; they allocate buffers and let cuDNN choose kernels.
WARM_UP = 3
MOST_SURPRISE = 1.2  # a fine-tuned model's errors over the expected ones, even if its start was bolder


class _Loss(nn.Module):
    """Wraps the loss, which calls the model's parts directly: DDP syncs gradients only for work done in `forward`."""

    def __init__(self, plan: TrainingPlan, model: Network) -> None:
        super().__init__()
        self.model, self.plan, self.device = model, plan, next(model.parameters()).device
        precision = plan.recipe.precision
        self.in_bfloat16 = precision == "bfloat16" or (precision == "auto" and has_bfloat16(self.device))

    def forward(self, batch: Batch, step: float = math.inf) -> Batch:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            return self.plan.loss(self.model, batch, step)


class _GraphedStep:
    """Runs `work` as a CUDA graph, since kernel launches dominate a small model's step. Input shapes must be fixed."""

    def __init__(self, work: Callable[[Batch], Batch], device: torch.device) -> None:
        self._work, self._device, self._calls = work, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._inputs: Batch = {}
        self._outputs: Batch = {}

    def __call__(self, inputs: Batch) -> Batch:
        self._inputs = self._inputs or {name: torch.empty_like(x, device=self._device) for name, x in inputs.items()}
        for name, value in inputs.items():
            self._inputs[name].copy_(value, non_blocking=True)
        self._calls += 1
        if self._calls <= WARM_UP:
            torch.cuda.synchronize(self._device)
            with torch.cuda.stream(self._stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
                outputs = self._work(self._inputs)
            torch.cuda.synchronize(self._device)
            return outputs
        if self._calls == WARM_UP + 1:
            # In the default capture mode, the data loader's memory-pinning thread would make the capture fail.
            recording = torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local")
            with recording, torch.backends.cudnn.flags(enabled=True, benchmark=True):
                self._outputs = self._work(self._inputs)
        self._graph.replay()
        return self._outputs


class Learner:
    def __init__(self, plan: TrainingPlan, accelerator: Accelerator) -> None:
        self.plan, self.accelerator, recipe, device = plan, accelerator, plan.recipe, accelerator.device
        if recipe.batch % (processes := accelerator.num_processes):
            raise InputError(f"a batch of {recipe.batch} does not divide among {processes} processes; change either.")
        self.model = plan.model.to(device)
        if plan.teacher:
            plan.teacher.to(device)
        gpus = processes if device.type == "cuda" else 0
        if gpus > 1:
            nn.SyncBatchNorm.convert_sync_batchnorm(self.model)
        if recipe.soften:
            soften(self.model, self._activations(), recipe.soften)
        # "model" is trained, "average" is its moving average, and "pool" is the mean of the weights at each validation.
        wanted = (("average", recipe.average), ("pool", recipe.pooled))
        self._models = {"model": self.model} | {name: copy.deepcopy(self.model) for name, on in wanted if on}
        self.kept = list(self._models.values())[-1]  # the model that is validated and saved
        if recipe.anchor and plan.teacher:
            self._models["anchor"] = plan.teacher
        self.optimiser = self._optimiser()
        self._loss, self._replayed = accelerator.prepare_model(_Loss(plan, self.model)), None
        if gpus == 1 and plan.objective.replayable and isinstance(self.optimiser, Muon):
            self._replayed = _GraphedStep(lambda held: self._learn(held, 0, held["rate"], held["share"]), device)

    def batches(self, steps: range, workers: int = 0) -> Iterator[Batch]:
        """Yield, for each step, the part of the batch that this process trains on."""
        slots = range(self.accelerator.process_index, self.plan.recipe.batch, self.accelerator.num_processes)
        return self.plan.samples.batches(steps, slots, workers, self.accelerator.device.type == "cuda")

    def step(self, batch: Batch, step: int) -> dict[str, float]:
        recipe = self.plan.recipe
        # `share` is the new weights' share in the moving average. It starts high, so the initial weights fade fast.
        rate, share = recipe.rate_at(step), 1 - min(recipe.average, step / (step + 9))
        if self._replayed:
            results = self._replayed(batch | {"rate": torch.tensor(rate), "share": torch.tensor(share)})
        else:
            # Reseed at every step, so that stochastic depth repeats exactly on resuming, with no saved RNG state.
            entropy = (recipe.seed, step, self.accelerator.process_index)
            torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
            results = self._learn(batch, step, rate, share)
        losses = {name: value.item() for name, value in results.items()}
        for what, value in (("loss", losses["loss"]), ("gradient", losses.pop("gradient"))):
            _check_finite(math.isfinite(value), what, step + 1)
        if recipe.pooled and recipe.validates_after(step + 1):
            _move_towards(self.kept, self._models.get("average", self.model), 1 / (2 + step // recipe.validate_every))
        return losses

    def _learn(self, batch: Batch, step: int, rate: float | Tensor, share: float | Tensor) -> Batch:
        for layer in self.model.train().modules():
            if self.plan.recipe.freeze_norms and isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm):
                layer.eval()
        self.optimiser.zero_grad()
        losses = self._loss(batch, step)
        self.accelerator.backward(losses["loss"])
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.plan.recipe.clip or math.inf)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        if "average" in self._models:
            _move_towards(self._models["average"], self.model, share)
        means = self.accelerator.reduce({name: value.detach().float() for name, value in losses.items()}, "mean")
        return means | {"gradient": norm}

    @torch.no_grad()
    def validate(self, step: int) -> float:
        """Return the mean error of `self.kept`. It uses the final step's loss, so all validations are comparable."""
        _check_finite(all(tensor.isfinite().all() for tensor in self.state().values()), "model or its optimiser", step)
        samples, accelerator = self.plan.validation, self.accelerator
        broadcast(list(self.kept.buffers()))  # use process 0's batch-norm statistics, since those are the ones saved
        loss, total = _Loss(self.plan, self.kept.eval()), torch.zeros((), device=accelerator.device)
        for batch in samples.one_by_one(range(accelerator.process_index, samples.count, accelerator.num_processes)):
            total += loss(batch)["error"]
        error = accelerator.reduce(total, "sum").item() / samples.count
        _check_finite(math.isfinite(error), "validation error", step)
        return error

    @torch.no_grad()
    def calibrated(self) -> Network:
        """`kept`; if it is anchored, a copy whose uncertainty is raised until it is no bolder than at first."""
        if "anchor" not in self._models:
            return self.kept
        model, samples = copy.deepcopy(self.kept).eval(), self.plan.validation
        plan, batches = self.plan._replace(teacher=None), list(samples.one_by_one(range(samples.count)))

        def surprise(network: Network) -> float:
            return fmean(plan.loss(network, batch)["surprise"].item() for batch in batches)

        assert isinstance(model, DcgaLite)
        most = min(surprise(self._models["anchor"]), MOST_SURPRISE)
        for _ in range(3):  # the part of the uncertainty that lies at edges does not scale, so one try may fall short
            model.scale_uncertainty(factor := max(surprise(model) / most, 1))
            if factor < 1.1:
                break
        return model

    def state(self) -> dict[str, Tensor]:
        """Return the models' and the optimiser's tensors by name. They are not copies: `restore` writes into them."""
        parts = {part: model.state_dict() for part, model in self._models.items()}
        parts |= {f"optimiser/{index}": state for index, state in self.optimiser.state_dict()["state"].items()}
        whitenings = self.optimiser.whitenings.values() if isinstance(self.optimiser, Muon) else ()
        parts |= {f"whitening/{index}": each._asdict() for index, each in enumerate(whitenings)}
        return {f"{part}/{name}": value for part, tensors in parts.items() for name, value in tensors.items()}

    @torch.no_grad()
    def restore(self, tensors: dict[str, Tensor]) -> None:
        for key, value in self.state().items():
            # Older state files have no whitening tensors; keep the ones computed from the loaded weights.
            value.copy_(tensors.get(key, value) if key.startswith("whitening/") else tensors[key])
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        stored = self.optimiser.state_dict()
        for key, value in tensors.items():
            if key.startswith("optimiser/"):
                _, index, name = key.split("/")
                # Give the tensor its parameter's memory layout, or the resumed run would round differently.
                value = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                stored["state"].setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(stored)

    def _activations(self) -> Recorded:
        """Record the convolutions' activations on the first training samples, which all processes have in common."""
        loss = _Loss(self.plan, self.model.eval())
        return record_activations(self.model, loss, self.plan.samples.one_by_one(range(SAMPLES)))

    def _optimiser(self) -> torch.optim.Optimizer:
        recipe, parameters = self.plan.recipe, self.model.parameters()
        if recipe.optimiser == "adamw":
            return torch.optim.AdamW(parameters, recipe.rate, weight_decay=recipe.weight_decay)
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(parameters, recipe.rate, momentum=0.9, weight_decay=recipe.weight_decay)
        activations = self._activations() if recipe.optimiser == "whitened" else {}
        # Reshaping adds units whose outgoing weights are 0, so raise `min_spread` to give those weights larger steps.
        return Muon(self.model, recipe.rate, recipe.weight_decay, activations, 0.3 if recipe.reshape else 0.1)


@torch.no_grad()
def _move_towards(mean: Network, model: Network, share: float | Tensor) -> None:
    for kept, current in zip(mean.parameters(), model.parameters(), strict=True):
        kept.lerp_(current, share)
    for statistic, latest in zip(mean.buffers(), model.buffers(), strict=True):
        statistic.copy_(latest)


def _check_finite(is_finite: bool, what: str, step: int) -> None:
    if not is_finite:
        raise InputError(
            f"the {what} is not finite at step {step}, so training stopped; what was saved before is intact. "
            "Lower the recipe's rate, or set its precision to float32."
        )
