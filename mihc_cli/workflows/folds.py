"""Groups of images to hold out together."""

from collections.abc import Sequence

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import class_key
from mihc_cli.workflows.sources import SourceImage

BY_IMAGE = "image"
MOST_FOLDS = 5


def folds(images: Sequence[SourceImage], dotted: Sequence[SourceImage], key: str) -> dict[str, list[SourceImage]]:
    """Deal the groups that have a dotted image into folds. A group's undotted images are held out with it."""
    groups = [_group(image, key) for image in images]
    scored = sorted({group for image, group in zip(images, groups, strict=True) if image in dotted})
    if len(scored) < 2:
        raise MihcError(f"--hold-out {key} needs dotted regions in two groups or more, and all are in {scored[0]}.")
    dealt = [scored[start::MOST_FOLDS] for start in range(min(MOST_FOLDS, len(scored)))]
    return {", ".join(own): [i for i, group in zip(images, groups, strict=True) if group in own] for own in dealt}


def _group(image: SourceImage, key: str) -> str:
    if class_key(key) == BY_IMAGE:
        return image.stem
    metadata = image.entry.metadata if image.entry else {}
    values = {class_key(name): class_key(value) for name, value in metadata.items()}
    if value := values.get(class_key(key)):
        return value
    known = ", ".join([BY_IMAGE, *(name for name, value in metadata.items() if value.strip())])
    raise MihcError(f"{image.name} has no value for {key} in QuPath's project list. It can be held out by: {known}.")
