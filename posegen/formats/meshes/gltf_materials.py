"""The base colour of a glTF primitive: its factor, times its texture, times its vertex colours."""

import numpy as np
from PIL import Image

from posegen.formats.meshes.gltf_data import Document, Table, extension
from posegen.formats.meshes.textures import Wrap, to_bytes, to_srgb, with_flat_colour, with_texture
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

_BLACK = 0.02  # linear; darker than charcoal
_WRAPS: dict[int, Wrap] = {33071: "clamp", 33648: "mirror"}
# In order of preference. The texture's own source comes before KTX2, for which it is the fallback.
_IMAGE_EXTENSIONS = ("EXT_texture_webp", None, "EXT_texture_avif", "KHR_texture_basisu")


class GltfMaterial:
    """A material's base colour, with its texture decoded and tinted once for all primitives."""

    def __init__(self, document: Document, index: int) -> None:
        self._document = document
        material = document.entry("materials", index)
        metallic = material.get("pbrMetallicRoughness", {})
        glossy = extension(material, "KHR_materials_pbrSpecularGlossiness")
        self._reference: Table | None = metallic.get("baseColorTexture")
        factor = metallic.get("baseColorFactor")
        if glossy.keys() & {"diffuseTexture", "diffuseFactor"}:
            self._reference = glossy.get("diffuseTexture")
            factor = glossy.get("diffuseFactor")
        self._texture = image_of(self._document, self._reference)
        if may_be_metal(glossy):
            factor = self._convert_glossy(dict(glossy))
        self._factor = None
        if factor is not None:
            self._factor = to_bytes(np.array(factor[:3], float)) / 255
        if self._texture is not None and self._factor is not None:
            self._texture = (self._texture * (to_srgb(self._factor) / 255)).astype(np.uint8)

    def apply(self, mesh: Mesh, attributes: dict[str, Array]) -> Mesh:
        """The mesh in this material's colours."""
        colours = vertex_colours(attributes)
        if self._reference is not None and self._texture is not None:
            uv = texture_coordinates(self._reference, attributes)
            if uv is not None:
                shades = None if colours is None else to_srgb(colours) / 255
                return with_texture(mesh, uv, self._texture, wraps_of(self._document, self._reference), shades)
            self._document.sidecars.warn_of_missing_uv()
        if colours is not None:
            if self._factor is not None:
                colours = colours * self._factor
            return Mesh(mesh.vertices, mesh.faces, to_srgb(colours))
        if self._factor is None:
            return mesh
        return with_flat_colour(mesh, to_srgb(self._factor) / 255, "TEXCOORD_0" in attributes)

    def _convert_glossy(self, settings: Table) -> list[float] | None:
        """Take the texture from a specular-glossiness material, and return its factor if it has no texture."""
        from trimesh.visual.gloss import specular_to_pbr

        references = {name: settings.pop(name, None) for name in ("specularGlossinessTexture", "diffuseTexture")}
        for name, reference in references.items():
            image = image_of(self._document, reference)
            if image is not None:
                settings[name] = Image.fromarray(image)
                self._reference = reference
        converted = specular_to_pbr(**settings)
        if "baseColorTexture" in converted:
            self._texture = np.asarray(converted["baseColorTexture"].convert("RGB"))
        return list(converted.get("baseColorFactor", [])) or None


def image_of(document: Document, reference: Table | None) -> Array | None:
    """The image of a texture reference, if there is one that can be read."""
    if reference is None:
        return None
    texture = document.entry("textures", reference["index"])
    for name in _IMAGE_EXTENSIONS:
        holder = texture if name is None else extension(texture, name)
        if "source" in holder:
            return document.image(holder["source"])
    document.sidecars.warn(f"its texture {reference['index']} has no image. Export it again with PNG or JPEG")
    return None


def wraps_of(document: Document, reference: Table) -> tuple[Wrap, Wrap]:
    """How a texture continues beyond its edges, along u and v."""
    texture = document.entry("textures", reference["index"])
    if "sampler" not in texture:
        return "repeat", "repeat"
    sampler = document.entry("samplers", texture["sampler"])
    return _WRAPS.get(sampler.get("wrapS", 0), "repeat"), _WRAPS.get(sampler.get("wrapT", 0), "repeat")


def may_be_metal(glossy: Table) -> bool:
    """A metal has a black diffuse colour, and its own in the specular one. A specular map may mark parts as metal."""
    return "specularGlossinessTexture" in glossy or (
        "specularFactor" in glossy and max(glossy.get("diffuseFactor", [1])[:3]) < _BLACK
    )


def vertex_colours(attributes: dict[str, Array]) -> Array | None:
    """A primitive's linear colours, from 0 to 1. Exporters do not always mark integer ones as normalised."""
    if "COLOR_0" not in attributes:
        return None
    colours = attributes["COLOR_0"][:, :3]
    if colours.dtype.kind == "u":
        return np.asarray(colours / np.iinfo(colours.dtype).max)
    return colours


def texture_coordinates(reference: Table, attributes: dict[str, Array]) -> Array | None:
    """The coordinates at which a primitive's vertices read a texture, with v = 0 at its bottom."""
    transform = extension(reference, "KHR_texture_transform")
    uv = attributes.get(f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}")
    if uv is None:
        return None
    angle = transform.get("rotation", 0)
    scale = transform.get("scale", [1, 1])
    offset = transform.get("offset", [0, 0])
    if angle or scale != [1, 1] or any(offset):
        # The angle is anticlockwise in the picture, where v points down.
        uv = (uv * scale) @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) + offset
    return np.column_stack([uv[:, 0], 1.0 - uv[:, 1]])
