import pytest
from channel.planted import fit, planted_channel


@pytest.fixture(scope="package")
def planted(tmp_path_factory):
    return fit(planted_channel(), tmp_path_factory.mktemp("planted") / "run")


@pytest.fixture(scope="package")
def dns(tmp_path_factory):
    """A third of the bundled channel."""
    return fit(None, tmp_path_factory.mktemp("dns") / "run", stride=3, starts=2)
