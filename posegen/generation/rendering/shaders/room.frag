// A ray meets the side to which its inverse distance is greatest. `high` holds those to the three high sides.
flat in vec3 low_over_high;
#if LENS
flat in mat3 to_high;
#else
noperspective in vec3 high;
#endif

layout(location = 0) out float depth;

void main() {
#if LENS
    vec3 high = texelFetch(lens_rays, ivec2(gl_FragCoord.xy), 0).xyz * to_high;
#endif
    vec3 nearness = max(high, high * low_over_high);
    float nearest = max(nearness.x, max(nearness.y, nearness.z));
    depth = 1.0 / nearest;
#if LENS
    if (nearest <= 0.0) depth = 0.0;  // Beyond the field there is no ray.
#endif
}
