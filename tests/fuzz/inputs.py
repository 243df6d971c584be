"""The files that a user names: each is read, or refused by its name. One that is cut short is never misread."""

import io
import json
from pathlib import Path
from types import MappingProxyType

import cv2
import layout_samples
import mesh_samples
import numpy as np
import pytest
import yaml
from PIL import Image

import posegen
from fuzz import mutate
from posegen.data.readers.files import decoding
from posegen.estimator.predicting.calibration import load_camera
from posegen.estimator.predicting.inputs import picture_inputs
from posegen.estimator.predicting.sources import DepthFile, Photograph
from posegen.formats import keypoints
from posegen.formats.exr import encode_exr
from posegen.formats.label_images import decode_foreground, decode_labels
from posegen.formats.meshes.files import read_mesh
from posegen.formats.photographs import Layout
from posegen.formats.results import read_detections
from posegen.formats.videos import write_frames
from posegen.generation.objects.mjcf import load_mjcf_scene
from posegen.generation.sampling import texture_images
from posegen.generation.sampling.hdri import find_hdris, load_hdri
from posegen.generation.sampling.texture_folders import read_folder
from posegen.recipe.loading import load_recipe

CAMERA = posegen.Camera.from_fov(45, 32, 24)
RGB = cv2.resize(np.random.default_rng(0).integers(0, 255, (3, 4, 3), np.uint8), (32, 24))
DEPTH = 300 + RGB[..., 0].astype(np.uint16)


def by_opencv(suffix, image):
    return cv2.imencode(suffix, image)[1].tobytes()


