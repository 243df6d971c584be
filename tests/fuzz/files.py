"""Masks, meshes, results and recipes. What is accepted is held against another reading of the same bytes."""

import io
import json
import math
from pathlib import Path

import cv2
import mesh_samples as samples
import msgspec
import numpy as np
from PIL import Image
from pycocotools import mask as coco
from support import decode_rle

import posegen
from fuzz import mutate
from posegen.data.stored import StoredFrame
from posegen.formats.images import encode_mask
from posegen.formats.meshes.files import read_mesh
from posegen.formats.model_ply import read_ply, write_ply
from posegen.formats.results import read_results
from posegen.recipe.loading import load_recipe

ROOT = Path(__file__).parents[2]


class Masks:
    def __init__(self, folder):
        pass

    def run(self, rng, folder):
        height, width = rng.randint(1, 40), rng.randint(1, 40)
        pixels = np.zeros((height, width), np.uint8)
        for value in (1, 0, 1):
            cv2.circle(pixels, (rng.randrange(width), rng.randrange(height)), rng.randrange(20), value, -1)
        flat = np.r_[0, pixels.ravel("F"), 2]
        runs = np.diff(np.r_[0, np.flatnonzero(np.diff(flat))]).tolist()
        packed = coco.encode(np.asfortranarray(pixels))["counts"].decode()
        name, data = rng.choice(
            [
                *(
                    ("mask.json", json.dumps({0: {"size": [height, width], "counts": c}}).encode())
                    for c in (runs, packed)
                ),
                ("mask/000000.png", encode_mask(pixels > 0)),
                ("mask/000000.png", cv2.imencode(".png", pixels * 255, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()),
            ]
        )
        assert np.array_equal(StoredFrame.from_members("k", {name: data}).amodal_masks[0].as_array(), pixels)
        data = mutate.file(rng, name, data)
        for index, mask in enumerate(StoredFrame.from_members("k", {name: data}).amodal_masks):
            other = self.other_reading(name, data, index)
            assert other is None or np.array_equal(mask.as_array(), other), "it was misread"
        return "read"

    def other_reading(self, name, data, index):
        if name.endswith(".png"):
            try:
                image = Image.open(io.BytesIO(data))
                return np.asarray(image) > 0 if image.mode == "L" else None
            except (OSError, SyntaxError, ValueError):
                return None
        rle = {int(key): value for key, value in json.loads(data).items()}[index]
        return coco.decode(rle) if isinstance(rle["counts"], str) else decode_rle(rle)


class Meshes:
    """A mesh that is accepted must be fit to ship."""

    def __init__(self, folder):
        shape = samples.prism(samples.U_SHAPE)
        self.files = {"a.obj": samples.obj(*shape), "a.dae": samples.dae(*shape), "a.gltf": samples.Gltf().encode()}
        self.files |= {"binary.ply": samples.ply(*shape), "text.ply": samples.ply(*shape, "ascii")}

    def run(self, rng, folder):
        name = rng.choice(list(self.files))
        (folder / name).write_bytes(mutate.file(rng, name.replace(".gltf", ".json"), self.files[name]))
        try:
            mesh = read_mesh(folder / name, confined=True).mesh
        except posegen.InputError as error:
            assert name in str(error)
            raise
        assert np.array_equal(read_ply(write_ply(mesh, "a.png")).faces, mesh.faces)
        return "read"


class Results:
    def __init__(self, folder):
        self.data = posegen.build(objects="puck,bracket", size="64x48", n=2, workers=1, out=folder / "seed").path
        self.lines, self.targets = ["scene_id,im_id,obj_id,score,R,t,time"], []
        for number, sample in enumerate(posegen.load(self.data)):
            for instance in sample.instances:
                R, t = (
                    " ".join(map(str, v.flat)) for v in (instance.T_cam_obj[:3, :3], instance.T_cam_obj[:3, 3] * 1000)
                )
                self.lines.append(f"0,{number},{instance.obj_id},0.9,{R},{t},0.1")
                self.targets.append({"scene_id": 0, "im_id": number, "obj_id": instance.obj_id, "inst_count": 1})

    def run(self, rng, folder):
        results, targets = folder / "results.csv", folder / "targets.json"
        results.write_text("\n".join(self.lines) + "\n")
        targets.write_text(json.dumps(self.targets))
        path = rng.choice([results, results, results, targets])
        path.write_bytes(mutate.file(rng, path.name, path.read_bytes()))
        read = sorted(
            (*r.image, r.obj_id, *r.T_cam_obj[:3, 3] * 1000) for rs in read_results(results).values() for r in rs
        )
        text = results.read_bytes()
        if text.startswith(self.lines[0].encode() + b"\n") and text.isascii() and b'"' not in text:
            rows = [line.split(b",") for line in text.splitlines() if line.strip(b", \t") and b"scene_id" not in line]
            plain = sorted((*map(float, row[:3]), *map(float, row[5].decode().split())) for row in rows)
            assert len(read) == len(plain) and np.allclose(read, plain), "it was misread"
        row = posegen.score(self.data, results, targets=targets, workers=1).rows[0].data
        assert all(0 <= row[name] <= 1 for name in ("ar_mssd", "ar_mspd"))
        return "scored"


class Recipes:
    """Every key takes odd values. A recipe that is accepted must build, or be refused in words."""

    def __init__(self, folder):
        scenes = ["tabletop", "tabletop", "floating", "bin", "sequence", "push"]
        extras = {"size": "32x24", "camera": {"fx": 30, "fy": 30, "cx": 16, "cy": 12, "width": 32, "height": 24}}
        recipes = [load_recipe(objects="puck", scene=scene, copies=1, **extras) for scene in scenes]
        recipes.append(load_recipe(recipes[0], views={"poses": [{"position": [0.3, 0, 0.3]}]}, axis="distance=2"))
        self.tables = [json.loads(msgspec.json.encode(recipe)) for recipe in recipes]
        self.texts = [
            path.read_bytes() for kind in ("datasets", "scenes") for path in sorted(ROOT.glob(f"{kind}/*.toml"))
        ]

    def choose(self, rng):
        table = rng.choice(self.tables)
        return table, rng.choice([*table, *[key for key, value in table.items() if isinstance(value, dict)] * 3])

    def run(self, rng, folder):
        (folder := folder / "inner").mkdir()  # The path ".." then names no files but the case's own.
        path = folder / "recipe.toml"
        if rng.random() < 0.15:
            path.write_bytes(mutate.file(rng, path.name, rng.choice(self.texts)))
            load_recipe(path)
            return "read"
        table, key = self.choose(rng)
        table = table | {key: mutate.tree(rng, table[key])}
        lines = (f"{json.dumps(key)} = {toml(value)}\n" for key, value in table.items() if value is not None)
        path.write_text("".join(lines))
        recipe = load_recipe(path)
        assert load_recipe(recipe) == recipe
        sequence = recipe.sequence.frames / recipe.sequence.fps if recipe.sequence else 0
        if max(recipe.copies[1], recipe.placement.distractors[1], sequence, math.prod(recipe.size or [0]) / 9999) > 50:
            return "read"  # It is a large job.
        try:
            posegen.build(recipe, n=1, workers=1, out=folder / "out")
        except posegen.DataRejected as error:
            raise AssertionError(f"{table[key]} built wrong labels: {error}") from None
        return "built"


class RecipesWithExtras(Recipes):
    """Lenses, rigs, sensors, materials, surroundings, occluders and containers."""

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "part.obj").write_bytes(samples.obj(*samples.prism(samples.U_SHAPE)))
        (folder / "floor.png").write_bytes(samples.png())
        cv2.imwrite(str(folder / "sky.hdr"), np.ones((8, 16, 3), np.float32))
        lens = {"fx": 30, "fy": 30, "cx": 16, "cy": 12, "width": 32, "height": 24, "distortion": [-0.1, 0.01, 0, 0, 0]}
        extras = [
            {"camera": lens | {"rectified": [30, 30, 16, 12]}, "mono": True, "samples": 2},
            {"camera": [lens | {"name": "a"}, lens | {"name": "b", "T_rig_cam": np.eye(4).tolist()}]},
            {"sensor": dict.fromkeys(["shot_noise", "read_noise", "vignetting"], (0.01, 0.02))},
            {"sensor": {"shutter": [0.01, 0.02]}, "sequence": {"frames": 2}},
            {"depth_sensor": {"baseline": 0.05, "width": 96, "height": 64, "fov": 60, "disparities": 16, "dots": 99}},
            {"occlusion": {"mesh": str(folder / "part.obj"), "units": "mm"}, "empty": 0.1},
            {"textures": str(folder), "hdri": str(folder), "materials": {"photographs": 1}, "material": "brass"},
            {"objects": [{"source": "puck", "id": 7, "roughness": [0.1, 0.2], "material": ["brass", "rubber"]}]},
            {"scene": "bin", "placement": {"bin_size": [0.2, 0.2, 0.1], "container_material": "brass"}},
        ]
        recipes = [load_recipe(**{"objects": "puck", "size": "32x24", "copies": 1} | extra) for extra in extras]
        self.tables = [json.loads(msgspec.json.encode(recipe)) for recipe in recipes]
        self.keys = [list(extra) for extra in extras]

    def choose(self, rng):
        index = rng.randrange(len(self.tables))
        return self.tables[index], rng.choice(self.keys[index])


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
    if isinstance(value, list) and "[[[[" not in json.dumps(value):
        return "[" + ", ".join(map(toml, value)) + "]"
    return str(value) if isinstance(value, float) else json.dumps(value)
