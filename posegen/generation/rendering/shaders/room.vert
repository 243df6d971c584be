// llvmpipe checks bounds on every read of a uniform in a fragment shader, so constants travel as flat varyings.
uniform mat2x3 ends;  // the room's lowest and highest corner, from the eye
uniform vec3 eye, gain, pool;
uniform mat2x3 mapping;
uniform mat4x3 mixture;
uniform vec4 extent;

flat out mat4x3 palette;

// Sides 0 to 2 lie at the low x, y and z, and 3 to 5 at the high ones.
void paint(vec3 offset, int side, out vec2 uv, out vec2 within, out vec2 from_pool) {
    vec3 light = pow(gain, vec3(1.0 / GAMMA));
#if BACKDROP
    vec2 point = offset.xy;  // With `within.x`, `uv` is then a direction in the panorama's frame.
    within = offset.zz;
#elif PART == WALLS
    int axis = side % 3;
    mat2x3 along = mat2x3(axis == 0 ? vec3(0, 1, 0) : vec3(1, 0, 0), axis == 2 ? vec3(0, 1, 0) : vec3(0, 0, 1));
    vec2 point = (eye + offset) * along;
    within = round((offset - ends[0]) / (ends[1] - ends[0])) * along;
    light *= 0.8 + 0.07 * float(side);
#else
    vec2 point = eye.xy + offset.xy;
    within = (point - extent.xy) * extent.zw;
#endif
    uv = vec3(point, 1.0) * mapping;
    from_pool = pool_offset(point, pool);
    palette = mat4x3(mixture[0] * light, mixture[1] * light, mixture[2] * light, mixture[3] * light);
}

#if LENS
uniform vec2 to_clip;

// As in lens_geometry.vert. `paints` holds the corners from the eye, and `normals` their side.
in vec2 pixel;
in vec3 plane;
in mat3 edges, normals, paints;

flat out mat3 face_edges;
flat out vec3 face_plane;
flat out mat3x2 uvs, withins, from_pools;

void main() {
    gl_Position = vec4((pixel + 0.5) * to_clip - 1.0, 0.0, 1.0);
    face_edges = edges;
    face_plane = plane;
    for (int i = 0; i < 3; i++) paint(paints[i], int(abs(normals[0].x)), uvs[i], withins[i], from_pools[i]);
}
#else
uniform mat2 shaded;  // the corners of a part of the floor, from the eye
uniform mat3 to_clip, rays;

in vec4 corner;  // whether it is at the high end in x, y and z; and its side

out vec2 uv, within, from_pool;
flat out vec3 face_plane;
invariant gl_Position;  // The parts' programs must agree on the corners that they share.

void main() {
    int side = int(corner.w);
    bvec3 high = greaterThan(corner.xyz, vec3(0.5));
    vec3 offset = mix(ends[0], ends[1], high);
#if PART == WALLS
    vec3 across = vec3(equal(ivec3(side % 3), ivec3(0, 1, 2)));
#else
    offset = vec3(high.z ? mix(shaded[0], shaded[1], high.xy) : offset.xy, ends[0].z);
    vec3 across = vec3(0, 0, 1);
#endif
    gl_Position = clip_position(offset * to_clip);
    face_plane = rays * across / dot(offset, across);
    paint(offset, side, uv, within, from_pool);
}
#endif
