// llvmpipe checks bounds on every read of a uniform in a fragment shader, so constants travel as flat varyings.
uniform vec3 corners[4], to_inverse_depth, pool;
uniform vec2 points[4];
uniform mat2x3 mapping;
uniform mat4x3 mixture;
uniform vec4 extent;

out vec2 uv, within, from_pool;
flat out vec3 plane;
flat out mat4x3 palette;

void main() {
    vec2 point = points[gl_VertexID];
    gl_Position = clip_position(corners[gl_VertexID]);
    uv = vec3(point, 1.0) * mapping;
    within = (point - extent.xy) * extent.zw;
    from_pool = pool_offset(point, pool);
    plane = to_inverse_depth;
    palette = mixture;
}
