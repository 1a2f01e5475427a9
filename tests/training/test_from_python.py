import inspect
import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

import depthscene
from depthscene import UserError, config
from depthscene.api.housekeeping import ListedRun, Runs
from depthscene.api.lifecycle import command_line, overrides_of
from depthscene.config.loading import recipe_name

VERBS = [getattr(depthscene, name) for name in depthscene.__all__ if name.islower()]


def test_a_dict_is_a_recipe_and_its_command_repeats_it():
    recipe = {"extends": "acm-tiny", "method": {"learning_rate": np.float64(1e-5)}, "seed": 3}
    overrides = overrides_of(Path("/frames"), {"method.epochs": np.int64(2)})
    expected = {"data": "/frames", "method.learning_rate": 1e-5, "seed": 3, "method.epochs": 2}
    assert config.load(recipe, overrides) == config.load("acm-tiny", expected)
    _, _, text, *words = shlex.split(command_line("train", recipe, overrides))
    assert config.load(text, words) == config.load("acm-tiny", expected)
    assert (recipe_name(recipe), recipe_name({"method.name": "dmp"})) == ("acm-tiny", "recipe")
    for verb in (depthscene.train, depthscene.tune, depthscene.trainable):
        with pytest.raises(UserError, match=r"Did you mean 'method\.epochs'"):
            verb(recipe | {"epochs": 1}, "/frames")
        with pytest.raises(UserError, match="seed cannot be used"):
            verb("dmp", "/frames", {"seed": object()})


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.__name__)
def test_every_argument_of_a_wrong_type_is_a_user_error(verb, trained, rooms_manifest, tmp_path):
    assert pickle.loads(pickle.dumps(verb)) is verb
    with pytest.raises(UserError, match=r"unexpected keyword|missing"):
        verb(epochs=1)
    sound = {"run": trained, "recipe": "dmp", "format": "onnx", "out": tmp_path / "out.parquet"}
    sound |= dict.fromkeys(("source", "rgb", "depth"), rooms_manifest) | {
        "dataset": tmp_path / "set"
    }
    parameters = inspect.signature(verb).parameters
    needed = {
        name: sound[name]
        for name, each in parameters.items()
        if name in sound and each.default is each.empty
    }
    if verb is depthscene.ingest:
        needed = {name: sound[name] for name in ("source", "dataset")}
    if verb is depthscene.encode:
        needed["depth_unit"] = "mm"
    for name, parameter in parameters.items():
        with pytest.raises(UserError, match="object"):
            if parameter.kind == parameter.VAR_POSITIONAL:
                verb(object(), object())
            else:
                verb(**needed | {name: object()})


def test_numpys_values_and_tuples_have_the_right_types():
    with pytest.raises(UserError, match="No run has"):
        depthscene.export("absent", "a.onnx", format="onnx", size=(np.int64(48), 64))
    with pytest.raises(UserError, match="No run has"):
        depthscene.evaluate(Path("absent"), under=("light",), workers=np.int64(0))


def test_results_are_tables_in_a_notebook_and_text_stays_text(trained):
    page = BeautifulSoup(trained._repr_html_(), "html.parser")
    rows = [[cell.text for cell in row.children] for row in page.find_all("tr")]
    validation = trained.validation
    assert ["mean_class_accuracy", f"{validation.mean_class_accuracy:.4g}"] in rows
    assert [validation.classes[0], *map(str, validation.confusion[0])] in rows

    many = Runs("<i>", [ListedRun("<script>", "failed", None, None, 1)] * 1000, 0)
    page = BeautifulSoup(many._repr_html_(), "html.parser")
    assert {tag.name for tag in page.find_all()} == {"table", "tr", "th", "td"}
    assert (page.text.count("<script>"), "and 970 more" in page.text) == (30, True)
