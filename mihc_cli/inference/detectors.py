"""The detector for a model of any method."""

from mihc_cli.inference.detector import Detector
from mihc_cli.inference.unmixer import Unmixer
from mihc_cli.networks.model import AnyModel, Model


def detector_for(model: AnyModel) -> Unmixer:
    if isinstance(model, Model):
        return Detector(model)
    from mihc_cli.inference.paper_detector import PaperDetector  # scikit-image is slow to import

    return PaperDetector(model)
