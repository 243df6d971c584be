uniform mat3x4 to_camera;  // in OpenCV's axes
uniform mat3 to_clip;
uniform vec3 scale;
uniform float near;

in vec3 position, normal;
in vec2 uv;
in vec4 colour;
out vec3 point, smooth_normal, own_point, own_normal, own_colour;
out vec2 own_uv;

void main() {
    point = vec4(position, 1.0) * to_camera;
    gl_Position = vec4((point * to_clip).xy, point.z - 2.0 * near, point.z);
    smooth_normal = vec4(normal / (scale * scale), 0.0) * to_camera;
    own_point = position * scale;
    own_normal = normal / scale;
    own_colour = colour.rgb;
    own_uv = uv;
}
