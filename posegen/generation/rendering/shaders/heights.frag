uniform vec3 size;
uniform float reach;

in vec3 place;
flat in int tile;
layout(location = 0) out float value;

void main() {
    // The first tile holds nearness to the floor, the others height. What lies beyond the maps casts nothing.
    float nearness = 1.0 - place.z * size.z / reach;
    bool inside = place.y > 0.0 && place.y < 1.0 && place.z < 1.0;
    value = inside ? clamp(tile == 0 ? nearness : place.z, 1e-4, 1.0) : 0.0;
}
