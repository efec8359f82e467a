"""The ways to shape the latent that the policy acts on."""

from core.factored.representations.base import Batch, Losses, Representation
from core.factored.representations.baselines import Expert, Supervised
from core.factored.representations.covik import CovIK
from core.factored.representations.maskedfd import MaskedFD

REPRESENTATIONS: dict[str, type[Representation]] = {
    "pixels": Representation,
    "expert": Expert,
    "supervised": Supervised,
    "covik": CovIK,
    "maskedfd": MaskedFD,
}

__all__ = ["REPRESENTATIONS", "Batch", "Losses", "Representation"]
