from dataclasses import replace

import pytest

from depthloom import InputError
from depthloom.training.plan import find_objective
from depthloom.training.recipe import RECIPES, read_stages


def read_recipe(name):
    (only,) = read_stages(name)
    return only


def written(folder, text, name="mine.yaml", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.yaml")))
def test_shipped_recipes_suit_their_objectives(name):
    for recipe in read_stages(name):
        assert recipe.model in (None, *find_objective(recipe).architectures)


def test_each_stage_changes_the_shared_keys_and_stages_are_not_inherited(tmp_path):
    path = written(tmp_path, "extends: atgv\nrate: 0.5\nstages:\n- {steps: 3, config: {width: 8}}\n- rate: 0.1\n")
    stages = [(stage.steps, stage.rate, stage.config) for stage in read_stages(path)]
    assert stages == [(3, 0.5, {"width": 8}), (700, 0.1, {})]
    assert read_recipe(written(tmp_path, "extends: atgv", "other.yaml")) == read_stages("atgv")[-1]


def test_the_kitti_schedule_warms_up_and_halves_from_epoch_50():
    recipe = replace(read_recipe("dcga-kitti-16"), steps=166_667)
    rates = [1000 * recipe.rate_at(int(epoch * 10_000 / 6)) for epoch in (0.5, 2, 49.9, 50.1, 65, 75, 85, 99.99)]
    assert rates == pytest.approx([0.5, 1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32], rel=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_as_people_save_it(tmp_path, encoding):
    text = "# réglages\r\n\r\nextends: finetune \r\nrate: 1e-4\r\nsteps: 010\r\nfreeze_norms: No\r\nbatch: '2'\r\n"
    wanted = replace(read_recipe("finetune"), rate=1e-4, steps=10, freeze_norms=False, batch=2)
    assert read_recipe(written(tmp_path, text, "é.YML", encoding)) == wanted


def test_extending_merges_config_and_finds_files_beside_the_recipe(tmp_path):
    written(tmp_path, "extends: dcga-nyu-plain\nsteps: 5\nconfig: {depths: [1, 1, 1, 1, 1, 1]}", "base.yaml")
    recipe = read_recipe(written(tmp_path, "extends: base.yaml\nepochs: 3"))
    assert (recipe.steps, recipe.epochs, recipe.config) == (0, 3, {"galerkin": False, "depths": (1,) * 6})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("stpes: 5", "'stpes' is no key; did you mean 'steps'"),
        ("learning_rate: 1", "did you mean 'rate'"),
        ("batch_size: 1", "did you mean 'batch'"),
        ("optimizer: sgd", "did you mean 'optimiser'"),
        ("optimiser: adam", "optimiser cannot be 'adam'.*'adamw'"),
        ("config: {galerkn: no}", "'galerkn' is no config key; did you mean 'galerkin'"),
        ("rate: 0,002", "rate cannot be '0,002'.*valid number"),
        ("rate: nan", "rate cannot be 'nan'.*finite"),
        ("steps: 1.000", "steps must be a whole number"),
        ("steps: -1", "steps cannot be .*greater than or equal to 0"),
        ("batch: 0", "batch cannot be '0'.*greater than 0"),
        ("halve_at: [36, 48]", "halve_at cannot be '36'.*less than or equal to 1"),
        ("spoilers: {dust: 12}", "spoilers: dust cannot be '12'.*less than or equal to 1"),
        ("sensors: {nyu: {points: -1}}", "sensors: nyu: points cannot be .*greater than or equal to 0"),
        ("config: {propagation_steps: 1.000}", "propagation_steps must be a whole number"),
        ("config: {stem_width: 9}", "stem_width must be one of 16"),
        ("config: {depths: 1}", "depths cannot be '1'.*list"),
        ("echo: yes", "reuse must be even"),
        ("crop: [64]", "crop cannot be .*too short"),
        ("stages: 2", "stages must be a list"),
        ("stages: [{rat: 1}]", "did you mean 'rate'"),
        ("crop: 64", "crop cannot be '64'.*list"),
        ("rate: 1\nrate: 2", "rate is given twice"),
        ("\trate: 1", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(written(tmp_path, f"extends: dcga-nyu\n{line}\n"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate: 1", "objective is missing"),
        ("just words", "not a recipe"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: fintune", "did you mean 'finetune'"),
    ],
)
def test_a_file_that_is_no_whole_recipe(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(written(tmp_path, text))
