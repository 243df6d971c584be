// One instance per tile of the shadow maps.
uniform mat3x4 to_world;
uniform vec3 low, size;
uniform vec2 slides[MAX_TILES];
uniform float tiles;

in vec3 position;
out vec3 place;
flat out int tile;

void main() {
    vec3 point = vec4(position, 1.0) * to_world - low;
    place = vec3(point.xy - slides[gl_InstanceID] * point.z, point.z) / size;
    tile = gl_InstanceID;
    gl_Position = vec4(vec2(place.x, (place.y + float(tile)) / tiles) * 2.0 - 1.0, 0.0, 1.0);
}
