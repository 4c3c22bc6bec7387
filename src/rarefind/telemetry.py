"""The telemetry opt-outs of rarefind's dependencies."""

import os
import sys

_OPT_OUT_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime: usage events and a persistent device id.
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface_hub, transformers: environment details.
    "HF_XET_TELEMETRY_ENABLED": "0",  # hf-xet, which deltalake also bundles: transfer statistics.
}


def disable_telemetry() -> None:
    """Set the opt-out variables, which each library reads once, when it is imported.

    `rarefind/__init__.py` calls this, so it also runs in a cluster worker that loads a task.
    """
    os.environ.update(_OPT_OUT_VARIABLES)
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
