// A body's fine detail, as `Relief` describes it. RELIEF says where its pattern lies.
#define BOXED 1  // laid on from the nearest axis
#define AS_PAINT 2
#define OWN_UV 3

#if RELIEF && FRAGMENT
uniform sampler2D relief;
uniform vec4 detail;  // tiles a metre, strength, dirt and roughening
uniform vec3 dirt_colour;
uniform mat3 body_to_camera;

// `place` and `side`, the point and its face's normal, are in the body's frame, and `normal` in the camera's.
void add_relief(vec3 place, vec3 side, vec2 uv, inout vec4 albedo, inout vec3 normal, inout float metallic) {
#if RELIEF == BOXED
    vec3 size = abs(side) * vec3(1.001, 1.0, 1.002);  // Rounding must not decide for a face at 45 degrees.
    bool across_z = size.z >= max(size.x, size.y), across_x = !across_z && size.x >= size.y;
    vec3 along_u = across_x ? vec3(0.0, 1.0, 0.0) : vec3(1.0, 0.0, 0.0);
    vec3 along_v = across_z ? vec3(0.0, 1.0, 0.0) : vec3(0.0, 0.0, 1.0);
    uv = vec2(dot(place, along_u), dot(place, along_v)) * detail.x;
#else
    // The directions in which u and v grow fastest.
    vec3 right = dFdx(place), up = dFdy(place), across = cross(right, up);
    across *= inversesqrt(dot(across, across) + 1e-36);
    mat2x3 duals = mat2x3(cross(up, across), cross(across, right));
    vec3 along_u = duals * vec2(dFdx(uv.x), dFdy(uv.x)), along_v = duals * vec2(dFdx(uv.y), dFdy(uv.y));
    along_u *= inversesqrt(dot(along_u, along_u) + 1e-30);
    along_v *= inversesqrt(dot(along_v, along_v) + 1e-30);
#endif
    vec4 texel = texture(relief, uv);
    vec2 lean = (2.0 * texel.xy - 1.0) * detail.y;
    normal = normal * inversesqrt(dot(normal, normal) + 1e-20) + (along_u * lean.x + along_v * lean.y) * body_to_camera;
    albedo = vec4(mix(albedo.rgb, dirt_colour, detail.z * (1.0 - texel.w)), min(albedo.a * texel.z * detail.w, 1.0));
    metallic *= texel.w;
}
#endif
