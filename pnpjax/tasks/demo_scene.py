"""The demo's picture, drawn from shapes so that the package holds nobody's photograph."""

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

_SIDE = 272
_ZOOM = 4  # drawn this much larger and then averaged, for smooth edges
_HORIZON = 188


class _Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image, self.pen = image, ImageDraw.Draw(image)

    def draw_polygon(self, color: str, *points: tuple[float, float]) -> None:
        self.pen.polygon([(x * _ZOOM, y * _ZOOM) for x, y in points], fill=color)

    def draw_box(self, color: str, x: float, y: float, width: float, height: float) -> None:
        self.draw_polygon(color, (x, y), (x + width, y), (x + width, y + height), (x, y + height))

    def draw_disc(self, color: str, x: float, y: float, radius: float) -> None:
        self.pen.circle((x * _ZOOM, y * _ZOOM), radius * _ZOOM, fill=color)

    def draw_text(self, color: str, x: float, y: float, size: int, text: str) -> None:
        font = ImageFont.load_default(size * _ZOOM)
        self.pen.text((x * _ZOOM, y * _ZOOM), text, color, font, stroke_width=1)


def draw_harbour() -> Float[np.ndarray, "272 272 3"]:
    """A harbour at dusk, in [0, 1]."""
    rng = np.random.default_rng(1)
    canvas = _Canvas(_draw_sky())
    for x, y, radius in rng.uniform((0, 0, 0.4), (_SIDE, 75, 0.9), (36, 3)):
        if x > 155 or y < 24:  # clear of the text
            canvas.draw_disc("#f4f1ff", x, y, radius)
    canvas.draw_disc("#fff0c2", 168, 116, 21)
    canvas.draw_text("#ffffff", 22, 24, 30, "pnpjax")
    canvas.draw_text("#e6dcf5", 24, 62, 11, "plug-and-play restoration")
    for color, height in (("#a8628a", 128), ("#6d4678", 148)):
        ridge = height + np.cumsum(rng.normal(0, 4.5, 35))
        ridge -= np.linspace(0, ridge[-1] - height, ridge.size)
        outline = zip(np.linspace(0, _SIDE, ridge.size), ridge, strict=True)
        canvas.draw_polygon(color, (0, _HORIZON), *outline, (_SIDE, _HORIZON))
    _draw_town(canvas, rng)
    _draw_lighthouse(canvas, 228)
    canvas.draw_box("#231d3f", 0, _HORIZON - 3, _SIDE, 3)
    canvas = _Canvas(_add_reflection(canvas.image))
    _draw_boat(canvas, 84, 243, 1.0)
    _draw_boat(canvas, 186, 219, 0.55)
    return np.asarray(canvas.image.reduce(_ZOOM), np.float32) / 255


def _draw_sky() -> Image.Image:
    heights = np.array([0, 60, 110, 150]) * _ZOOM
    colours = np.array([(20, 26, 76), (74, 58, 134), (222, 116, 126), (255, 200, 128)])
    column = np.stack([np.interp(np.arange(_SIDE * _ZOOM), heights, c) for c in colours.T], -1)
    return Image.fromarray(np.repeat(column[:, None].astype(np.uint8), _SIDE * _ZOOM, axis=1))


def _draw_town(canvas: _Canvas, rng: np.random.Generator) -> None:
    x = 2
    for wall in ("#c8553d", "#2f6f8f", "#e0a93b", "#3d8361", "#d9cbb8", "#9c3d54", "#47589c") * 2:
        columns, floors = int(rng.integers(2, 4)), int(rng.integers(3, 6))
        width, top = 7 * columns + 4, _HORIZON - 9 * floors - 6
        canvas.draw_box(wall, x, top, width, _HORIZON - top)
        canvas.draw_polygon(
            "#2b2142", (x - 1, top), (x + width / 2, top - 10), (x + width + 1, top)
        )
        for floor, column in np.ndindex(floors, columns):
            glass = "#ffeaa0" if rng.random() < 0.6 else "#231d3f"
            canvas.draw_box(glass, x + 3.5 + 7 * column, top + 3 + 9 * floor, 3.5, 5)
        x += width + 1
        if x > 180:
            return


def _draw_lighthouse(canvas: _Canvas, x: float) -> None:
    for band in range(7):
        top, half = 101 + 12 * band, 6 + 0.9 * band
        corners = (x - half, top), (x + half, top), (x + half + 0.9, top + 12)
        canvas.draw_polygon(
            "#c9352f" if band % 2 else "#f5efe6", *corners, (x - half - 0.9, top + 12)
        )
    canvas.draw_box("#fff3b0", x - 5, 88, 10, 11)
    canvas.draw_box("#231d3f", x - 9, 98, 18, 3)
    canvas.draw_polygon("#231d3f", (x - 8, 88), (x, 78), (x + 8, 88))


def _add_reflection(image: Image.Image) -> Image.Image:
    pixels, horizon = np.array(image), _HORIZON * _ZOOM
    for depth in range(len(pixels) - horizon):
        ripple = round((2 + depth / 22) * np.sin(3.2 * depth**0.62))
        mirrored = np.roll(pixels[horizon - 1 - round(1.25 * depth)], ripple, axis=0)
        pixels[horizon + depth] = 0.5 * mirrored + (8, 24, 52)
    return Image.fromarray(pixels)


def _draw_boat(canvas: _Canvas, x: float, y: float, size: float) -> None:
    for color, points in (
        ("#f7f2e8", [(1, -50), (24, -4), (1, -4)]),
        ("#f08a4b", [(-2, -43), (-2, -4), (-21, -4)]),
        ("#15122b", [(-25, -1), (27, -1), (19, 7), (-18, 7)]),
    ):
        canvas.draw_polygon(color, *[(x + size * a, y + size * b) for a, b in points])
