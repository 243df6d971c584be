"""Telling the maps of PBR texture sets from each other, and from photographs."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import posegen
from posegen.formats.float_images import library
from posegen.generation.sampling.texture_folders import read_folder
from posegen.generation.sampling.textures import draw_textured
from posegen.recipe.loading import load_recipe

WIDTH, HEIGHT = 96, 48
RED = 0.8, 0.2, 0.1


def dome_normals(green):
    """Of a bump in the middle, as a normal map holds them. `green` is 1 for up the picture, and -1 for down."""
    up, right = np.meshgrid(np.linspace(3, -3, HEIGHT), np.linspace(-3, 3, WIDTH), indexing="ij")
    height = np.exp(-(up**2 + right**2) / 2)
    normals = np.dstack([right * height, green * up * height, np.ones_like(height)])
    return 0.5 + 0.5 * normals / np.linalg.norm(normals, axis=2, keepdims=True)


# By letter: colour, OpenGL and DirectX normals, roughness, gloss, metalness, packed, unused, preview.
IMAGES = {"c": RED, "n": dome_normals(1), "x": dome_normals(-1), "r": 0.4, "g": 0.6, "m": 0.8}
IMAGES |= {"a": (1, 0.4, 0.8), "u": 0.1, "p": (0.1, 0.9, 0.2)}

SETS = {
    "ambientCG": "p:Metal032.png c:Metal032_2K-JPG_Color.jpg n:Metal032_2K-JPG_NormalGL.jpg "
    "x:Metal032_2K-JPG_NormalDX.jpg "
    "r:Metal032_2K-JPG_Roughness.jpg m:Metal032_2K-JPG_Metalness.jpg u:Metal032_2K-JPG_Displacement.jpg "
    "u:Metal032_2K-JPG_AmbientOcclusion.jpg p:Metal032_PREVIEW.jpg",
    "Poly Haven": "p:rusty_metal_02.png c:textures/rusty_metal_02_diff_4k.jpg n:textures/rusty_metal_02_nor_gl_4k.exr "
    "a:textures/rusty_metal_02_arm_4k.jpg u:textures/rusty_metal_02_disp_4k.png "
    "u:textures/rusty_metal_02_rough_ao_4k.jpg",
    "Substance": "c:Lid_Base_Color.PNG x:Lid_Normal.png r:Lid_Roughness.png m:Lid_Metallic.png u:Lid_Height.png "
    "u:Lid_Mixed_AO.png",
    "Poliigon": "c:Tiles05_COL_VAR1_3K_METALNESS.jpg n:Tiles05_NRM_3K_METALNESS.jpg g:Tiles05_GLOSS_3K_METALNESS.jpg "
    "m:Tiles05_METALNESS_3K_METALNESS.jpg u:Tiles05_DISP16_3K_METALNESS.tif p:Previews/Tiles05_Sphere.png",
    "glTF": "c:Lamp_baseColor.png n:Lamp_normal_gl.png a:Lamp_roughnessMetallic.png u:Lamp_emissive.png",
    "Unreal": "c:T_Brick_D.tga x:T_Brick_N.tga a:T_Brick_ORM.tga u:T_Brick_H.tga",
    "bare roles": "c:albedo.png x:normal_directx.png r:roughness.png m:metallic.png u:ao.png p:render.png",
    "bare colour": "c:oak.jpg n:oak_normal.png r:oak_rough.png m:oak_metal.png u:oak_bump.png",
    "plain words": "c:oak-color.webp n:oak-normal.bmp a:oak-arm.png u:oak-height.png p:thumbnail.png",
}


def write(folder, listing):
    for entry in listing.split():
        kind, name = entry.split(":")
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        image = np.full((HEIGHT, WIDTH, 3), IMAGES[kind], np.float32)
        if path.suffix in (".exr", ".tga"):
            assert library().ImageBuf(image).write(str(path))
        else:
            cv2.imwrite(str(path), np.round(image[..., ::-1] * 255).astype(np.uint8))


def shown(folder):
    found = read_folder(str(folder))
    return {choice for start in range(len(found.groups)) for choice in found.choices(start)}


@pytest.mark.parametrize("maker", SETS)
def test_a_sets_maps_are_told_apart(maker, tmp_path):
    write(tmp_path, SETS[maker])
    assert len(shown(tmp_path)) == 1
    recipe = load_recipe(objects="block", textures=tmp_path, materials={"photographs": 1})
    material = draw_textured(np.random.default_rng(0), recipe, np.eye(2, 3))
    assert material.texture.pattern.mean == pytest.approx(RED, abs=0.02)
    assert material.texture.mapping[:, :2].tolist() == [[1, 0], [0, WIDTH / HEIGHT]]
    relief = material.relief.pattern.texels / 255
    assert material.roughness * relief[..., 2].mean() == pytest.approx(0.4, abs=0.02)
    assert material.metallic * relief[..., 3].mean() == pytest.approx(0.8, abs=0.02)
    middle, beyond = len(relief) // 2, len(relief) * 2 // 3
    assert relief[middle, beyond, 0] > 0.7 and relief[beyond, middle, 1] > 0.7  # The bump leans outwards.


def test_photographs_stay_photographs_whatever_they_are_called(tmp_path):
    names = "normal_day desk desk_normal desk_rough robot robot_arm sheet_metal normal_01 shelf_color shelf_height"
    write(tmp_path, " ".join(f"c:{name}.jpg" for name in names.split()) + " u:mono_metal.png u:shot_d.png u:shot_h.png")
    assert shown(tmp_path) == set(tmp_path.iterdir())


def test_sets_and_photographs_share_a_folder(tmp_path):
    write(tmp_path, SETS["ambientCG"] + " " + SETS["Substance"] + " c:bench.jpg n:lone_normal.png u:lone_ao.png")
    names = {(choice if isinstance(choice, Path) else choice.colour).name for choice in shown(tmp_path)}
    assert names == {"Metal032_2K-JPG_Color.jpg", "Lid_Base_Color.PNG", "bench.jpg"}


def test_maps_without_colour_are_refused(tmp_path):
    write(tmp_path, "n:oak_nor_gl.png r:oak_rough.png")
    with pytest.raises(posegen.InputError, match="no colour map"):
        read_folder(str(tmp_path))
