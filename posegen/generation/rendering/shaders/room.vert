// llvmpipe checks bounds on every read of a uniform in a fragment shader, so constants travel as varyings.
uniform mat3 to_ray;
uniform mat2x3 ends;  // the room's lowest and highest corner, from the eye
uniform vec2 size;

in vec2 corner;
flat out vec3 low_over_high;
#if LENS
flat out mat3 to_high;
#else
noperspective out vec3 high;
#endif

void main() {
    gl_Position = vec4(corner, 0.0, 1.0);
    low_over_high = ends[1] / ends[0];
#if LENS
    to_high = mat3(to_ray[0] / ends[1].x, to_ray[1] / ends[1].y, to_ray[2] / ends[1].z);
#else
    high = vec3(0.5 * (corner + 1.0) * size, 1.0) * to_ray / ends[1];
#endif
}
