import pytest
from flows import estimator_of, fit, forecaster_of, street


@pytest.fixture(scope="session")
def flow():
    return street()


@pytest.fixture(scope="session")
def run(flow, tmp_path_factory):
    return fit(flow, tmp_path_factory.mktemp("run"), model="pod", latent_dim=2)


@pytest.fixture(scope="session")
def forecaster(run, tmp_path_factory):
    return forecaster_of(
        run, tmp_path_factory.mktemp("forecaster"), max_epochs=8, lr=2e-2, noise=0.2
    )


@pytest.fixture(scope="session")
def estimator(run, tmp_path_factory):
    """From the pressure at one point, which sees the first wave alone."""
    out, sensors = tmp_path_factory.mktemp("estimator"), [{"x": 2.1, "y": 0.5, "variable": "p"}]
    return estimator_of(run, out, positions=sensors, max_epochs=4)