def by_pillow(kind, image, **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def by_numpy(save, *arrays, **named):
    save(out := io.BytesIO(), *arrays, **named)
    return out.getvalue()


class Files:
    """`seeds` holds the sound files by name, and `beside` those that they need. `read` returns what was read."""

    beside = MappingProxyType({})

    def __init__(self, folder):
        pass

    def run(self, rng, folder):
        name = rng.choice(list(self.seeds))
        whole = self.seeds[name]
        is_cut = rng.random() < 0.15
        data = whole[: rng.randrange(len(whole))] if is_cut else self.damaged(rng, name, whole)
        try:
            found = self.read(self.placed(folder / "damaged", name, data))
        except posegen.PosegenError as error:
            is_conflict = str(error).startswith("the recipe cannot be used")  # These name their keys.
            assert is_conflict or name in str(error), f"{name} is not named in: {error}"
            raise
        assert np.isfinite(found).all(), f"{name} gave numbers that are not finite"
        if is_cut and not self.may_end_anywhere(name):
            sound = self.read(self.placed(folder / "sound", name, whole))
            assert np.array_equal(found, sound), f"{name} was cut to {len(data)} of {len(whole)} bytes, and misread"
        return "read"

    def placed(self, folder, name, data):
        folder.mkdir()
        for each, content in (self.beside | {name: data}).items():
            (folder / each).write_bytes(content)
        return folder / name

    def damaged(self, rng, name, data):
        return mutate.file(rng, name, data)

    def may_end_anywhere(self, name):
        return False


class Calibrations(Files):
    def __init__(self, folder):
        K = np.array([[305.5, 0, 162.5], [0, 304.25, 118.75], [0, 0, 1]])
        D = [-0.1, 0.01, 0.001, -0.0005, 0.002]
        flat = K.ravel().tolist()
        size = {"width": 320, "height": 240}
        plain = {"fx": 305.5, "fy": 304.25, "cx": 162.5, "cy": 118.75} | size
        ros = {"k": flat, "d": D, "distortion_model": "plumb_bob", "p": np.c_[K, [0, 0, 0]].ravel().tolist()} | size
        kalibr = {"camera_model": "pinhole", "intrinsics": [305.5, 304.25, 162.5, 118.75], "resolution": [320, 240]}
        kalibr |= {"distortion_model": "equidistant", "distortion_coeffs": D[:4], "T_cam_imu": np.eye(4).tolist()}
        tables = {
            "ros": ros | {"binning_x": 1, "roi": {"x_offset": 0, "width": 320}},
            "kalibr": {"cam0": kalibr, "cam1": kalibr | {"T_cn_cnm1": np.eye(4).tolist()}},
            "open3d": {"intrinsic": {"intrinsic_matrix": K.T.ravel().tolist()} | size},
            "realsense": {"fx": 305, "fy": 304, "ppx": 162, "ppy": 118, "model": 2, "coeffs": D} | size,
            "viewer": {f"rectified.0.{key}": str(value) for key, value in plain.items()},
            "bop": {"0": {"cam_K": flat}, "1": {"cam_K": flat}},
            "model": {"cam_model": {"projection_model_type": "opencv", "projection_params": [305, 304, 162, 118, *D]}},
            "named": plain | {"k1": 0.1, "p2": 0.001},
            "stereo": {"K1": flat, "K2": flat, "D1": D, "D2": D, "R": np.eye(3).tolist(), "T": [-0.06, 0, 0]},
            "rig": {"cameras": [plain | {"name": "a"}, plain | {"kind": "depth", "T_rig_cam": np.eye(4).tolist()}]},
        }
        self.seeds = {f"{name}.json": json.dumps(table).encode() for name, table in tables.items()}
        self.seeds |= {f"{name}.yaml": yaml.safe_dump(tables[name]).encode() for name in ("ros", "kalibr", "rig")}
        self.seeds |= {
            "K.txt": b"305.5 0 162.5\n0 304.25 118.75\n0 0 1\n",
            "colmap.txt": b"# Camera list\n1 OPENCV 320 240 305.5 304.25 163 119.25 0.1 0.01 0 0\n",
            "plain.toml": "".join(f"{key} = {value}\n" for key, value in plain.items()).encode(),
            "K.npy": by_numpy(np.save, K),
            "arrays.npz": by_numpy(np.savez_compressed, mtx=K, dist=[D]),
        }
        for name in ("opencv.yml", "opencv.xml"):
            storage = cv2.FileStorage(str(folder / name), cv2.FILE_STORAGE_WRITE)
            storage.write("camera_matrix", K)
            storage.write("distortion_coefficients", np.array([D]))
            storage.release()
            self.seeds[name] = (folder / name).read_bytes()

    def read(self, path):
        cameras = load_recipe(camera=path).camera
        sensor = (cameras[0].name or "cam0") if isinstance(cameras, list) else None
        return load_camera(path, sensor, False, Layout(320, 240, 0)).K

    def may_end_anywhere(self, name):
        return name.endswith((".yaml", ".yml", ".txt", ".toml"))


class Photographs(Files):
    def __init__(self, folder):
        exif = Image.Exif()
        exif[0x0112] = 3
        picture = Image.fromarray(RGB)
        self.seeds = {f"a{suffix}": by_opencv(suffix, RGB) for suffix in (".png", ".tif", ".webp", ".bmp", ".ppm")}
        self.seeds |= {
            "turned.jpg": by_pillow("JPEG", picture, exif=exif),
            "progressive.jpg": by_pillow("JPEG", picture, progressive=True),
            "cmyk.jpg": by_pillow("JPEG", picture.convert("CMYK")),
            "palette.png": by_pillow("PNG", picture.convert("P")),
            "deep.png": by_opencv(".png", DEPTH),
            "float.tif": by_opencv(".tif", DEPTH / np.float32(600)),
        }

    def read(self, path):
        rgb = Photograph((0, 0), path, CAMERA, None).view(False).upright().rgb
        assert rgb.dtype == np.uint8 and rgb.shape[2] == 3
        return rgb


class DepthImages(Files):
    def __init__(self, folder):
        metres = DEPTH / np.float32(1000)
        self.seeds = {f"a{suffix}": by_opencv(suffix, DEPTH) for suffix in (".png", ".tif", ".pgm")}
        self.seeds |= {"float.tif": by_opencv(".tif", metres), "a.npy": by_numpy(np.save, metres)}
        self.seeds |= {"a.exr": encode_exr(metres), "plain.exr": layout_samples.exr(metres, 0)}

    def read(self, path):
        return DepthFile(path, None).read(CAMERA)


class Videos(Files):
    def __init__(self, folder):
        self.seeds = {}
        for name in ("a.mp4", "a.avi"):
            write_frames(folder / name, iter([RGB, RGB[::-1], RGB]), 30)
            self.seeds[name] = (folder / name).read_bytes()

    def read(self, path):
        inputs = picture_inputs([path], CAMERA, None, False, None, None)
        if inputs.skipped:
            raise posegen.InputError(inputs.skipped[0])
        return [len(inputs), *(frame.view(False).rgb.mean() for frame in inputs.videos[0])]

    def may_end_anywhere(self, name):
        return True  # The frames before the cut are used.


class Panoramas(Files):
    def __init__(self, folder):
        radiance = (RGB[:16] / np.float32(100)) ** 4
        self.seeds = {"a.hdr": by_opencv(".hdr", radiance), "a.exr": encode_exr(radiance[..., 0])}
        self.seeds["half.exr"] = layout_samples.exr(radiance[..., 0], 0, "<f2")

    def read(self, path):
        hdri = load_hdri(*find_hdris(str(path), path.parent))
        return np.concatenate([hdri.environment.ravel(), *(lamp.colour for lamp in hdri.lamps)])


class TextureFolders(Files):
    def __init__(self, folder):
        names = (
            "a.jpg",
            "b.png",
            "c.webp",
            "d.tif",
            "e.bmp",
            "wood_basecolor.jpg",
            "wood_nor_gl.png",
            "wood_roughness.tif",
        )
        self.seeds = {name: by_opencv(Path(name).suffix, RGB) for name in names}
        self.seeds["wood_metalness.exr"] = encode_exr(RGB[..., 0] / 255)
        self.maps = {
            name: data for name, data in self.seeds.items() if name in ("wood_basecolor.jpg", "wood_nor_gl.png")
        }

    def placed(self, folder, name, data):
        self.beside = self.maps if name.startswith("wood") else {}
        return super().placed(folder, name, data)

    def read(self, path):
        (choice,) = read_folder(str(path.parent)).choices(0)
        if isinstance(choice, Path):
            return texture_images.read_photograph(choice).texels
        patterns = texture_images.read_set(choice, True)
        return [patterns.colour.texels, patterns.relief.texels]


class LabelImages(Files):
    def __init__(self, folder):
        labels = RGB[..., 0] // 64
        self.seeds = {"a.png": by_opencv(".png", labels), "deep.png": by_opencv(".png", DEPTH)}
        self.seeds |= {"palette.png": by_pillow("PNG", Image.fromarray(labels).convert("P"))}
        self.seeds |= {"a.exr": encode_exr(labels), "a.jpg": by_opencv(".jpg", labels * 80)}

    def read(self, path):
        decode = decode_foreground if path.suffix == ".jpg" else decode_labels
        with decoding(path) as data:
            return np.nan_to_num(decode(data, path.suffix))


class Detections(Files):
    def __init__(self, folder):
        entry = {"scene_id": 0, "image_id": 1, "category_id": 2, "bbox": [1, 2, 30, 40.5], "score": 0.9, "time": 0.1}
        self.seeds = {"boxes.json": json.dumps([entry, entry | {"image_id": 2}]).encode()}

    def read(self, path):
        return [[*one.bbox, one.score, one.time] for own in read_detections(path).values() for one in own]


class Keypoints(Files):
    def __init__(self, folder):
        points = np.random.default_rng(0).uniform(-0.05, 0.05, (2, 9, 3))
        keypoints.write_layouts(folder, "folded", [keypoints.KeypointClass("a", 1, points.tolist())])
        self.seeds = {keypoints.KEYPOINTS_FILE: (folder / keypoints.KEYPOINTS_FILE).read_bytes()}

    def read(self, path):
        return np.concatenate(keypoints.read_layouts(path.parent))


class PaintedMeshes(Files):
    """The formats and side files that `files.Meshes` leaves out."""

    def __init__(self, folder):
        import trimesh

        box = trimesh.creation.box()
        obj = b"mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
        mtl = b"newmtl m\nKd 0.5 0.2 0.1\nmap_Kd -s 2 1 1 -o 0.1 0 0 -mm 0 1 -clamp on a.png\n"
        self.beside = {"a.obj": obj, "a.mtl": mtl, "a.png": mesh_samples.png()}
        (folder / "a.gltf").write_bytes(mesh_samples.Gltf().encode())
        self.seeds = self.beside | {
            "binary.stl": box.export(file_type="stl"),
            "text.stl": box.export(file_type="stl_ascii").encode(),
            "a.glb": trimesh.load_scene(folder / "a.gltf").export(file_type="glb"),
            "a.ply": mesh_samples.ply(box.vertices, box.faces, face_colours=[mesh_samples.RED] * 12),
        }

    def read(self, path):
        if path.suffix not in (".mtl", ".png"):
            mesh = read_mesh(path, confined=True).mesh
            return mesh.vertices[mesh.faces]
        try:
            return read_mesh(path.with_suffix(".obj"), confined=True).mesh.vertices
        except posegen.InputError as error:
            assert path.name in str(error), f"only the mesh is named in: {error}"
            raise

    def may_end_anywhere(self, name):
        return name in self.beside


class StepFiles(Files):
    def __init__(self, folder):
        self.seeds = {"a.step": (Path(__file__).parents[1] / "formats/flange.step").read_bytes()}

    def read(self, path):
        return read_mesh(path).mesh.vertices


class MjcfFiles(Files):
    def __init__(self, folder):
        self.beside = {
            "a.png": mesh_samples.png(),
            "a.obj": mesh_samples.obj(*mesh_samples.prism(mesh_samples.U_SHAPE)),
        }
        self.seeds = {
            "a.xml": b"""<mujoco><asset><texture name="t" type="2d" file="a.png"/>
            <texture name="c" type="cube" builtin="checker" width="8" height="8"/><material name="n" texture="c"/>
            <material name="m" texture="t" texrepeat="2 2" texuniform="true" rgba="1 0.5 1 1"/>
            <mesh file="a.obj" scale="0.001 0.001 0.001"/></asset><worldbody>
            <geom type="plane" size="1 1 0.1" material="m"/><camera name="top" pos="0 0 1" fovy="45"/>
            <body name="part" pos="0 0 0.1" euler="0 0 30"><freejoint/><geom type="mesh" mesh="a" material="m"/>
            <geom type="box" size="0.01 0.02 0.03" pos="0.1 0 0" material="n"/>
            <geom type="capsule" size="0.01 0.02" rgba="1 0 0 1"/></body></worldbody></mujoco>"""
        }

    def read(self, path):
        scene = load_mjcf_scene(path)
        meshes = [scene.body_mesh(name, [name]) for name in scene.bodies] + [*map(scene.geom_mesh, scene.shown_geoms())]
        cameras = [scene.camera(name, None, (32, 24)).K for name in scene.cameras]
        return np.concatenate([np.zeros((1, 3)), *cameras, *(mesh.vertices for mesh in meshes)])


class Checkpoints(Files):
    """The metadata and the objects' tensors are damaged. A checkpoint that opens must also run."""

    def __init__(self, folder):
        torch = pytest.importorskip("torch")
        from posegen.estimator.checkpoint import Checkpoint, TrainedObject, TrainingState
        from posegen.estimator.detector import Detector
        from posegen.estimator.network import Network
        from posegen.generation.objects import shapes

        torch.manual_seed(0)
        mesh = shapes.box([0.02, 0.03, 0.01])
        info = {"name": "a", "diameter": 75, "symmetries_discrete": [np.diag([-1, -1, 1, 1]).ravel().tolist()]}
        info["symmetries_continuous"] = [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]
        state = TrainingState({1: info}, [1, 1, 1], False, "none", 0, examples={1: 1}, sizes={1: (0.1, 0.3)})
        objects = [TrainedObject(1, info, mesh, (mesh.vertices.astype("f4"), np.ones(mesh.vertices.shape, "f4")))]
        Checkpoint(state, objects, Network(1, [1, 1, 1], False, False), Detector(1, [1, 1, 1])).write(folder / "a")
        self.seeds = {"a.safetensors": (folder / "a").read_bytes()}

    def damaged(self, rng, name, data):
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:end])
        body = bytearray(data[end:])
        key = rng.choice([rng.choice(sorted(header)), "vertices.1", "faces.1", "coloured.1"])
        draw = rng.random()
        if draw < 0.6 or key == "__metadata__":
            state = json.loads(header["__metadata__"]["posegen"])
            key = rng.choice([*state, *["objects"] * 8])
            header["__metadata__"]["posegen"] = json.dumps(state | {key: mutate.tree(rng, state[key])})
        elif draw < 0.7:
            header[key] = mutate.tree(rng, header[key])
        else:
            start = header[key]["data_offsets"][0]
            body[start : start + 8] = rng.choice([rng.randbytes(8), b"\xff" * 8, b"\x7e" * 8])
        text = json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + body

    def read(self, path):
        estimator = posegen.Estimator(path, "cpu")
        for obj in estimator.objects.values():
            assert isinstance(obj.info["name"], str) and obj.fit_model and len(obj.hull)
        if estimator.needs_depth:
            return []
        (found,) = estimator(RGB, CAMERA, list(estimator.objects), [[4, 4, 20, 20]])
        return [] if found is None else [*found[0].ravel(), found[1]]
