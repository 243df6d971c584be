// Through a lens, GL draws each face's footprints, and a pixel is kept only if its true ray meets the face.
// All is in OpenCV's camera axes, and depth is measured along the ray.
#if LENS
uniform sampler2D lens_rays;

// How much each corner counts at the point where the ray meets the face. One is negative if the ray passes by.
vec3 corner_weights(vec3 ray, mat3 edges) {
    vec3 weights = ray * edges;
    float total = weights.x + weights.y + weights.z;
    return total > 0.0 ? weights / total : vec3(-1.0);
}
#endif
