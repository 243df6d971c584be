// llvmpipe checks bounds on every read of a uniform in a fragment shader, so constants travel as flat varyings.
uniform mat2x3 ends;  // the room's lowest and highest corner, from the eye
uniform mat2 shaded;  // likewise, of a part of the floor
uniform vec3 eye, gain, pool;
uniform mat3 to_clip, rays;
uniform mat2x3 mapping;
uniform mat4x3 mixture;
uniform vec4 extent;

out vec2 uv, within, from_pool;
flat out vec3 plane;
flat out mat4x3 palette;
invariant gl_Position;  // The parts' programs must agree on the corners that they share.

void main() {
    // A box's sides, but the bottom: low x and y, high x and y, and the top. Each is two triangles.
    int quad = PART == SHADED ? 4 : gl_VertexID / 6, side = quad + int(quad > 1), axis = side % 3;
    vec2 corner = vec2((ivec2(0x32, 0x2c) >> (gl_VertexID % 6)) & 1);
    vec3 across = vec3(equal(ivec3(axis), ivec3(0, 1, 2)));
    mat2x3 along = mat2x3(axis == 0 ? vec3(0, 1, 0) : vec3(1, 0, 0), axis == 2 ? vec3(0, 1, 0) : vec3(0, 0, 1));
    bvec3 high = greaterThan(along * corner + across * float(side / 3), vec3(0.5));
    vec3 offset = mix(ends[0], ends[1], high), light = pow(gain, vec3(1.0 / GAMMA));
#if PART == WALLS
    vec2 point = (eye + offset) * along;
    within = corner;
    light *= 0.8 + 0.07 * float(side);
#else
    // The floor is the same box pressed flat, with its top shrunk to the part that shadows reach.
    offset = vec3(high.z ? mix(shaded[0], shaded[1], high.xy) : offset.xy, ends[0].z);
    across = vec3(0, 0, 1);
    vec2 point = eye.xy + offset.xy;
    within = (point - extent.xy) * extent.zw;
#endif
    gl_Position = clip_position(offset * to_clip);
    plane = rays * across / dot(offset, across);
    uv = vec3(point, 1.0) * mapping;
    from_pool = pool_offset(point, pool);
    palette = mat4x3(mixture[0] * light, mixture[1] * light, mixture[2] * light, mixture[3] * light);
}
