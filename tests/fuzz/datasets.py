"""Shards and BOP folders. A false pass is a verdict of `verified` on labels that are no longer the seed's."""

import io
import json
import shutil
import tarfile
import zipfile
import zlib
from contextlib import suppress

import numpy as np
from support import as_scenewise, files, members_of

import posegen
from fuzz import mutate

FORMATS = ["bop", "hdf5", "coco", "yolo-pose", "yolo-segment", "dope", "megapose", "foundationpose"]
NAMES = ["../../escaped.gt.json", "/escaped.rgb.jpg", "a.b", ".", "x" * 300 + ".gt.json", "²_1.gt.json", "1_1."]


class Shards:
    def __init__(self, folder):
        scene = {"size": "64x48", "views": {"per_scene": 2, "apparent_size": 0.5}, "placement": {"distractors": 1}}
        self.seed = posegen.build(objects="bracket", copies=2, n=3, workers=1, out=folder / "seed", **scene).path
        self.truth = {sample.key: sample for sample in posegen.load(self.seed)}

    def run(self, rng, folder):
        data = shutil.copytree(self.seed, folder / "in/data")
        shard, draw = data / "shard-000000.tar", rng.random()
        original = members_of(shard)
        if draw < 0.1:
            damage_file(rng, data)
        elif draw < 0.25:
            shard.write_bytes(mutate.raw(rng, shard.read_bytes()))
        else:
            shard.write_bytes(self.repacked(rng, original, resealed=draw > 0.35))
        if draw > 0.35:
            (data / "manifest.json").unlink()
            if rng.random() < 0.5:
                shutil.rmtree(data / "models")
        verdict = consume(rng, data, folder, self.truth, metres=0.002)
        if draw <= 0.35 and verdict in ("verified", "consistent") and (data / "shard-000000.tar").exists():
            assert dict(members_of(shard)) == dict(original), "damage passed its checksum"
        return verdict

    def repacked(self, rng, members, resealed):
        members, draw = list(members), rng.random()
        index = rng.randrange(len(members))
        name, data = members[index]
        if draw < 0.1:
            members[index] = rng.choice([*NAMES, rng.choice(members)[0], "d/" + name]), data
        elif draw < 0.15:
            del members[index]
        elif draw < 0.2:
            members.insert(rng.randrange(len(members)), members[index])
        elif draw < 0.35 or index == 0:
            members[0] = members[0][0], damaged_zip(rng, members[0][1])
        elif draw < 0.92:
            members[index] = name, mutate.file(rng, name, data)
        if resealed and name != members[-1][0] == "__posegen_sums__":
            sums = {"crc32": {name.rpartition("/")[2]: zlib.crc32(data) for name, data in members[:-1]}}
            members[-1] = members[-1][0], json.dumps(sums).encode()
        out = io.BytesIO()
        for place, (name, data) in enumerate(members):
            entry = tarfile.TarInfo(name)
            entry.size, entry.linkname = len(data), "../../escaped"
            if draw >= 0.92 and place == index:
                entry.type = bytes([rng.choice(b"1234567LKSxg")])
                entry.size = rng.choice([len(data), len(data), 0, 2**33 - 1, 2**62])
            out.write(entry.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512))
        return out.getvalue() + bytes(1024)


class BopFolders(Shards):
    def __init__(self, folder):
        super().__init__(folder)
        self.seed = as_scenewise(self.seed, folder / "scenewise")
        (self.seed / "camera.json").write_text('{"fx": 58, "fy": 58, "cx": 31.5, "cy": 23.5, "depth_scale": 0.1}')
        self.truth = {sample.key: sample for sample in posegen.load(self.seed)}

    def run(self, rng, folder):
        damage_file(rng, data := shutil.copytree(self.seed, folder / "in/data"))
        return consume(rng, data, folder, self.truth, metres=0.01)


def damage_file(rng, folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".tar")
    path, draw = rng.choices(paths, [1 if path.suffix in (".png", ".jpg") else 6 for path in paths])[0], rng.random()
    if draw < 0.03:
        path.unlink()
    elif draw < 0.06:
        path.unlink()
        path.mkdir()
    elif draw < 0.12:
        stem = rng.choice(["9" * 30, "000000_000009", "²", "obj_000009", "scene_gt_x", "000009"])
        path.rename(path.with_stem(stem))
    elif draw < 0.16:
        shutil.copy(rng.choice([other for other in paths if other != path]), path)
    else:
        path.write_bytes(mutate.file(rng, path.name, path.read_bytes()))


def damaged_zip(rng, data):
    if rng.random() < 0.3:
        return mutate.raw(rng, data[::-1])[::-1]  # Its directory is at the end.
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        chosen = rng.choice(source.namelist())
        for name in source.namelist():
            content = mutate.file(rng, name, source.read(name)) if name == chosen else source.read(name)
            archive.writestr(rng.choice(NAMES) if rng.random() < 0.03 else name, content)
    return out.getvalue()


def consume(rng, data, folder, truth, metres):
    before, verdict = files(data), "refused"
    with suppress(posegen.PosegenError):
        verdict = posegen.verify(data, workers=1).verdict
    with suppress(posegen.PosegenError):
        frames = posegen.load(data)
        for sample in [*frames, *frames[-1:]]:
            _ = sample.K, sample.depth, sample.rgb, sample.instance_map(), sample.stored.believed.K
            for instance in sample.instances:
                _ = instance.name, instance.mask, instance.visib_fract, instance.keypoints(), instance.model.diameter
    if verdict == "verified":
        with suppress(posegen.PosegenError):
            for sample in (sample for sample in posegen.load(data) if sample.key in truth):
                require_like(sample, truth[sample.key], metres)
    with suppress(posegen.PosegenError):
        if verdict in ("verified", "consistent"):
            posegen.export(rng.choice(FORMATS), data, folder / "in/out", workers=1)
        if rng.random() < 0.15:
            posegen.view(data, folder / "in/out.html", frames=2)
    assert files(data) == before, "the input was changed"
    assert {p.relative_to(folder).parts[:2][-1].partition(".")[0] for p in folder.rglob("*")} <= {"in", "data", "out"}
    return verdict


def require_like(sample, true, metres):
    assert len(sample.instances) == len(true.instances), "instances were lost or gained"
    for instance, right in zip(sample.instances, true.instances, strict=True):
        if right.amodal.count > 40:  # Fewer pixels cannot pin a pose down.
            points = np.c_[right.model.keypoints, np.ones(9)].T
            assert np.abs((instance.T_cam_obj - right.T_cam_obj) @ points).max() < metres, "a wrong pose passed"
        assert (instance.mask_visib != right.mask_visib).sum() <= 2000 * metres + right.visible.count * 30 * metres
