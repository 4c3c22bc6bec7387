"""The report view for sequences: excerpts with salient tokens, and each topic's top terms."""

from typing import Any, cast

import numpy as np

from rarefind.kinds.sequence.events import TokenEventLocation
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import Detection

N_TERMS = 7
LEGEND = ()


def build_detection_context(detection: Detection, colour: str) -> dict[str, Any]:
    location = cast(TokenEventLocation, detection.location)
    words = [token.rstrip() for token in location.tokens]
    separators = [token[len(word) :] for token, word in zip(location.tokens, words, strict=True)]
    opacities = np.rint(60 * location.saliency).astype(int).tolist()
    return {"excerpt": location, "tokens": list(zip(words, separators, opacities, strict=True))}


def build_topic_context(model: EventModel, topic_index: int) -> dict[str, Any]:
    terms = model.get_top_terms(topic_index, N_TERMS)
    return {
        "terms": [
            (term, probability, probability / max(probability for _, probability in terms))
            for term, probability in terms
        ]
    }
