"""Telling fluorescence from IHC among the sources, and opening it."""

from dataclasses import dataclass, fields

from mihc_cli.qupath.entry_slide import framed, series_of
from mihc_cli.qupath.image_source import unwrap
from mihc_cli.slides.channel_file import COLOURS, ChannelFile, NoChannelError
from mihc_cli.slides.fluorescence import FluorescenceReader, FluorescenceSlide
from mihc_cli.slides.formats import TIFFS
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.slides.slide import Slide, reading
from mihc_cli.slides.tiff_reader import TiffReader
from mihc_cli.workflows.sources import SourceImage


@dataclass(frozen=True)
class FluorescenceImage(SourceImage):
    """A source that opens as its nuclear and marker channels."""

    nuclear: str = ""
    marker: str = ""
    marker_ratio: float = 1

    @staticmethod
    def of(image: SourceImage, nuclear: str, marker: str, marker_ratio: float = 1) -> "FluorescenceImage":
        source = {field.name: getattr(image, field.name) for field in fields(SourceImage)}
        return FluorescenceImage(**source, nuclear=nuclear, marker=marker, marker_ratio=marker_ratio)

    def open(self) -> FluorescenceSlide:
        reader = FluorescenceReader(_channel_file(self), self.nuclear, self.marker, self.marker_ratio)
        return FluorescenceSlide(self.name, reader, framed(self.entry, reader).frame if self.entry else None)


def open_ihc(image: SourceImage, nuclear: str) -> Slide:
    """Raise NotBrightfieldError for fluorescence. Three bright channels pass for colours, unless one is `nuclear`."""
    slide = image.open_brightfield()
    if isinstance(slide.reader, TiffReader) and nuclear.title() not in COLOURS:
        try:
            _channel_file(image).index_of(nuclear)
        except NoChannelError:
            return slide
        raise NotBrightfieldError(f"{image.name} has a channel called {nuclear}: it is fluorescence, not brightfield.")
    return slide


def _channel_file(image: SourceImage) -> ChannelFile:
    if image.path.suffix.lower() not in TIFFS:
        raise NoChannelError(f"{image.name} is not a multichannel TIFF. Export it from QuPath as OME-TIFF.")
    builders = (image.entry.builder, unwrap(image.entry.builder, image.name)[0]) if image.entry else ()
    channels = next((builder["metadata"].get("channels", ()) for builder in builders if "metadata" in builder), ())
    with reading(image.name):
        return ChannelFile(
            image.path, series_of(image.entry) if image.entry else 0, [each["name"] for each in channels]
        )
