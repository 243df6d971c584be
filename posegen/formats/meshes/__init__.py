"""One reader for each mesh format, and what they share. `files.read_mesh` is the way in.

A dataset records the digest of each shipped model, so the order of parts, vertices and faces must never change.
"""

# By suffix, the module whose `read(data, sidecars)` returns the file's parts. Each is imported on use.
READERS = {
    ".obj": "obj",
    ".ply": "ply",
    ".stl": "stl",
    ".glb": "gltf",
    ".gltf": "gltf",
    ".dae": "collada",
    ".step": "step",
    ".stp": "step",
}
