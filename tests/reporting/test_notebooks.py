from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
QUICK = "threads=1, report=False"
SMALL = {
    "forecast_and_sense": (
        f"small = dict({QUICK}, max_epochs=1, width=16); "
        "settings, decomposition = small, dict(report=False, model='pod', time_range=[None, 200])"
    ),
    "urban_beta_vae": f"settings = dict({QUICK}, max_epochs=2, stride=20)",
    "channel_ica": f"settings = dict({QUICK}, stride=13, starts=1)",
    "your_own_array": f"settings = dict({QUICK}, max_epochs=2)",
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all the notebooks, so that PyTorch is imported once."""
    manager = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    manager.start_kernel(cwd=str(tmp_path_factory.mktemp("notebooks")))
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_runs_and_shows_its_figures(file, kernel):
    notebook = nbformat.read(file, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    [parameters] = [cell for cell in code if "parameters" in cell.metadata.get("tags", [])]
    parameters.source = SMALL[file.stem]
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
    client = NotebookClient(notebook, kernel, timeout=600)
    client.execute()
    client.kc.stop_channels()
    for cell in code:
        pictures = [output for output in cell.outputs if "image/png" in output.get("data", {})]
        assert len(pictures) == ("plots." in cell.source.splitlines()[-1])
        assert "Warning" not in "".join(output.get("text", "") for output in cell.outputs)
