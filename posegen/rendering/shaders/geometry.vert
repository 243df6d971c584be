uniform mat3x4 to_camera;
uniform mat3 to_clip, to_ray;
// Rows 0-2: palette and colour. 3-4: texture mapping. 5: roughness, metallic, id, own colours. 6: scale.
uniform vec4 look[7];

in vec3 position, normal, face_normal, first, second;
out vec3 smooth_normal;
flat out vec4 plane;
flat out vec3 range;
#if TEXTURED
in vec2 uv;
out vec2 paint;
#else
in vec4 colour;
out vec3 paint;
#endif

void main() {
    vec3 point = vec4(position, 1.0) * to_camera;
    gl_Position = clip_position(point * to_clip);
    vec3 unscale = 1.0 / (look[6].xyz * look[6].xyz);
    smooth_normal = vec4(normal * unscale, 0.0) * to_camera;

    // These count only at a face's last vertex, which holds that face's normal and other corners.
    vec3 true_normal = vec4(face_normal * unscale, 0.0) * to_camera;
    plane = vec4(to_ray * true_normal, dot(true_normal, point));
    vec3 depths = -vec3(point.z, dot(vec4(first, 1.0), to_camera[2]), dot(vec4(second, 1.0), to_camera[2]));
    // The third value turns the smooth normal to the side that the camera sees.
    range = vec3(min(depths.x, min(depths.y, depths.z)), max(depths.x, max(depths.y, depths.z)), -sign(plane.w));

#if TEXTURED
    vec4 scaled = vec4(position * look[6].xyz, 1.0);
    paint = uv * look[5].w + vec2(dot(look[3], scaled), dot(look[4], scaled));
#else
    vec4 own = vec4(colour.rgb * look[5].w, 1.0);
    paint = vec3(dot(look[0], own), dot(look[1], own), dot(look[2], own));
#endif
}
