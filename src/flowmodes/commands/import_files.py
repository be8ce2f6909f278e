"""`flowmodes import`: turn simulation or PIV files into a Zarr store."""

import argparse

DESCRIPTION = """\
Turn simulation or PIV files into a Zarr store, and summarise it.

  arrays  NetCDF (PALM, WRF), HDF5 (The Well, PDEBench), Zarr, .npy, .npz, MATLAB
  tables  CSV, ParaView CSV, Tecplot ASCII, COMSOL, DaVis, Dantec, TSI .vec, OpenPIV, PIVlab,
          OpenFOAM's sampled surfaces
  meshes  VTK, XDMF, EnSight, OpenFOAM cases, Nek5000 (pip install 'flowmodes[mesh]')

example:
  flowmodes import 'piv/*.dat' --out jet.zarr --dt 5e-4"""

OPTIONS = {
    "what to take": {
        "vars": ("u,v", "these variables only; a vector's name takes all its components"),
        "crop": ("x=0:5,y=-1:1", "coordinate ranges, ends included; time=10: works too"),
        "every": ("N", "every Nth snapshot"),
        "slice": ("z=0.5", "a plane through a mesh, or the nearest plane of a grid"),
        "grid": ("NXxNY", "resample onto a uniform grid, with NaN outside the mesh"),
    },
    "what the files do not say": {
        "dims": ("time,y,x", "the axes of the arrays, in order; also component, point, trajectory"),
        "shape": ("NY,NX", "the grid of flattened snapshots"),
        "order": ("C|F", "in flattened snapshots, x varies fastest (C) or y does (F)"),
        "columns": ("x,y,u,v", "the columns of the tables, in order"),
        "dt": ("STEP", "replace the times by steps of this size, such as 0.1 or '5e-4 s'"),
        "repeated": ("first|last", "the snapshot to keep where a time comes twice"),
    },
    "PIV": {
        "missing": ("VALUE", "vectors whose components all equal VALUE become missing"),
        "outliers": ("median", "replace vectors that fail the normalised median test"),
    },
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="flowmodes import",
        usage="flowmodes import SOURCE... --out STORE.zarr [OPTIONS]",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="files, folders or patterns")
    parser.add_argument("--out", required=True, metavar="STORE.zarr", help="the store to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing store")
    for title, options in OPTIONS.items():
        group = parser.add_argument_group(title)
        for name, (metavar, text) in options.items():
            action = "append" if name in ("vars", "crop") else "store"
            group.add_argument(f"--{name}", metavar=metavar, help=text, action=action)
    given = vars(parser.parse_intermixed_args(argv))
    for name in ("vars", "crop"):
        given[name] = given[name] and ",".join(given[name])

    from flowmodes.importers.pipeline import import_files
    from flowmodes.importers.summary import summarise

    import_files(**given)
    print(summarise(given["out"]))
