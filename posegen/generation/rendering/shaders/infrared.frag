// The light of a projector's dots that a surface returns to an imager: GGX over a Lambert base.
uniform sampler2D pattern, relief, dots, projector_depths, nearer_depths;
uniform mat3 to_clip, to_projector;
uniform mat3x4 palette;
uniform mat2x4 mapping;
uniform vec4 surface;  // roughness, metalness, clarity and refractive index
uniform vec4 detail;  // whether there is a relief, its tiles a metre or 0, its dirt, and the dirt's colour
uniform vec3 projector;  // its position
uniform float textured, own_colours, texel_angle;

in vec3 point, smooth_normal, own_point, own_normal, own_colour;
in vec2 own_uv;

layout(location = 0) out float depth;
#if LIT
layout(location = 1) out float radiance;
#endif
#if CLEAR
layout(location = 2) out vec4 optics;  // the normal, and the refractive index
layout(location = 3) out float clarity;
#endif

void main() {
    depth = point.z;
#if LIT
    vec2 uv = own_uv * own_colours + vec4(own_point, 1.0) * mapping;
    vec3 texel = textured > 0.0 ? texture(pattern, uv).rgb : own_colour * own_colours;
    vec3 colour = clamp(vec4(texel, 1.0) * palette, 0.0, 1.0);
    float shade = max(colour.r, max(colour.g, colour.b));  // Dyes are bright in the near infrared, and carbon is not.
    float roughness = surface.x, metallic = surface.y;
    if (detail.x > 0.0) {
        vec3 lean = abs(own_normal);
        vec2 side = lean.z >= max(lean.x, lean.y) ? own_point.xy : lean.x >= lean.y ? own_point.yz : own_point.xz;
        vec4 fine = texture(relief, detail.y > 0.0 ? side * detail.y : uv);
        roughness *= fine.b;
        metallic *= fine.a;
        shade = mix(shade, detail.w, detail.z * (1.0 - fine.a));
    }
    float albedo = pow(shade, GAMMA);

    vec3 v = -normalize(point), n = normalize(smooth_normal + 1e-12 * v);
    n = dot(n, v) < 0.0 ? -n : n;
    vec3 from_projector = point - projector, l = -normalize(from_projector), h = normalize(l + v);
    float nl = max(dot(n, l), 0.0), nv = max(dot(n, v), 0.02), nh = dot(n, h);
    float alpha = max(roughness * roughness, 0.002), d = nh * nh * (alpha * alpha - 1.0) + 1.0;
    float specular = 0.5 * alpha * alpha / (d * d * mix(2.0 * nl * nv, nl + nv, alpha));
    float reflected = albedo * (1.0 - metallic) * (1.0 - surface.z) + mix(0.04, albedo, metallic) * specular;

    vec3 on_pattern = from_projector * to_projector;
    vec2 place = on_pattern.xy / on_pattern.z * 0.5 + 0.5;
    float slack = texel_angle * (2.0 + 2.0 / max(nl, 0.1));
    bool reached = place == clamp(place, 0.0, 1.0) && depth * (1.0 - slack) < textureLod(projector_depths, place, 0.0).r;
    radiance = reached ? textureLod(dots, place, 0.0).r * reflected * nl / dot(from_projector, from_projector) : 0.0;
#endif
#if CLEAR
    optics = vec4(n, surface.w);
    clarity = surface.z * (1.0 - metallic) * albedo;
    if (depth <= texelFetch(nearer_depths, ivec2(gl_FragCoord.xy), 0).r * 1.00001) discard;
#endif
}
