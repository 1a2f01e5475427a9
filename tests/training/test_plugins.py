"""A user's own method and backbone, in a module that only this process's folder has."""

import subprocess
import sys

import pytest

import depthscene
from depthscene import UserError

MODULE = """
import pathlib, timm
from torch import nn
from depthscene.methods.acm import Acm

pathlib.Path(__file__).with_name("imported").touch()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 8, stride=8), nn.ReLU())
    def forward_features(self, images):
        return self.layers(images)

def net(**options):
    return Net()

@timm.models.register_model
def my_registered_net(pretrained=False, **options):
    return Net()

class Mine(Acm):
    passes: int = 2
    @property
    def rounds(self):
        return self.passes
"""
MINE = {"method.name": "my_plugin:Mine", "method.backbone": "my_plugin:net", "method.passes": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    (folder / "my_plugin.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


def test_a_bundle_imports_a_plug_in_only_once_it_is_installed_or_named(
    folder, rooms, rooms_manifest
):
    run = depthscene.train("acm-tiny", rooms, MINE | {"scaling.workers": 0})
    image = next(rooms_manifest.parent.glob("rgb/*"))
    expected = depthscene.predict(run, image).predictions[0].label
    (folder / "imported").unlink()
    script = f"""if True:
        import os, pathlib, pytest, depthscene
        with pytest.raises(depthscene.UserError, match="DEPTHSCENE_PLUGINS=my_plugin"):
            depthscene.load({run.run!r})
        with pytest.raises(depthscene.UserError, match="DEPTHSCENE_PLUGINS=my_plugin"):
            depthscene.resume({run.run!r})
        assert not os.path.exists("imported")

        os.environ["DEPTHSCENE_PLUGINS"] = "my_plugin"
        assert depthscene.load({run.run!r})({str(image)!r}).label == {expected!r}

        del os.environ["DEPTHSCENE_PLUGINS"]
        depthscene.plugins.loaded.clear()
        (package := pathlib.Path("mine-1.dist-info")).mkdir()
        (package / "METADATA").write_text("Name: mine")
        (package / "entry_points.txt").write_text("[depthscene.methods]\\nmine = my_plugin:Mine")
        depthscene.load({run.run!r})
        assert depthscene.config.load("acm-tiny", ["data=x", "method.name=mine"]).method.rounds == 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method.name": "nowhere:Mine"}, "cannot be imported"),
        ({"method.name": "my_plugin:Net"}, "no subclass"),
        ({"method.backbone": "builtins:dict"}, "forward_features"),
    ],
)
def test_a_wrong_plug_in_is_named(folder, rooms, settings, cause):
    with pytest.raises(UserError, match=cause):
        depthscene.train("acm-tiny", rooms, settings | {"scaling.workers": 0})


@pytest.mark.ray
def test_plug_ins_work_in_a_search_and_on_workers(cluster, folder, rooms):
    space = {"method.backbone": ["my_plugin:net", "my_registered_net"]}
    settings = MINE | {"method.frozen": True, "method.weights": "pretrained", "search.prune": False}
    search = depthscene.tune("acm-tiny", rooms, settings | {"search.space": space})
    assert [(trial.status, trial.rounds) for trial in search.trials] == [("finished", 3)] * 2
    on_ray = {"validation.refit": False, "scaling.workers": 1}
    again = depthscene.train(search.recipe, settings=on_ray)
    assert again.validation.confusion == search.validation.confusion
    assert depthscene.evaluate(again, workers=1).count == 24
