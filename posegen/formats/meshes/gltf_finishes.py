"""The roughness, metalness, normal maps and transmission of glTF's materials, as one `Finish` for the whole mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from posegen.formats.meshes.atlas import pack
from posegen.formats.meshes.gltf_data import Document, Table, extension
from posegen.formats.meshes.gltf_materials import image_of, may_be_metal, texture_coordinates, wraps_of
from posegen.formats.meshes.textures import to_bytes, with_wraps
from posegen.geometry.arrays import Array, Image
from posegen.geometry.finish import STEEPEST, Finish
from posegen.geometry.mesh import Mesh

_UNSTATED = Finish(roughness=0.6, metallic=0.0)  # for a part without a material, beside others with one
_MATT = 0.9
_SEE_THROUGH = 0.9  # an alpha
_MAPS_SIDE = 2048  # texels, at most


@dataclass(frozen=True, eq=False)
class GltfFinish:
    """One material's finish, and the reference by which its maps are laid on."""

    finish: Finish
    reference: Table | None = None

    def apply(self, document: Document, mesh: Mesh, faces: Array, attributes: dict[str, Array]) -> Mesh:
        """A primitive's mesh with this finish. `faces` are its own, as indices into the attributes."""
        finish = self.finish
        if self.reference is None or finish.maps is None:
            return replace(mesh, finish=finish)
        uv = texture_coordinates(self.reference, attributes)
        if uv is None:
            document.sidecars.warn_of_missing_uv()
            metallic = finish.metallic * float(finish.maps[..., 3].mean()) / 255
            return replace(mesh, finish=replace(finish, metallic=metallic, maps=None))
        mapped = Mesh(attributes["POSITION"], faces, uv=np.nan_to_num(uv), texture=finish.maps)
        mapped = with_wraps(mapped, wraps_of(document, self.reference))
        assert mapped.uv is not None
        if mapped.texture is not finish.maps:
            finish = replace(finish, maps=mapped.texture)
        return replace(mesh, finish=finish, finish_uv=mapped.uv[faces].astype(np.float32))


def read_finish(document: Document, index: int) -> GltfFinish | None:
    """A material's finish, or `None` if it says nothing but a colour."""
    material = document.entry("materials", index)
    name = str(material.get("name", index))
    settings = material.get("pbrMetallicRoughness", {})
    glossy = extension(material, "KHR_materials_pbrSpecularGlossiness")
    if glossy:
        settings = _from_glossy(glossy)
    transmission = _transmission(document, material, settings)
    normal_reference, rough_reference = material.get("normalTexture"), settings.get("metallicRoughnessTexture")
    normals, factors = (image_of(document, reference) for reference in (normal_reference, rough_reference))
    is_stated = settings.keys() & {"metallicFactor", "roughnessFactor"} or factors is not None
    if not (is_stated or transmission or normals is not None):
        return None

    roughness = _share(settings.get("roughnessFactor", 1))
    # The format's default is metal. A matt surface that keeps it is a scan, whose exporter has left the key out.
    by_default = factors is not None or (roughness < _MATT and not transmission and rough_reference is None)
    metallic = _share(settings.get("metallicFactor", by_default))
    if transmission and not is_stated and not extension(material, "KHR_materials_transmission"):
        roughness = 0.1  # What is merely blended is not blurred.
    ior = float(np.clip(np.nan_to_num(extension(material, "KHR_materials_ior").get("ior") or 1.5), 1.01, 4))
    if normals is not None and factors is not None and _mapping(normal_reference) != _mapping(rough_reference):
        document.sidecars.warnings.append(
            f'its material "{name}" lays its normal map and its roughness map on in different ways, so the first is '
            "left out. Give both the same texture coordinates."
        )
        normals = None
    if normals is None and factors is None:
        return GltfFinish(Finish(roughness, metallic, transmission, ior))
    maps = _maps(normals, float((normal_reference or {}).get("scale", 1)), factors, roughness)
    most = int(maps[..., 3].max())
    maps[..., 3] = np.round(maps[..., 3] * (255 / max(most, 1)))
    metallic *= most / 255
    finish = Finish(float(maps[..., 2].mean()) / 255, metallic, transmission, ior, maps)
    return GltfFinish(finish, normal_reference if factors is None else rough_reference)


def _share(value: float) -> float:
    return float(np.clip(np.nan_to_num(float(value)), 0, 1))


def _mapping(reference: Table | None) -> tuple[int, Table]:
    assert reference is not None
    return reference.get("texCoord", 0), extension(reference, "KHR_texture_transform")


def _from_glossy(glossy: Table) -> Table:
    """The factors of a specular-glossiness material. Those that only multiply a texture say nothing."""
    settings = {"baseColorFactor": glossy.get("diffuseFactor", [1, 1, 1, 1])}
    if "specularGlossinessTexture" in glossy or "glossinessFactor" not in glossy:
        return settings
    return settings | {"roughnessFactor": 1 - glossy["glossinessFactor"], "metallicFactor": may_be_metal(glossy)}


