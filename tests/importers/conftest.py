import pytest
import xarray as xr

from flowmodes.cli import run


class Importer:
    """Runs `flowmodes import` in an empty working folder."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys
        self.summary = ""

    def __call__(self, *arguments, out="out.zarr"):
        status = run(["import", *map(str, arguments), "--out", out, "--overwrite"])
        self.summary, error = self.capsys.readouterr()
        assert status == 0, error
        return self.open(out)

    def open(self, store):
        return xr.open_zarr(self.folder / store, consolidated=False, chunks=None).load()

    def refusal(self, *arguments, out="refused.zarr"):
        """The error message, once it is certain that nothing was written."""
        before = sorted(self.folder.rglob("*"))
        assert run(["import", *map(str, arguments), "--out", out]) == 1
        assert sorted(self.folder.rglob("*")) == before
        return self.capsys.readouterr().err


@pytest.fixture
def importer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Importer(tmp_path, capsys)
