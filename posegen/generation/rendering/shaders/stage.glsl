// What the light pass knows of a scene and view. llvmpipe reads varyings faster than uniforms, and OpenGL 3.3 promises
// 15 of four values each. These are 15, so scalars ride in the fourth places.
#if FRAGMENT
#define PASSED in
#else
#define PASSED out
#endif

// Each lamp has one place in each: the direction towards it, its softness, and its colour times the gain.
flat PASSED vec4 lamp_x, lamp_y, lamp_z, lamp_softness, lamp_red, lamp_green, lamp_blue;
// The camera's x and y axes in the world, and the phase of the windows that are mirrored.
flat PASSED vec4 right_phase, up_phase;
// Colours times the gain; how far contact darkening spreads, the casters' error, and the shadow maps' height.
flat PASSED vec4 sky_reach, horizon_bias, ground_height;
// The eye from the shadow maps' lowest corner, and the inverse of their side.
flat PASSED vec4 eye_scale;
// That corner's offset in the pool of light, and the offset's growth for each metre.
flat PASSED vec3 pool_terms;
#if LENS == 0
noperspective PASSED vec3 pinhole_ray;
#endif
