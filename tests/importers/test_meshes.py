import shutil
from pathlib import Path

import numpy as np
import pytest
from importers.flows import write

pv = pytest.importorskip("pyvista")


def velocity(t, points):
    x, y, z = np.asarray(points, dtype=float).T
    return np.column_stack([x + 2 * y + t, y - z, 0 * x])


def l_shape():
    """Triangles on the unit square without its upper right quarter."""
    lines = np.array([0, 0.1, 0.3, 0.5, 0.8, 1])
    square = pv.RectilinearGrid(lines, lines, [0.0])
    return square.extract_cells(square.cell_centers().points[:, :2].min(axis=1) < 0.5).triangulate()


def write_series(mesh, suffix="vtu"):
    for t in range(3):
        mesh["f_17"] = velocity(t, mesh.points)
        mesh.save(f"m{t + 9}.{suffix}")


def test_pvd_series_with_weights(importer):
    write_series(l_shape())
    entries = "".join(f'<DataSet timestep="{t / 2}" file="m{t + 9}.vtu"/>' for t in (2, 0, 1))
    write("m.pvd", f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>')
    dataset = importer(".")
    expected = (dataset.x + 2 * dataset.y).values + np.arange(3)[:, None]
    np.testing.assert_allclose(dataset["f_17_x"], expected)
    assert dataset["time"].values.tolist() == [0, 0.5, 1]
    assert dataset["cell_size"].sum() == pytest.approx(0.75)
    assert dataset["f_17_y"].velocity_component == "y"
    assert "model=pod" in importer.summary
    Path("m10.vtu").write_bytes(Path("m10.vtu").read_bytes()[:-300])
    assert "m10.vtu cannot be read" in importer.refusal("m.pvd")


def test_resampling_is_exact_for_a_linear_field_and_nan_outside(importer):
    write_series(l_shape(), "vtk")
    u = importer(".", "--grid", "11x6", "--vars", "f_17_x")["f_17_x"][1]
    assert u.shape == (6, 11)
    expected = (2 * u.y + u.x + 1).where((u.x < 0.51) | (u.y < 0.51))
    np.testing.assert_allclose(u, expected.transpose("y", "x"), atol=1e-6)


def test_time_values_inside_the_files_and_a_structured_grid(importer):
    for name, t in (("a", 2.0), ("b", 1.0)):
        mesh = pv.RectilinearGrid([0.0, 1, 3], [0.0, 2], [0.0])
        mesh["U"], mesh.field_data["TimeValue"] = velocity(t, mesh.points), [t]
        mesh.save(f"{name}.vtr")
    dataset = importer(".")
    assert dataset["U_x"].values.tolist() == [[[1, 2, 4], [5, 6, 8]], [[2, 3, 5], [6, 7, 9]]]


def test_slice(importer):
    write_series(pv.ImageData(dimensions=(4, 3, 3)).cast_to_unstructured_grid())
    v = importer(".", "--slice", "z=0.25")["f_17_y"]
    np.testing.assert_allclose(v[0], np.tile([[-0.25], [0.75], [1.75]], 4))
    assert importer(".", "--slice", "z=0")["f_17_y"].shape == (3, 3, 4)
    assert "runs from 0 to 2" in importer.refusal("*.vtu", "--slice", "z=7")


def test_an_absurd_mesh_is_refused(importer):
    write(
        "a.vtk", "# vtk DataFile Version 3.0\na\nASCII\nDATASET POLYDATA\nPOINTS 9000000000 float\n"
    )
    assert "the limit is" in importer.refusal("a.vtk")


def write_foam(name, kind, body):
    head = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {Path(name).name}; }}\n"
    write(f"case/{name}", head + body + "\n")


def foam_list(items):
    text = ("(" + " ".join(map(str, i)) + ")" if np.ndim(i) else str(i) for i in items)
    return f"{len(items)}\n(\n" + "\n".join(text) + "\n)"


