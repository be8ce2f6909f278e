"""Which reader a file belongs to, and what to export in place of a format that has none."""

import re
from pathlib import Path

from flowmodes.importers.text import holds_numbers

# Files that list other files, outermost first. In a folder they stand for those files.
INDEXES = [
    {".pvd", ".series", ".nek5000", ".case", ".xdmf", ".xmf"},
    {".vtm"},
    {".pvtu", ".pvtr", ".pvti", ".pvts", ".pvtp"},
]
_FAMILIES = {
    "arrays": {".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".hdf", ".npy", ".npz", ".mat"},
    "tables": {".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".raw", ".xy", ".tec", ".plt"},
    "meshes": {".vtk", ".vtu", ".vtp", ".vts", ".vtr", ".vti", ".vtkhdf", ".foam"}.union(*INDEXES),
}
ENDINGS = {ending: name for name, endings in _FAMILIES.items() for ending in endings}
NEK_FIELD = re.compile(r"\.f\d{5,}|\.fld\d*")
NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05")

# A format, by its endings or its first bytes, and the way to one that is read.
_UNREAD = [
    (r"vc7|im7|imx|ims|set", b"", "a DaVis file", "Export the vectors as text or Tecplot .dat"),
    (r"szplt", rb"#!(TDV|SZPLT)", "binary Tecplot", "Write it as Tecplot ASCII"),
    (r"(cas|dat)\.(h5|gz)|cas|cdat", b"", "a Fluent file", "Export it as EnSight Gold or ASCII"),
    (r"res|trn", b"", "a CFX result", "Export it as EnSight Gold or CSV"),
    (r"simh?", b"", "a STAR-CCM+ file", "Export it as EnSight Gold or a CSV table"),
    (r"mph", b"", "a COMSOL model", "Export its data as a spreadsheet or VTK"),
    (r"cgns|exo|ex2", b"", "a CGNS or Exodus mesh", "Save it from ParaView as a .pvd series"),
    (r"gri?b2?", b"", "GRIB", "Convert it to NetCDF, as with `cdo -f nc copy`"),
    (r"h4|hdf4", rb"\x0e\x03\x13\x01", "HDF4", "Convert it to HDF5 with h4toh5"),
    (r"xls[xmb]?|ods", b"", "a workbook", "Save the sheet as CSV"),
    (r"pkl|pickle|pth?", b"", "a Python pickle", "Save plain arrays with np.savez"),
    ("", rb"# Created by Octave", "Octave's own format", "Save it with `save -v7`"),
    (r"zip|tar|t?gz|bz2|xz|7z|rar", b"", "an archive", "Unpack it"),
    (r"tiff?|bmp|cine", b"", "a camera image", "Export the vectors that PIV software finds in it"),
    ("", rb"version https://git-lfs", "a Git LFS pointer", "Fetch it with `git lfs pull`"),
]


def first_bytes(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(32)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _is_openfoam_case(path: Path) -> bool:
    return any((path / part / "constant" / "polyMesh").is_dir() for part in ("", "processor0"))


def surface_of(field: Path) -> Path:
    """The folder with the geometry of a field that OpenFOAM sampled."""
    return field.parent.parent if field.parent.name.endswith("Field") else field.parent


def family(path: Path) -> str | None:
    """The module that reads a file or folder, if its name or its first bytes tell."""
    if path.is_dir():
        return "arrays" if is_zarr(path) else "meshes" if _is_openfoam_case(path) else None
    if known := "meshes" if NEK_FIELD.fullmatch(path.suffix) else ENDINGS.get(path.suffix.lower()):
        return known
    if (surface_of(path) / "faceCentres").is_file():
        return None if path.name in ("faceCentres", "faces", "points") else "surfaces"
    # WRF and PALM give their NetCDF files no ending.
    return "arrays" if first_bytes(path).startswith((*NETCDF, b"\x89HDF")) else None


def unread(path: Path) -> str | None:
    """What to tell the owner of a file in a known format that has no reader."""
    start, name = first_bytes(path), path.name.lower()
    for endings, magic, what, advice in _UNREAD:
        # Someone's own table may have any ending.
        named = start and re.search(rf"\.({endings})$", name) and not holds_numbers(path)
        if named or (magic and re.match(magic, start)):
            return f"{path} is {what}, which flowmodes does not read. {advice}."
    return None
