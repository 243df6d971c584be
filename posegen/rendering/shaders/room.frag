// The room fills most pixels, so it gets the cheapest shader: albedo times light, both still gamma-encoded.
uniform mat3 to_plane;
uniform mat2x3 mapping;
uniform mat3x4 palette;
uniform vec4 extent;
uniform vec3 pool;
uniform sampler2D pattern, light_map;

layout(location = 0) out vec4 colour;
layout(location = 1) out float depth;

void main() {
    vec3 homogeneous = vec3(gl_FragCoord.xy, 1.0) * to_plane;
    depth = 1.0 / homogeneous.z;
    vec2 point = homogeneous.xy * depth;
    vec3 albedo = vec4(texture(pattern, vec3(point, 1.0) * mapping).rgb, 1.0) * palette;
    vec2 within = (point - extent.xy) * extent.zw;
#if FLOOR
    vec3 light = texture(light_map, within).rgb * falloff(point, pool);
#else
    vec2 open = min(min(within, 1.0 - within) * 12.0, 1.0);
    float light = 0.7 + 0.3 * open.x * open.y;
#endif
    colour = vec4(shoulder(albedo * light), 1.0);
}
