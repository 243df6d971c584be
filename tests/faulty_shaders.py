"""Faulty drivers, simulated by editing shaders on their way to the real one."""

import moderngl

from posegen.generation.rendering import context
from posegen.generation.rendering.devices import Device

_POSITION = "gl_Position = clip_position(point * to_clip);"
_LIT = "colour = vec4(shoulder("


def _snapped(bits):
    # The first two columns of `to_clip` and `to_ray` are each other's inverses, but for the image's size.
    steps = f"(vec2({2**bits}.0) / abs(vec2(to_clip[0][0] * to_ray[0][0], to_clip[1][1] * to_ray[1][1])))"
    snap = f"(round((gl_Position.xy / gl_Position.w + 1.0) * {steps}) / {steps} - 1.0) * gl_Position.w"
    return _POSITION, f"{_POSITION} if (gl_Position.w > 1e-3) gl_Position.xy = {snap};"


EDITS = {
    **{f"{bits} bits": _snapped(bits) for bits in (4, 6, 7)},
    "black": (_LIT, "colour = vec4(0.0 * shoulder("),
    "swapped channels": ("* falloff), 1.0)", "* falloff), 1.0).bgra"),
    "too dark": (_LIT, "colour = vec4(0.92 * shoulder("),
    "speckles": (_LIT, "colour = vec4(float((pixel.x + 13 * pixel.y) % 997 > 0) * shoulder("),
    "black margin": (_LIT, "colour = vec4(float(pixel.x < 512) * shoulder("),
    "black under two lamps": (_LIT, "colour = vec4(float(LIGHTS != 2) * shoulder("),
    "black through a lens": (_LIT, "colour = vec4(float(LENS == 0) * shoulder("),
    "far depth": ("id = uint(look[5].z);", "id = uint(look[5].z); depth *= depth > 1.0 ? 1.002 : 1.0;"),
    "no shadows": ("value = inside ?", "value = false ?"),
    "flipped textures": ("texture(pattern, paint)", "texture(pattern, -paint)"),
    "coarse z-buffer": ("return log2(depth) / 32.0 + 0.5;", "return round(log2(depth) * 2048.0) / 65536.0 + 0.5;"),
    "inexact depth": ("depth = along == 0.0 ? nearest :", "depth = along == 0.0 ? nearest : 1.0002 *"),
    "syntax": ("float falloff =", "float falloff = ="),
    "dome syntax": ("vec3 sharper =", "vec3 sharper = ="),
    "lens": ("return total > 0.0 ? weights / total :", "return total > 0.0 ? weights / total - 0.01 :"),
}


def spoil(set_attribute, fault, gpu=False):
    """Give the fault to every device, or with `gpu` to a made-up one that is listed before the CPU."""
    old, new = EDITS[fault]
    program = moderngl.Context.program
    create = moderngl.create_context
    cpu = next(device for device in context.list_devices() if device.software)

    def edited(self, **shaders):
        if self.extra == "gpu" or not gpu:
            shaders = {stage: source.replace(old, new) for stage, source in shaders.items()}
        return program(self, **shaders)

    def created(*arguments, device_index, **keywords):
        made = create(*arguments, device_index=cpu.index, **keywords)
        if device_index != cpu.index:
            made.extra = "gpu"
            made.info["GL_RENDERER"] = "Imagined 9000"
        return made

    set_attribute(moderngl.Context, "program", edited)
    if gpu:
        set_attribute(moderngl, "create_context", created)
        set_attribute(context, "list_devices", lambda: [Device(9, software=False), cpu])
