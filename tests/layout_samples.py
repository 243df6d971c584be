"""Writes frames in other people's layouts, with none of posegen's writers."""

import json
import struct
import zlib

import cv2
import numpy as np
import scipy.io
import trimesh
import yaml
from scipy.spatial.transform import Rotation

# From a mesh in metres with z up to NDDS's frame, in centimetres.
FIXED = np.array([[0, -100, 0, -1.4], [0, 0, -100, 2.3], [100, 0, 0, 0.8], [0, 0, 0, 1]])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        cv2.imwrite(str(path), content)
    elif isinstance(content, dict):
        path.write_text(json.dumps(content))
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def put_mesh(path, model, per_metre):
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(model.mesh.vertices * per_metre, model.mesh.faces, process=False).export(path)


def in_steps(depth, per_metre):
    steps = np.round(depth * per_metre)
    return np.where(steps < 65536, steps, 0).astype(np.uint16)


def label_image(frame, value):
    return sum(instance.mask_visib * value(instance) for instance in frame.instances)


def models_of(frames):
    return {instance.obj_id: instance.model for frame in frames for instance in frame.instances}.values()


def exr(image, compression=3, dtype="<f4"):
    """With the channels A and R, of which R holds the image."""
    height, width = image.shape
    kind = {"<f2": 1, "<f4": 2}[dtype]
    attributes = [
        (b"channels", b"chlist", b"".join(n + struct.pack("<4i", kind, 0, 1, 1) for n in (b"A\0", b"R\0")) + b"\0"),
        (b"compression", b"compression", bytes([compression])),
        (b"dataWindow", b"box2i", struct.pack("<4i", 0, 0, width - 1, height - 1)),
    ]
    fields = (name + b"\0" + kind + b"\0" + struct.pack("<i", len(value)) + value for name, kind, value in attributes)
    header = b"v/1\x01\x02\0\0\0" + b"".join(fields) + b"\0"
    rows = np.stack([np.ones_like(image), image], axis=1).astype(dtype)
    step = 16 if compression == 3 else 1
    blocks = []
    for y in range(0, height, step):
        block = rows[y : y + step].tobytes()
        if compression:
            halves = block[::2] + block[1::2]
            differences = np.diff(np.frombuffer(halves, np.uint8).astype(int), prepend=128) + 128
            block = min(block, zlib.compress(differences.astype(np.uint8).tobytes()), key=len)
        blocks.append(struct.pack("<ii", y, len(block)) + block)
    offsets = len(header) + 8 * len(blocks) + np.cumsum([0, *map(len, blocks[:-1])])
    return header + offsets.astype("<u8").tobytes() + b"".join(blocks)


def linemod(frames, root):
    """Of each frame's first instance."""
    scene = root / "data" / "01"
    labels, cameras, K = {}, {}, frames[0].K.ravel().tolist()
    for number, frame in enumerate(frames):
        instance = frame.instances[0]
        T = instance.T_cam_obj
        pose = {"cam_R_m2c": T[:3, :3].ravel().tolist(), "cam_t_m2c": (T[:3, 3] * 1000).tolist()}
        labels[number] = [pose | {"obj_id": instance.obj_id}]
        cameras[number] = {"cam_K": K, "depth_scale": 1.0}  # PyYAML writes the shared list as an alias.
        put(scene / f"rgb/{number:04d}.png", frame.rgb[..., ::-1])
        put(scene / f"depth/{number:04d}.png", in_steps(frame.depth, 1000))
        put(scene / f"mask/{number:04d}.png", instance.mask_visib[..., None] * np.uint8([255, 255, 255]))
    put(scene / "gt.yml", yaml.safe_dump(labels, default_flow_style=None))
    put(scene / "info.yml", yaml.safe_dump(cameras, default_flow_style=None))
    for model in models_of(frames):
        put_mesh(root / f"models/obj_{model.obj_id:02d}.ply", model, 1000)
    diameters = {model.obj_id: {"diameter": model.diameter * 1000} for model in models_of(frames)}
    put(root / "models/models_info.yml", yaml.safe_dump(diameters))
    return root


def ycb_video(frames, root, name="data/0048/{number:06d}-{kind}"):
    for number, frame in enumerate(frames):
        paths = {kind: root / name.format(number=number, kind=kind) for kind in ("meta", "depth", "label")}
        colour = root / name.format(number=number, kind="rgb" if "{kind}/" in name else "color")
        put(colour.with_suffix(".png"), frame.rgb[..., ::-1])
        put(paths["depth"].with_suffix(".png"), in_steps(frame.depth, 10000))
        put(paths["label"].with_suffix(".png"), label_image(frame, lambda each: each.obj_id).astype(np.uint8))
        meta = {
            "poses": np.stack([instance.T_cam_obj[:3] for instance in frame.instances], axis=2),
            "cls_indexes": np.uint8([[instance.obj_id] for instance in frame.instances]),
            "intrinsic_matrix": frame.K,
            "factor_depth": np.uint16(10000),
            "vertmap": np.zeros((4, 4, 3)),
        }
        paths["meta"].parent.mkdir(exist_ok=True)
        scipy.io.savemat(paths["meta"].with_suffix(".mat"), meta, do_compression=number % 2)
    models = sorted(models_of(frames), key=lambda model: model.obj_id)
    put(root / "image_sets/classes.txt", "".join(f"{model.name}\n" for model in models))
    for model in models:
        put_mesh(root / f"models/{model.name}/textured.obj", model, 1)
    return root


