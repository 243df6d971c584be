uniform vec3 corners[4];

void main() {
    gl_Position = clip_position(corners[gl_VertexID]);
}
