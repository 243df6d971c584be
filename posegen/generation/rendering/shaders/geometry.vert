uniform mat3x4 to_camera;
uniform mat3 to_clip, to_ray;
uniform vec4 look[7];

in vec3 position, normal, face_normal, first, second;
out vec3 smooth_normal;
flat out vec4 plane;
// The planes of the far edges, with the face's least and greatest depth as fourth values: each varying costs time.
flat out vec4 far_edge, other_far_edge;
#if TEXTURED
in vec2 uv;
out vec2 paint;
#else
in vec4 colour;
out vec3 paint;
#endif
#if RELIEF
in vec2 finish_uv;
out vec3 place;
out vec2 relief_uv;
flat out vec3 side;
#endif

// The plane through the edge ab that faces the camera most squarely, as the p with dot(result, p) = 1.
// It is zero unless ab is a far edge: one towards which the face, whose third corner is c, runs away from the camera.
vec3 far_edge_plane(vec3 a, vec3 b, vec3 c) {
    vec3 edge = b - a, outwards = cross(edge, cross(a, edge));
    return dot(outwards, c - a) < 0.0 ? outwards * ((1.0 - 2e-6) / dot(outwards, a)) : vec3(0.0);
}

void main() {
    vec3 point = vec4(position, 1.0) * to_camera;
    gl_Position = clip_position(point * to_clip);
    vec3 unscale = 1.0 / (look[6].xyz * look[6].xyz);
    smooth_normal = vec4(normal * unscale, 0.0) * to_camera;

    // These count only at a face's last vertex, which holds that face's normal and other corners.
    vec3 true_normal = vec4(face_normal * unscale, 0.0) * to_camera;
    plane = vec4(to_ray * true_normal, dot(true_normal, point));
    vec3 first_point = vec4(first, 1.0) * to_camera, second_point = vec4(second, 1.0) * to_camera;
    float nearest = -max(point.z, max(first_point.z, second_point.z));
    float farthest = -min(point.z, min(first_point.z, second_point.z));

    // A face has at most two far edges.
    vec3 ab = far_edge_plane(first_point, second_point, point), bc = far_edge_plane(second_point, point, first_point);
    vec3 ca = far_edge_plane(point, first_point, second_point);
    far_edge = vec4(to_ray * (ab != vec3(0.0) ? ab : bc), max(nearest, NEAR));
    other_far_edge = vec4(to_ray * (ca != vec3(0.0) ? ca : bc), farthest);

#if TEXTURED
    paint = texture_coordinates(look, uv, position);
#else
    paint = painted(look, vec4(colour.rgb * look[5].w, 1.0));
#endif
#if RELIEF
    place = position * look[6].xyz;
    side = face_normal / look[6].xyz;
#if RELIEF == OWN_UV
    relief_uv = finish_uv;
#else
    relief_uv = paint.xy;
#endif
#endif
}
