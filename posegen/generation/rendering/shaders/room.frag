// The room fills most pixels, so it gets the cheapest shader: albedo times light, both still gamma-encoded.
uniform sampler2D pattern, light_map;

#if LENS
flat in mat3 face_edges;
flat in mat3x2 uvs, withins, from_pools;
#else
in vec2 uv, within, from_pool;
#endif
flat in vec3 face_plane;
flat in mat4x3 palette;

#if LIT
layout(location = 0) out vec4 colour;
#endif
layout(location = LIT) out float depth;

void main() {
#if LENS
    vec3 ray = texelFetch(lens_rays, ivec2(gl_FragCoord.xy), 0).xyz, weights = corner_weights(ray, face_edges);
    vec2 uv = uvs * weights, within = withins * weights, from_pool = from_pools * weights;
#else
    vec3 ray = vec3(gl_FragCoord.xy, 1.0);
#endif
    depth = 1.0 / dot(face_plane, ray);
#if BACKDROP
    const float PI = 3.14159265;
    vec2 at = vec2(-0.5 * atan(uv.y, uv.x), clamp(atan(length(uv), within.x), 0.004, PI - 0.004)) / PI;
    colour = vec4(shoulder(palette * vec4(textureLod(pattern, at, 0.0).rgb, 1.0)), 1.0);
#elif LIT
    vec3 albedo = palette * vec4(texture(pattern, uv).rgb, 1.0);
#if PART == SHADED
    vec3 light = texture(light_map, within).rgb * falloff(from_pool);
#elif PART == OPEN
    float light = falloff(from_pool);
#else
    vec2 open = min(min(within, 1.0 - within) * 12.0, 1.0);
    float light = 0.7 + 0.3 * open.x * open.y;
#endif
    colour = vec4(shoulder(albedo * light), 1.0);
#endif
#if LENS
    if (min(weights.x, min(weights.y, weights.z)) < 0.0) discard;
#endif
}