def intrinsics(frame):
    (fx, _, cx), (_, fy, cy), _ = frame.K.tolist()
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy}


def dope_label(instance, T, per_metre):
    return {
        "class": instance.name.upper(),
        "location": (T[:3, 3] * per_metre).tolist(),
        "quaternion_xyzw": Rotation.from_matrix(T[:3, :3]).as_quat().tolist(),
        "projected_cuboid": instance.keypoints(canonical=False).tolist(),
    }


def nvisii(frames, root):
    """The meshes are in centimetres, and scaled in the scene, which spoils NViSII's quaternions."""
    for number, frame in enumerate(frames):
        objects = []
        for instance in frame.instances:
            scaled = np.linalg.inv(frame.T_cam_world) @ instance.T_cam_obj @ np.diag([0.01, 0.01, 0.01, 1])
            own = {"provenance": "nvisii", "segmentation_id": 7 * instance.instance_id, "quaternion_xyzw": [0, 0, 0, 1]}
            objects.append(dope_label(instance, instance.T_cam_obj, 1) | own)
            objects[-1]["local_to_world_matrix"] = scaled.T.tolist()
        camera = {"intrinsics": intrinsics(frame), "camera_view_matrix": frame.T_cam_world.T.tolist()}
        stem = root / f"output/{number:05d}"
        put(stem.with_suffix(".json"), {"camera_data": camera, "objects": objects})
        put(stem.with_suffix(".png"), frame.rgb[..., ::-1])
        v, u = np.indices(frame.depth.shape)
        rays = np.stack([u, v, np.ones_like(u)], axis=-1) @ np.linalg.inv(frame.K).T
        put(
            stem.with_suffix(".depth.exr"),
            exr(np.where(frame.depth, frame.depth * np.linalg.norm(rays, axis=2), -3e38)),
        )
        put(stem.with_suffix(".seg.exr"), exr(label_image(frame, lambda each: 7 * each.instance_id)))
    for model in models_of(frames):
        put_mesh(root / f"models/{model.name}/google_16k/textured.obj", model, 100)
    return root


def blenderproc_dope(frames, root):
    for number, frame in enumerate(frames):
        objects = [dope_label(each, np.diag([1, -1, -1, 1]) @ each.T_cam_obj, 100) for each in frame.instances]
        put(root / f"000/{number:06d}.json", {"camera_data": {"intrinsics": intrinsics(frame)}, "objects": objects})
        put(root / f"000/{number:06d}.png", frame.rgb[..., ::-1])
    for model in models_of(frames):
        put_mesh(root / f"models/{model.name}.stl", model, 1000)
    return root


def ndds(frames, root, side=""):
    rigid = FIXED / [[100], [100], [100], [1]]
    for number, frame in enumerate(frames):
        objects = [dope_label(each, each.T_cam_obj @ np.linalg.inv(rigid), 100) for each in frame.instances]
        stem = f"kitchen/{number:06d}{side}"
        put(root / f"{stem}.json", {"camera_data": {}, "objects": objects})
        put(root / f"{stem}.png", frame.rgb[..., ::-1])
        put(root / f"{stem}.depth.png", in_steps(frame.depth, 10000))
        put(root / f"{stem}.seg.png", label_image(frame, lambda each: 12 * each.obj_id).astype(np.uint8))
    settings = [
        {
            "class": model.name.upper(),
            "segmentation_class_id": 12 * model.obj_id,
            "fixed_model_transform": FIXED.T.tolist(),
            "cuboid_dimensions": np.ptp(model.mesh.vertices @ FIXED[:3, :3].T, axis=0).tolist(),
        }
        for model in models_of(frames)
    ]
    put(root / "kitchen/_object_settings.json", {"exported_objects": settings})
    put(root / "kitchen/_camera_settings.json", {"camera_settings": [{"intrinsic_settings": intrinsics(frames[0])}]})
    for model in models_of(frames):
        put_mesh(root / f"models/{model.name}.obj", model, 1)
    return root


def foundationpose(frames, root, poses="video/annotated_poses"):
    """Of the object with the id 1. Only the first frame has a mask, and it is a rough one."""
    (root / poses).mkdir(parents=True)
    for number, frame in enumerate(frames):
        instance = next(each for each in frame.instances if each.obj_id == 1)
        name = f"{9.5 + number:.6f}"
        put(root / f"video/rgb/{name}.png", frame.rgb[..., ::-1])
        put(root / f"video/depth/{name}.png", in_steps(frame.depth, 1000))
        np.savetxt(root / poses / f"{name}.txt", instance.T_cam_obj)
        if not number:
            put(root / f"video/masks/{name}.png", cv2.dilate(instance.mask_visib * np.uint8(255), np.ones((9, 9))))
    np.savetxt(root / "video/cam_K.txt", frames[0].K)
    put_mesh(root / "video/mesh/textured_simple.obj", instance.model, 1)
    return root
