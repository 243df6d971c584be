uniform vec4 look[7];
uniform float tie_margin;

in vec3 smooth_normal;
flat in vec4 plane;
flat in vec4 far_edge, other_far_edge;
#if TEXTURED
uniform sampler2D pattern;
in vec2 paint;
#else
in vec3 paint;
#endif
#if RELIEF
in vec3 place;
in vec2 relief_uv;
flat in vec3 side;
#endif

layout(location = 0) out float depth;
layout(location = 1) out uint id;
layout(location = 2) out vec4 albedo;
layout(location = 3) out vec4 normal;

void main() {
    // Where the pixel's ray meets the true plane: interpolating between snapped vertices errs by micrometres.
    vec3 pixel = vec3(gl_FragCoord.xy, 1.0);
    float along = dot(plane.xyz, pixel);
    float nearest = far_edge.w, farthest = other_far_edge.w;
    depth = along == 0.0 ? nearest : plane.w / along;
    // Snapping also hands a face pixels that lie just outside it. There the plane of a face that is seen edge-on may
    // have passed through a thin body, so the depth goes no deeper than the nearest point of the face's edge.
    float edge = max(dot(far_edge.xyz, pixel), dot(other_far_edge.xyz, pixel));
    depth = clamp(depth * edge > 1.0 ? 1.0 / edge : depth, nearest, farthest);
    id = uint(look[5].z);
    gl_FragDepth = depth_order(depth + (id == 0u ? tie_margin : 0.0));

#if TEXTURED
    albedo = vec4(painted(look, vec4(texture(pattern, paint).rgb, 1.0)), look[5].x);
#else
    albedo = vec4(paint, look[5].x);
#endif
    vec3 shading = smooth_normal;
    float metallic = look[5].y;
#if RELIEF
    add_relief(place, side, relief_uv, albedo, shading, metallic);
#endif
    normal = vec4(packed_normal(shading, -sign(plane.w)), metallic);  // turned to the side that the camera sees
}
