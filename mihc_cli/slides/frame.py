"""QuPath's coordinate frame, which may be a cropped and rotated view of the file."""

from dataclasses import dataclass

from mihc_cli.slides.reader import Box


@dataclass(frozen=True)
class Frame:
    """A box of the file's full-resolution pixels, then turned clockwise by `turns` right angles."""

    box: Box
    turns: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return (self.box.height, self.box.width) if self.turns % 2 else (self.box.width, self.box.height)

    def corner(self) -> tuple[int, int]:
        """Return the place in the file of the frame's top-left corner."""
        x0, y0, x1, y1 = self.box
        return ((x0, y0), (x0, y1), (x1, y1), (x1, y0))[self.turns]

    def unturned(self, window: Box) -> Box:
        """Return a window of the frame along the file's axes, relative to `corner`."""
        for _ in range(self.turns):
            window = Box(window.y0, -window.x1, window.y1, -window.x0)
        return window

    def cropped(self, window: Box) -> "Frame":
        (x, y), (x0, y0, x1, y1) = self.corner(), self.unturned(window)
        return Frame(Box(x + x0, y + y0, x + x1, y + y1), self.turns)

    def turned(self, turns: int) -> "Frame":
        return Frame(self.box, (self.turns + turns) % 4)
