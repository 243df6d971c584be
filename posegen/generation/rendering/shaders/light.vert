uniform Stage given;

in vec4 box;
flat out Stage stage;

void main() {
    gl_Position = vec4((gl_VertexID & 1) == 0 ? box.x : box.z, gl_VertexID < 2 ? box.y : box.w, 1.0, 1.0);
    stage = given;
}
