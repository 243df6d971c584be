uniform vec4 lamps[7];
uniform vec3 sky, walls, ground, low, size, pool, gain, eye;
uniform mat3 to_ray, to_world;
uniform vec2 image_size;
uniform float reach, bias;

in vec4 box;

void main() {
    vec2 corner = vec2((gl_VertexID & 1) == 0 ? box.x : box.z, gl_VertexID < 2 ? box.y : box.w);
    gl_Position = vec4(corner, 0.9999, 1.0);  // behind every body, and safe from clipping
    lamp_x = lamps[0];
    lamp_y = lamps[1];
    lamp_z = lamps[2];
    lamp_softness = lamps[3];
    lamp_red = lamps[4] * gain.r;
    lamp_green = lamps[5] * gain.g;
    lamp_blue = lamps[6] * gain.b;
    right_phase = vec4(vec3(1.0, 0.0, 0.0) * to_world, pool.x / pool.z);
    up_phase = vec4(vec3(0.0, 1.0, 0.0) * to_world, pool.y / pool.z);
    sky_reach = vec4(sky * gain, reach);
    horizon_bias = vec4(0.5 * (walls + sky) * gain, bias);
    ground_height = vec4(ground * gain, size.z);
    eye_scale = vec4(eye - low, 1.0 / size.x);
    pool_terms = vec3(low.xy - pool.xy, 1.0) * (0.55 / pool.z);
#if LENS == 0
    pinhole_ray = vec3(0.5 * (corner + 1.0) * image_size, 1.0) * to_ray;
#endif
}
