uniform vec4 look[7];
uniform float tie_margin, steep;
uniform sampler2D pattern;

flat in mat3 face_edges, corner_normals, corner_paints;
flat in vec3 face_plane;
flat in vec2 face_reach;
#if RELIEF
uniform vec3 body_centre;
#endif
#if RELIEF == OWN_UV
flat in mat3x2 corner_uvs;
#endif

layout(location = 0) out float depth;
layout(location = 1) out uint id;
layout(location = 2) out vec4 albedo;
layout(location = 3) out vec4 normal;

void main() {
    vec3 ray = texelFetch(lens_rays, ivec2(gl_FragCoord.xy), 0).xyz;
    vec3 weights = corner_weights(ray, face_edges), paint = corner_paints * weights;
    vec2 uv = paint.xy;
#if TEXTURED
    paint = painted(look, vec4(texture(pattern, uv).rgb, 1.0));
#endif
    vec3 shading = corner_normals * weights;
    float metallic = look[5].y;
    albedo = vec4(paint, look[5].x);
#if RELIEF == OWN_UV
    uv = corner_uvs * weights;
#endif
#if RELIEF
    vec3 point = ray / max(dot(face_plane, ray), 1e-6);
    add_relief(body_to_camera * (point - body_centre), body_to_camera * face_plane, uv, albedo, shading, metallic);
#endif
    if (min(weights.x, min(weights.y, weights.z)) < 0.0) discard;

    depth = clamp(1.0 / max(dot(face_plane, ray), 1e-20), face_reach.x, face_reach.y);
    id = uint(look[5].z);
    gl_FragDepth = depth_order(depth + (id == 0u ? tie_margin / max(ray.z, steep) : 0.0));
    normal = vec4(packed_normal(shading, 1.0), metallic);
}
