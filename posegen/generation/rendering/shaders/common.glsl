// Matrices are uploaded by rows, so `v * M` here is M @ v in Python.

const float NEAR = 1e-4;
const float GAMMA = 2.2;

// An infinite far plane. The order of surfaces comes from gl_FragDepth, so the near plane costs no precision.
vec4 clip_position(vec3 xyw) {
    return vec4(xyw.xy, xyw.z - 2.0 * NEAR, xyw.z);
}

// Rolls encoded values off towards white, as a camera does.
vec3 shoulder(vec3 encoded) {
    encoded = min(encoded, 1.25);
    vec3 over = max(encoded - 0.75, 0.0);
    return encoded - over * over;
}
