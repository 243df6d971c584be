// What the light pass knows of a scene and view. It is copied to flat varyings, which llvmpipe reads faster.
struct Stage {
    vec4 lights[SLOTS];  // the direction towards each, and its softness
    vec3 colours[SLOTS];
    vec3 sky, walls, ground, low, size, pool, gain, eye;
    mat3 to_ray, to_world;
    float reach, bias;
};