def _transmission(document: Document, material: Table, settings: Table) -> float:
    """The share of light that passes in. Exporters that lack the extension mark glass by a low, blended alpha."""
    given = extension(material, "KHR_materials_transmission")
    if given.get("transmissionFactor"):
        texture = image_of(document, given.get("transmissionTexture"))
        if texture is not None and np.ptp(texture[..., 0]) > 127:
            document.sidecars.warnings.append(
                "a texture says where it is clear, but a body is equally clear all over, and gets the mean. Make its "
                "clear part an object of its own."
            )
        return _share(given["transmissionFactor"]) * (1 if texture is None else float(texture[..., 0].mean()) / 255)
    alpha = _share([*settings.get("baseColorFactor", []), 1, 1, 1, 1][3])
    if material.get("alphaMode") != "BLEND" or alpha >= _SEE_THROUGH:
        return 0.0
    return float(np.sqrt(1 - alpha))  # Light crosses two surfaces of each wall.


def _maps(normals: Image | None, scale: float, factors: Image | None, roughness: float) -> Image:
    """`Finish.maps`, from a normal map and from a texture with roughness in its green and metalness in its blue."""
    images = [image for image in (normals, factors) if image is not None]
    height, width = np.minimum(np.max([image.shape[:2] for image in images], axis=0), _MAPS_SIDE).tolist()
    maps = np.full((height, width, 4), [0.5, 0.5, roughness, 1], np.float32)
    if normals is not None:
        vectors = cv2.resize(normals, (width, height), interpolation=cv2.INTER_AREA) / np.float32(127.5) - 1
        maps[..., :2] += vectors[..., :2] / np.maximum(vectors[..., 2:], 0.1) * (scale / (2 * STEEPEST))
    if factors is not None:
        maps[..., 2:] *= cv2.resize(factors, (width, height), interpolation=cv2.INTER_AREA)[..., 1:] / np.float32(255)
    return to_bytes(maps)


def with_one_finish(parts: Sequence[Mesh], warnings: list[str]) -> list[Mesh]:
    """Give parts one finish, with maps that hold each part's own. The larger area decides whether all are clear."""
    groups: dict[Finish, list[int]] = {}
    for index, part in enumerate(parts):
        groups.setdefault(part.finish or _UNSTATED, []).append(index)
    if len(groups) <= 1:
        return list(parts)
    areas = {
        finish: sum(float(np.nan_to_num(np.linalg.norm(parts[index].area_vectors(), axis=1)).sum()) for index in group)
        + 1e-300
        for finish, group in groups.items()
    }
    roughness = float(np.average([finish.roughness for finish in areas], weights=list(areas.values())))
    whole = Finish(roughness, max(finish.metallic for finish in groups), *_clarity(areas, warnings))
    if len({(finish.roughness, finish.metallic) for finish in groups}) == 1 and all(f.maps is None for f in groups):
        return [replace(part, finish=whole) for part in parts]

    uvs = [_corner_uv(part) for part in parts]
    spans = [np.concatenate([uvs[index] for index in group]).reshape(-1, 2) for group in groups.values()]
    maps, placements = pack([_tile(finish, whole.metallic) for finish in groups], spans, _MAPS_SIDE)
    whole = replace(whole, maps=maps)
    placed = list(parts)
    for group, place in zip(groups.values(), placements, strict=True):
        for index in group:
            placed[index] = replace(parts[index], finish=whole, finish_uv=place(uvs[index]).astype(np.float32))
    return placed


def _corner_uv(part: Mesh) -> Array:
    return np.full((len(part.faces), 3, 2), 0.5) if part.finish_uv is None else part.finish_uv


def _tile(finish: Finish, most_metallic: float) -> Image:
    """A finish as maps of one whose metalness is `most_metallic`."""
    maps = to_bytes(np.array([[[0.5, 0.5, finish.roughness, 1]]])) if finish.maps is None else finish.maps.copy()
    if most_metallic:
        maps[..., 3] = np.round(maps[..., 3] * (finish.metallic / most_metallic))
    return maps


def _clarity(areas: dict[Finish, float], warnings: list[str]) -> tuple[float, float]:
    """The transmission and refractive index of a body with these areas. Metal stays opaque in a clear one."""
    others = {finish: area for finish, area in areas.items() if finish.metallic < 1 or finish.maps is not None}
    clear = {finish: area for finish, area in others.items() if finish.transmission}
    share = sum(clear.values()) / (sum(others.values()) or 1)
    if 0 < len(clear) < len(others):
        warnings.append(
            f"{share:.0%} of its surface that is not metal is clear, but a body is equally clear all over, so all of "
            f"that is drawn {'clear' if share >= 0.5 else 'opaque'}. Make its clear part an object of its own."
        )
    chosen = clear if share >= 0.5 else areas
    largest = max(chosen, key=chosen.__getitem__)
    return largest.transmission if share >= 0.5 else 0.0, largest.ior
