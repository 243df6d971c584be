import json
import shutil
import tarfile

import numpy as np
import pytest
from hand_scenes import models_of
from PIL import Image
from support import chiral_part, edited, in_json, members_of, run, write_tar

import posegen
from posegen.data import members
from posegen.data.stored import StoredFrame
from posegen.formats.jsonfiles import from_json
from posegen.formats.model_ply import write_ply
from posegen.geometry.mesh import Mesh

KEY = "000000_000000"


def test_json_depth():
    assert from_json(b"[" * 32 + b"]" * 31 + b",[]]") and from_json(json.dumps(["[" * 99]).encode())
    for depth in (33, 500, 100_000):
        with pytest.raises(ValueError, match="32 levels"):
            from_json(b"[" * depth + b"]" * depth)


def test_a_mesh_with_too_many_faces_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "many.obj").write_bytes(b"\nf " * 10_000_001)
    result = run("build", "--objects", tmp_path / "many.obj", "--units", "mm", "--out", tmp_path / "d", "--workers", 1)
    assert result.exit_code == 2 and "10,000,000 faces" in result.stderr


def test_masks_cannot_claim_unbounded_memory(monkeypatch):
    monkeypatch.setattr(members, "MAX_MASK_PIXELS", 25_000)
    masks = {index: {"size": [100, 100], "counts": [0, 10_000]} for index in range(3)}
    with pytest.raises(posegen.CorruptData, match="25,000 pixels"):
        StoredFrame.from_members(KEY, {"mask.json": json.dumps(masks).encode()}).amodal_masks  # noqa: B018


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.REGTYPE])
def test_a_member_cannot_claim_unbounded_memory(kind, tmp_path):
    entry = tarfile.TarInfo(f"{KEY}.gt.json")
    entry.type, entry.size = kind, 1 << 50
    (tmp_path / "shard.tar").write_bytes(entry.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    assert [fault.id for fault in posegen.verify(tmp_path).faults] == ["corrupt"]


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("gt.json", lambda gt: gt[0]["cam_R_m2c"].__setitem__(0, float("inf")), "bad-rotation"),
        ("camera.json", lambda camera: camera.update(cam_t_w2c=[float("nan"), 0, 0]), "corrupt"),
        ("gt_info.json", lambda info: info[0].update(px_count_all=10**400), "corrupt"),
        ("meta.json", lambda meta: meta["instances"][0].update(instance_id="../x"), "corrupt"),
    ],
)
def test_wild_values_are_named(dataset, tmp_path, name, change, fault):
    shard = edited(dataset, tmp_path / "d", f"{KEY}.{name}", in_json(change)) / "shard-000000.tar"
    write_tar(tmp_path / "plain.tar", [member for member in members_of(shard) if "." in member[0]])  # no checksums
    assert posegen.verify(tmp_path / "plain.tar", models=dataset / "models").faults[0].id == fault


def test_member_names_lead_nowhere(dataset, tmp_path):
    shutil.copytree(dataset / "models", tmp_path / "a/b/in/models")
    members = [(f"../../{name}", data) for name, data in members_of(dataset / "shard-000000.tar") if "." in name]
    write_tar(tmp_path / "a/b/in/shard-000000.tar", members)
    posegen.export("bop", tmp_path / "a/b/in", tmp_path / "a/b/out", workers=1)
    posegen.inject("units", tmp_path / "a/b/in", tmp_path / "a/b/wrong")
    assert {path.relative_to(tmp_path).parts[2] for path in tmp_path.rglob("*.*")} == {"in", "out", "wrong"}


@pytest.mark.parametrize(
    ("texture", "found"), [("../private.png", False), ("{}/private.png", False), ("own.png", True)]
)
def test_a_bop_models_texture_must_lie_in_its_folder(tmp_path, texture, found):
    (tmp_path / "models").mkdir()
    for name in ("private.png", "models/own.png"):
        Image.new("RGB", (8, 8), "red").save(tmp_path / name)
    part = chiral_part()
    mesh = Mesh(part.vertices / 1000, part.faces, None, part.vertices[:, :2] / 60, np.zeros((8, 8, 3), np.uint8))
    (tmp_path / "models/obj_000001.ply").write_bytes(write_ply(mesh, texture.format(tmp_path)))
    (model,) = models_of(str(tmp_path / "models"))
    assert (model.shipped_file(".png") is not None, not model.warnings) == (found, found)
