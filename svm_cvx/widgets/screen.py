"""An ipympl canvas that draws axes, ticks and legend once, and then only what changes."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.image import imsave

from svm_cvx.widgets.scene import Scene

# Importing ipympl makes it the backend of every later figure, so the user's own is put back.
_backend = matplotlib.get_backend()
try:
    from ipympl.backend_nbagg import Canvas, FigureManager
finally:
    matplotlib.use(_backend)


class Screen(Canvas):  # type: ignore[misc]
    """Shows `scene`, and calls `asked` when the browser asks for a frame, which must then `draw`.

    A canvas of our own needs no `%matplotlib widget`, and leaves other figures static.
    """

    def __init__(self, scene: Scene, asked: Callable[[], None]) -> None:
        super().__init__(scene.figure)
        with warnings.catch_warnings():  # traitlets objects to how ipympl builds its toolbar
            warnings.filterwarnings("ignore", "Passing unrecognized arguments", DeprecationWarning)
            FigureManager(self, 0)
        self.header_visible = self.footer_visible = self.toolbar_visible = self.resizable = False
        # Otherwise ipympl stores an early frame as a broken URL, and the browser shows nothing.
        self.syncing_data_url = False
        self._scene, self._asked = scene, asked
        self._backdrop: Any = None
        self._backdrop_size: tuple[float, ...] = ()
        self.mpl_connect("draw_event", self._keep_backdrop)

    def draw(self) -> None:
        if self._backdrop_size == self.figure.bbox.bounds:
            self.restore_region(self._backdrop)
            self._scene.draw_changing()
            self.blit()
        else:  # the first frame, or a screen of another pixel density
            super().draw()

    def handle_draw(self, event: object) -> None:
        self._asked()

    def get_diff_image(self) -> bytes:
        """Return the whole frame as a PNG, compressed for speed.

        The browser skips a frame when the next comes too soon. Had it only the differences
        between frames, the picture would stay garbled from then on.
        """
        png = io.BytesIO()
        imsave(png, self.buffer_rgba(), format="png", pil_kwargs={"compress_level": 1})
        return png.getvalue()

    def _keep_backdrop(self, event: object) -> None:
        if not self.is_saving():
            self._backdrop = self.copy_from_bbox(self.figure.bbox)
            self._backdrop_size = self.figure.bbox.bounds
            self._scene.draw_changing()
