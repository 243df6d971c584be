// GGX with a Lambert base, under directional lights and a procedural environment.
uniform sampler2D depths, albedos, normals, moments;

layout(location = 0) out vec4 colour;

vec2 heights(vec2 xy, int tile) {
    vec2 within = clamp(xy * eye_scale.w, 0.005, 0.995);
    return textureLod(moments, vec2(within.x, (within.y + float(tile)) / float(MAX_TILES)), 0.0).rg;
}

// The share of a light that reaches a point, by Chebyshev's bound on the casters' height.
float unshadowed(vec3 point, vec3 to_lamp, int lamp) {
    vec2 m = heights(point.xy - to_lamp.xy * (point.z / to_lamp.z), 2 + lamp);
    float above = max(m.x - point.z * (1.0 / ground_height.w), 0.0);
    float variance = max(m.y - m.x * m.x, 0.0) + 3e-4;
    return clamp(variance / (variance + above * above) * 1.15 - 0.15, 0.0, 1.0);
}

// The room as a mirror shows it: floor, walls with bright windows, and ceiling, blurred by roughness.
vec3 surroundings(vec3 direction, float blur, vec3 below) {
    float sharp = 1.0 / (0.08 + 2.0 * blur);
    vec2 wave = abs(fract(direction.xy * vec2(1.3, 0.9) + direction.z * 0.6 + vec2(right_phase.w, up_phase.w)) - 0.5);
    float window = clamp((0.2 - max(wave.x, wave.y)) * sharp + 0.5 * blur, 0.0, 1.0);
    vec3 above = mix(horizon_bias.rgb, sky_reach.rgb, clamp(direction.z * 1.5, 0.0, 1.0)) * (1.4 + 5.0 * (1.0 - blur) * window);
    return mix(below, above, clamp(direction.z * sharp + 0.5, 0.0, 1.0));
}

#if DOME_LEVELS
uniform sampler2D dome;
uniform vec2 dome_turn;  // a cosine and a sine
uniform vec3 dome_gain, gain;

// The scene's own surroundings, as `Dome` holds them, above the floor's colour.
vec3 mirrored(vec3 direction, float roughness, vec3 below) {
    vec2 xy = direction.xy / (1.0 + abs(direction.z));
    vec2 uv = clamp(0.5 + 0.5 * vec2(dot(xy, dome_turn), dot(xy.yx, dome_turn * vec2(1.0, -1.0))), 0.01, 0.99);
    float alpha = roughness * roughness, level = clamp(log2(80.0 * alpha), 0.0, DOME_LEVELS - 1.001);
    vec3 sharper = textureLod(dome, vec2(uv.x, (uv.y + floor(level)) / DOME_LEVELS), 0.0).rgb;
    vec3 softer = textureLod(dome, vec2(uv.x, (uv.y + floor(level) + 1.0) / DOME_LEVELS), 0.0).rgb;
    return mix(below, mix(sharper, softer, fract(level)) * dome_gain * gain, clamp(direction.z / (4.0 * alpha) + 0.5, 0.0, 1.0));
}
#endif

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    vec4 albedo = texelFetch(albedos, pixel, 0), normal = texelFetch(normals, pixel, 0);
    mat3 to_world = mat3(right_phase.xyz, up_phase.xyz, cross(right_phase.xyz, up_phase.xyz));
    float reach = sky_reach.w, bias = horizon_bias.w;
#if LENS
    vec3 ray = to_world * texelFetch(lens_rays, pixel, 0).xyz;
#else
    vec3 ray = pinhole_ray;
#endif
    vec3 point = eye_scale.xyz + ray * texelFetch(depths, pixel, 0).r;
    vec3 n = to_world * (normal.xyz * 2.0 - 1.0), v = -normalize(ray);
    float roughness = max(albedo.a, 0.12), metallic = normal.a;
    // A cubic within 0.4% of the 2.2 power.
    vec3 base = albedo.rgb * albedo.rgb * (0.76 + 0.24 * albedo.rgb);
    vec3 diffuse = base * (1.0 - metallic), f0 = mix(vec3(0.04), base, metallic);
    float nv = clamp(dot(n, v), 0.02, 1.0);

    float overhead = heights(point.xy + n.xy * reach * 0.7, 1).x * ground_height.w - point.z - max(n.z, 0.0) * bias;
    float open = 1.0 - 0.7 * clamp(overhead * (1.0 / reach) * (1.0 / 1.5), 0.0, 1.0);
    float clear_of_floor = 0.35 + 0.65 * clamp(point.z * (1.0 / reach), 0.0, 1.0);
    vec3 below = ground_height.rgb * clear_of_floor * (0.8 + 0.3 * min(n.z, 0.0));
    float graze = (1.0 - nv) * (1.0 - nv);
    vec3 fresnel = f0 + (max(vec3(1.0 - roughness), f0) - f0) * graze * graze * (1.0 - nv);
    float blur = roughness * mix(1.0, roughness, metallic);  // Metal is known by the sharpness of what it mirrors.
    vec3 reflected = surroundings(reflect(-v, n), blur, below);
#if DOME_LEVELS
    reflected = mix(reflected, mirrored(reflect(-v, n), roughness, below), metallic);
#endif
    vec3 radiance = open * (diffuse * mix(below, sky_reach.rgb, 0.5 + 0.5 * n.z) + fresnel * reflected);

    for (int i = 0; i < LIGHTS; i++) {
        vec3 l = vec3(lamp_x[i], lamp_y[i], lamp_z[i]), h = normalize(l + v);
        float alpha = roughness * roughness + 0.08 * lamp_softness[i];  // A wide lamp gives a wide highlight.
        float nl = max(dot(n, l), 0.0), nh = dot(n, h), away = 1.0 - dot(v, h);
        float d = nh * nh * (alpha * alpha - 1.0) + 1.0;
        float specular = 0.5 * alpha * alpha / (d * d * mix(2.0 * nl * nv, nl + nv, alpha));
        vec3 f = f0 + (1.0 - f0) * (away * away) * (away * away) * away;
        radiance += vec3(lamp_red[i], lamp_green[i], lamp_blue[i]) * (nl * unshadowed(point + n * bias, l, i)) * (diffuse + f * specular);
    }
    // Lamps are not infinitely far: the encoded brightness falls away from the middle of a pool of light.
    vec2 offset = pool_terms.xy + point.xy * pool_terms.z;
    float falloff = max(1.0 - dot(offset, offset), 0.7);
    colour = vec4(shoulder(pow(max(radiance, 1e-8), vec3(1.0 / GAMMA)) * falloff), 1.0);
}
