"""An MJCF scene is known by what its files hold, and not by where they lie."""

import shutil

import pytest
import trimesh
from PIL import Image
from support import files

import posegen
from posegen.generation.objects.mjcf import MjcfScene

SCENE = """<mujoco>
  <option timestep="0.002"/> <visual><map znear="0.01"/></visual>
  <asset>
    <mesh name="part" file="part.stl"/> <texture name="wood" type="2d" file="wood.png"/>
    <material name="wood" texture="wood"/>
  </asset>
  <worldbody>
    <geom type="plane" size="1 1 0.1" material="wood"/>
    <body name="part" pos="0 0 0.02"><freejoint/><geom type="mesh" mesh="part"/></body>
  </worldbody>
</mujoco>"""


def write_scene(folder, text=SCENE, height=0.02, colour="brown"):
    folder.mkdir()
    trimesh.creation.box([0.05, 0.03, height]).export(folder / "part.stl")
    Image.new("RGB", (4, 4), colour).save(folder / "wood.png")
    (folder / "scene.xml").write_text(text)
    return folder / "scene.xml"


def test_a_moved_scene_resumes_with_the_same_bytes(tmp_path):
    small = {"size": "96x72", "shard_size": 1, "workers": 1}
    scene = write_scene(tmp_path / "a")
    whole = posegen.build(scene=scene, n=2, out=tmp_path / "whole", **small).path
    posegen.build(scene=scene, n=1, out=tmp_path / "resumed", **small)
    moved = shutil.move(scene.parent, tmp_path / ("elsewhere" * 20))
    assert posegen.build(scene=moved / "scene.xml", n=2, out=tmp_path / "resumed", **small).built == 1
    assert files(tmp_path / "resumed") == files(whole)


@pytest.mark.parametrize(
    "change",
    [
        {"height": 0.021},
        {"colour": "tan"},
        {"text": SCENE.replace("0.002", "0.002000000001")},
        {"text": SCENE.replace('znear="0.01"', 'znear="0.02"')},
        {"text": SCENE.replace('body name="part"', 'body name="trap"')},
    ],
)
def test_any_other_change_alters_the_digest(change, tmp_path):
    assert MjcfScene(write_scene(tmp_path / "a")).sha256 != MjcfScene(write_scene(tmp_path / "b", **change)).sha256