def test_openfoam_case(importer):
    # Three cells in a row, 1, 2 and 4 long; the corners of section i are 4i to 4i + 3.
    points = [(x, y, z) for x in (0, 1, 3, 7) for y, z in ((0, 0), (1, 0), (1, 1), (0, 1))]
    faces, owner = [(4, 5, 6, 7), (8, 9, 10, 11), (3, 2, 1, 0), (12, 13, 14, 15)], [0, 1, 0, 2]
    for cell in range(3):
        ring = [4 * cell + corner for corner in (0, 1, 2, 3, 0)]
        faces += [(ring[i], ring[i + 1], ring[i + 1] + 4, ring[i] + 4) for i in range(4)]
        owner += [cell] * 4
    write_foam("constant/polyMesh/points", "vectorField", foam_list(points))
    write_foam(
        "constant/polyMesh/faces",
        "faceList",
        foam_list(faces).replace("\n(", "\n4(").replace("4(", "(", 1),
    )
    write_foam("constant/polyMesh/owner", "labelList", foam_list(owner))
    write_foam("constant/polyMesh/neighbour", "labelList", foam_list([1, 2]))
    write_foam(
        "constant/polyMesh/boundary",
        "polyBoundaryMesh",
        "1 ( w { type wall; nFaces 14; startFace 2; } )",
    )
    write_foam("system/controlDict", "dictionary", "")
    for time in ("0", "1e-05", "2", "10"):
        values = foam_list([(float(time), cell, 0) for cell in range(3)])
        field = "uniform (0 0 0)" if time == "0" else f"nonuniform List<vector> {values}"
        body = f"dimensions [0 1 -1 0 0 0 0];\ninternalField {field};\n"
        write_foam(f"{time}/U", "volVectorField", body + "boundaryField { w { type noSlip; } }")
    dataset = importer("case")
    np.testing.assert_allclose(dataset["time"], [1e-5, 2, 10])
    np.testing.assert_allclose(dataset["U_x"][:, 0], [1e-5, 2, 10])
    np.testing.assert_allclose(dataset["cell_size"], [1, 2, 4])
    np.testing.assert_allclose(dataset["x"], [0.5, 2, 5])
    for folder in ("constant", "0", "1e-05", "2", "10"):
        shutil.copytree(f"case/{folder}", f"split/processor0/{folder}")
    shutil.copytree("case/system", "split/system")
    Path("split/constant").mkdir()
    assert importer("split").equals(dataset)
    shutil.rmtree("case/system")
    assert importer("case").equals(dataset)
    Path("case/2/U").write_text(Path("case/2/U").read_text()[:-60])
    assert "2/U" in importer.refusal("case")


@pytest.mark.parametrize("binary", [False, True])
def test_a_truncated_legacy_file_is_named(importer, binary):
    mesh = l_shape()
    mesh.clear_data()
    mesh["U"] = velocity(0, mesh.points)
    mesh.save("a.vtk", binary=binary)
    np.testing.assert_allclose(importer("a.vtk")["U_y"][0], mesh.points[:, 1], rtol=1e-6)
    Path("a.vtk").write_bytes(Path("a.vtk").read_bytes()[:-60])
    assert "a.vtk cannot be read" in importer.refusal("a.vtk")


@pytest.mark.parametrize("hidden", ["points", "cells"])
def test_hidden_points_and_cells_are_missing(importer, hidden):
    mesh = pv.ImageData(dimensions=(6, 5, 1)).cast_to_structured_grid()
    mesh.point_data["p"], mesh.cell_data["c"] = np.arange(30.0), np.arange(20.0)
    # The point at x = y = 2, or the four cells around it.
    if hidden == "points":
        mesh.hide_points([14])
    else:
        mesh.hide_cells([6, 7, 11, 12], inplace=True)
    mesh.save("a.vts")
    for name, count, gaps in (("p", 30, [14]), ("c", 20, [6, 7, 11, 12])):
        expected = np.where(np.isin(range(count), gaps), np.nan, range(count))
        np.testing.assert_array_equal(importer("a.vts", "--vars", name)[name].values.flat, expected)


def test_a_two_component_vector_lies_in_its_plane(importer):
    mesh = pv.ImageData(dimensions=(3, 1, 2))
    mesh["flow"] = mesh.points[:, [0, 2]]
    mesh.save("a.vti")
    w = importer("a.vti")["flow_z"]
    assert w.values.tolist() == [[[0, 0, 0], [1, 1, 1]]]
    assert w.velocity_component == "z"


def test_xdmf_with_a_file_for_each_time_and_the_ending_xmf(importer):
    def item(values, shape):
        return f'<DataItem Dimensions="{shape}" Format="XML">{values}</DataItem>'

    for t in (1, 2):
        grid = (
            f'<Time Value="{t / 4}"/><Topology TopologyType="3DRectMesh" Dimensions="1 2 2"/>'
            f'<Geometry GeometryType="VXVYVZ">{item("0 1", 2) * 2}{item(0, 1)}</Geometry>'
            f'<Attribute Name="p" Center="Node">{item(f"1 2 3 {t}", "1 2 2")}</Attribute>'
        )
        write(f"a{t}.xmf", f'<Xdmf Version="2.0"><Domain><Grid>{grid}</Grid></Domain></Xdmf>')
    dataset = importer(".")
    assert dataset["p"].values.tolist() == [[[1, 2], [3, 1]], [[1, 2], [3, 2]]]
    assert dataset["time"].values.tolist() == [0.25, 0.5]
