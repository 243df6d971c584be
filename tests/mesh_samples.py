"""Writes small mesh files by hand, with none of the libraries that read them, and measures what was read."""

import base64
import io
import json
import struct

import numpy as np
from PIL import Image

from posegen.geometry.surface import Surface

RED, GREEN, BLUE, YELLOW = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]
SQUARE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], "f4")
SQUARE_UV = np.array([(0, 1), (1, 1), (1, 0), (0, 0)], "f4")  # glTF's v points down.
U_SHAPE = [(0, 0), (60, 0), (60, 40), (50, 40), (50, 10), (10, 10), (10, 40), (0, 40)]
_COMPONENTS = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}


def png(pixels=None):
    """By default red and green above blue and yellow."""
    if pixels is None:
        pixels = np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def prism(outline, height=20):
    """The vertices and polygons of an extruded anticlockwise outline."""
    n = len(outline)
    walls = [[i, (i + 1) % n, (i + 1) % n + n, i + n] for i in range(n)]
    return [(x, y, z) for z in (0, height) for x, y in outline], [list(range(n))[::-1], list(range(n, 2 * n)), *walls]


def obj(vertices, polygons):
    lines = [f"v {x} {y} {z}" for x, y, z in vertices]
    return "\n".join([*lines, *("f " + " ".join(str(i + 1) for i in polygon) for polygon in polygons), ""]).encode()


def ply(vertices, polygons, encoding="binary_little_endian", face_colours=None):
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += f"element face {len(polygons)}\nproperty list uchar int vertex_indices\n"
    rows = [("fff", vertex) for vertex in vertices] + [("B" + "i" * len(p), [len(p), *p]) for p in polygons]
    if face_colours:
        header += "property uchar red\nproperty uchar green\nproperty uchar blue\n"
        for index, colour in enumerate(face_colours, len(vertices)):
            rows[index] = (rows[index][0] + "BBB", rows[index][1] + colour)
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for _, row in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in encoding] + layout, *row) for layout, row in rows)
    return header.encode() + b"end_header\n" + body


def dae(vertices, polygons, asset="", node="", inputs="", sources="", libraries="", binding=""):
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1"><asset>{asset}</asset>
    {libraries}<library_geometries><geometry id="g"><mesh>{dae_source("p", vertices, "XYZ")}{sources}
    <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
    <polylist material="m" count="{len(polygons)}"><input semantic="VERTEX" source="#v" offset="0"/>{inputs}
    <vcount>{" ".join(str(len(p)) for p in polygons)}</vcount><p>{" ".join(str(i) for p in polygons for i in p)}</p>
    </polylist></mesh></geometry></library_geometries><library_visual_scenes><visual_scene id="s"><node>{node}
    <instance_geometry url="#g">{binding}</instance_geometry></node></visual_scene></library_visual_scenes>
    <scene><instance_visual_scene url="#s"/></scene></COLLADA>""".encode()


def dae_source(name, rows, columns):
    numbers = " ".join(map(str, np.ravel(rows)))
    params = "".join(f'<param name="{column}" type="float"/>' for column in columns)
    return f"""<source id="{name}"><float_array id="{name}a">{numbers}</float_array><technique_common>
    <accessor source="#{name}a" count="{len(rows)}" stride="{len(columns)}">{params}</accessor>
    </technique_common></source>"""


class Gltf:
    """A textured unit square, whose tables a test then changes."""

    def __init__(self):
        self.tree = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
        self.attributes = {"POSITION": self.accessor(SQUARE), "TEXCOORD_0": self.accessor(SQUARE_UV)}
        indices = self.accessor(np.array([0, 1, 2, 0, 2, 3], "u2"))
        self.primitive = {"attributes": self.attributes, "indices": indices, "material": 0}
        self.mesh = {"primitives": [self.primitive]}
        self.node = {"mesh": 0}
        self.reference = {"index": 0}
        self.colour = {"baseColorTexture": self.reference}
        self.sampler = {}
        self.tree |= {
            "scenes": [{"nodes": [0]}],
            "nodes": [self.node],
            "meshes": [self.mesh],
            "materials": [{"pbrMetallicRoughness": self.colour}],
            "textures": [{"source": 0, "sampler": 0}],
            "samplers": [self.sampler],
            "images": [{"bufferView": self.view(png())}],
        }

    def view(self, data, **more):
        uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
        self.tree["buffers"].append({"byteLength": len(data), "uri": uri})
        self.tree["bufferViews"].append({"buffer": len(self.tree["buffers"]) - 1, "byteLength": len(data), **more})
        return len(self.tree["bufferViews"]) - 1

    def accessor(self, values, **more):
        width = values.size // len(values)
        kind = {1: "SCALAR", 16: "MAT4"}.get(width, f"VEC{width}")
        entry = {"componentType": _COMPONENTS[values.dtype.str[1:]], "count": len(values), "type": kind}
        self.tree["accessors"].append({"bufferView": self.view(values.tobytes()), **entry, **more})
        return len(self.tree["accessors"]) - 1

    def encode(self):
        return json.dumps(self.tree).encode()


def area(mesh):
    return np.linalg.norm(mesh.area_vectors(), axis=1).sum()


def volume(mesh):
    """Positive and right only for a closed mesh that is wound outwards."""
    return np.linalg.det(mesh.vertices[mesh.faces] - [7, 11, 13]).sum() / 6


def colours_at(mesh, points):
    nearest, faces = Surface(mesh).nearest(np.array(points, float))
    a, b, c = mesh.vertices[mesh.faces[faces]].transpose(1, 0, 2) - nearest
    weights = np.linalg.norm([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2).T
    weights /= weights.sum(axis=1, keepdims=True)
    if mesh.texture is None:
        return np.einsum("nc,nci->ni", weights, mesh.colours[mesh.faces[faces]]).round().astype(int)
    return mesh.texels(np.einsum("nc,nci->ni", weights, mesh.uv[mesh.faces[faces]])).astype(int)


def quadrants(mesh):
    """The unit square's colours in reading order."""
    return colours_at(mesh, [(0.2, 0.8, 0), (0.8, 0.8, 0), (0.2, 0.2, 0), (0.8, 0.2, 0)]).tolist()
