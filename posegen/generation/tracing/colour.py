"""The colour renderer that traces paths."""

from typing import TYPE_CHECKING

from posegen.generation.rendering.renderer import Images
from posegen.generation.scene import Scene, View
from posegen.generation.tracing import device
from posegen.generation.tracing.quality import QUALITIES
from posegen.geometry.arrays import Array
from posegen.recipe.schema import Recipe
from posegen.runtime.memory import trim_heap

if TYPE_CHECKING:
    from posegen.generation.tracing.tracer import PathTracer


class TracedColour:
    """A `ColourRenderer` of linear light. It keeps what the views of the latest scene share."""

    def __init__(self, recipe: Recipe) -> None:
        self.device = device.start()
        self._quality = QUALITIES[recipe.quality]
        self._tracer: PathTracer | None = None

    def render(self, scene: Scene, view: View, centres: Images) -> Array:
        """Trace a view."""
        from posegen.generation.tracing.tracer import PathTracer

        if self._tracer is None or self._tracer.scene is not scene:
            self._tracer = None  # Its memory is free for the next.
            trim_heap()
            self._tracer = PathTracer(scene, self._quality)
        return self._tracer.radiance(view)
