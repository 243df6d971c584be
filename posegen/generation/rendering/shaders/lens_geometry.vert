uniform vec4 look[7];
uniform vec2 to_clip;
uniform mat3 to_normal;

// All but the first count only at a footprint's last vertex. A matrix has a column for each of the face's corners.
in vec2 pixel, reach;
in vec3 plane;
in mat3 edges, normals, paints;

flat out mat3 face_edges, corner_normals, corner_paints;
flat out vec3 face_plane;
flat out vec2 face_reach;
#if RELIEF == OWN_UV
in mat3x2 finish_uvs;
flat out mat3x2 corner_uvs;
#endif

void main() {
    gl_Position = vec4((pixel + 0.5) * to_clip - 1.0, 0.0, 1.0);
    face_edges = edges;
    face_plane = plane;
    face_reach = reach;
#if RELIEF == OWN_UV
    corner_uvs = finish_uvs;
#endif
    for (int i = 0; i < 3; i++) {
        corner_normals[i] = normals[i] * to_normal;
#if TEXTURED
        corner_paints[i] = vec3(texture_coordinates(look, paints[i].xy, paints[i]), 0.0);
#else
        corner_paints[i] = painted(look, vec4(paints[i] * look[5].w, 1.0));
#endif
    }
}
