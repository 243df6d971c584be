// The rows of a body's `look`: 0-2, palette and colour; 3-4, texture mapping; 5, roughness, metallic, id and whether it
// has its own colours; 6, scale.

vec3 painted(vec4 look[7], vec4 texel) {
    return vec3(dot(look[0], texel), dot(look[1], texel), dot(look[2], texel));
}

vec2 texture_coordinates(vec4 look[7], vec2 own, vec3 position) {
    vec4 scaled = vec4(position * look[6].xyz, 1.0);
    return own * look[5].w + vec2(dot(look[3], scaled), dot(look[4], scaled));
}

// A logarithm spends the depth buffer's 24 bits evenly: 1.3e-6 of the depth, from 15 um to 65 km.
float depth_order(float depth) {
    return log2(depth) / 32.0 + 0.5;
}

vec3 packed_normal(vec3 normal, float facing) {
    return normal * (0.5 * facing * inversesqrt(dot(normal, normal) + 1e-20)) + 0.5;
}
