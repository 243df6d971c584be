"""What the name of an image says about it: which texture set it belongs to, and which of its maps it is."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Role(Enum):
    """What an image holds."""

    NONE = auto()
    COLOUR = auto()
    NORMAL = auto()
    ROUGHNESS = auto()
    GLOSS = auto()
    METALNESS = auto()
    PACKED = auto()  # occlusion, roughness and metalness
    UNUSED = auto()


# For each role, the words that only maps end in, and those that photographs may end in too.
_WORDS = {
    Role.COLOUR: (
        "basecolor basecolour albedo albedotransparency basemap diffuse diffusecolor diff",
        "color colour col alb dif bc d",
    ),
    Role.NORMAL: ("normalmap nrm nrml", "normal normals nor norm n"),
    Role.ROUGHNESS: ("roughness rgh", "rough r"),
    Role.GLOSS: ("glossiness smoothness", "gloss"),
    Role.METALNESS: ("metalness", "metallic metal mtl m"),
    Role.PACKED: ("orm occlusionroughnessmetallic occlusionroughmetal metallicroughness roughnessmetallic", "arm"),
    Role.UNUSED: (
        "displacement disp displ ambientocclusion ao roughao heightmap opacity specular specularlevel emissive "
        "emission translucency transmission curvature metallicsmoothness maskmap idmap sss",
        "height bump occlusion occ spec refl reflection cavity alpha mask translucent fuzz anisotropy ior h",
    ),
}
_ROLES = {
    word: (role, certain)
    for role, lists in _WORDS.items()
    for words, certain in zip(lists, (True, False), strict=True)
    for word in words.split()
}
_GREEN_UP = {"gl": True, "ogl": True, "opengl": True, "dx": False, "directx": False}
_FORMAT = re.compile(r"(?<![^\W_])(\d\d?k|jpe?g|png|tiff?|exr|(8|16|32)-?bits?)(?![^\W_])", re.IGNORECASE)
_WORKFLOW = re.compile(r"(?<=\dK)_(METALNESS|SPECULAR)$")  # Poliigon ends every map's name so.
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_VARIANT = re.compile(r"\d\d?|var|map|tex|mixed|raw|srgb|512|1001|1024|2048|4096|8192")
_PREVIEW = re.compile(r"preview|thumb", re.IGNORECASE)


@dataclass(frozen=True)
class ImageName:
    """An image's name, taken apart."""

    path: Path
    words: tuple[str, ...]  # all but those for its size and format
    asset: tuple[str, ...]  # those before its role
    role: Role = Role.NONE
    certain: bool = False  # whether no photograph would be named so
    green_up: bool | None = None  # of a normal map: OpenGL's convention or DirectX's, if the name says

    @property
    def is_preview(self) -> bool:
        """Whether it or its folder is called a preview."""
        return bool(_PREVIEW.search(f"{self.path.parent.name}/{self.path.stem}"))


def parse_name(path: Path) -> ImageName:
    """Read a name such as `Wood049_2K-JPG_NormalGL.jpg` or `oak_veneer_diff_4k.png`."""
    stem = _WORD_START.sub(" ", _FORMAT.sub("", _WORKFLOW.sub("", path.stem))).lower()
    words = tuple(re.findall(r"[^\W_]+", re.sub(r"\b(open|direct) (gl|x)", r"\1\2", stem.replace("_", " "))))
    green_up = None
    for end in range(len(words), 0, -1):
        for start in range(max(end - 3, 0), end):
            joined = re.fullmatch(r"(.+?)(gl|dx)?", "".join(words[start:end]))
            if joined and joined[1] in _ROLES:
                role, certain = _ROLES[joined[1]]
                green_up = _GREEN_UP.get(joined[2], green_up)
                return ImageName(path, words, words[:start], role, certain or green_up is not None, green_up)
        if words[end - 1] in _GREEN_UP:
            green_up = _GREEN_UP[words[end - 1]]
        elif not _VARIANT.fullmatch(words[end - 1]):
            break
    return ImageName(path, words, words)
