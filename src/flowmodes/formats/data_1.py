"""What a checkpoint of format 1 says of its data, in today's form."""

from typing import Any


def data_state(checkpoint: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """As `FlowDataModule.state` gives it."""
    return {key: checkpoint[key] for key in ("layout", "scaling", "fingerprint")}
