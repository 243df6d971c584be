uniform vec4 look[7];
uniform float tie_margin;

in vec3 smooth_normal;
flat in vec4 plane;
flat in vec3 range;
#if TEXTURED
uniform sampler2D pattern;
in vec2 paint;
#else
in vec3 paint;
#endif

layout(location = 0) out float depth;
layout(location = 1) out uint id;
layout(location = 2) out vec4 albedo;
layout(location = 3) out vec4 normal;

void main() {
    // Where the pixel's ray meets the true plane: interpolating between snapped vertices errs by micrometres.
    float along = dot(plane.xyz, vec3(gl_FragCoord.xy, 1.0));
    depth = clamp(along == 0.0 ? range.x : plane.w / along, max(range.x, NEAR), range.y);
    id = uint(look[5].z);
    // A logarithm spends the depth buffer's 24 bits evenly: 1.3e-6 of the depth, from 15 um to 65 km.
    gl_FragDepth = log2(depth + (id == 0u ? tie_margin : 0.0)) / 32.0 + 0.5;

#if TEXTURED
    vec4 texel = vec4(texture(pattern, paint).rgb, 1.0);
    albedo = vec4(dot(look[0], texel), dot(look[1], texel), dot(look[2], texel), look[5].x);
#else
    albedo = vec4(paint, look[5].x);
#endif
    normal = vec4(smooth_normal * (0.5 * range.z * inversesqrt(dot(smooth_normal, smooth_normal) + 1e-20)) + 0.5, look[5].y);
}
