"""The tables of particular programs: Dantec, DaVis, PIVlab, COMSOL, Tecplot and OpenFOAM."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from importers.flows import X, Y, as_text, assert_is_flow, record, rows, write

from flowmodes.importers import text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_windows_text(importer, encoding):
    table = "x(µm)\ty [µm]\tu [µm/s]\tv(°C)\r\n" + as_text(rows(), "\t")
    Path("a.txt").write_bytes(table.encode(encoding))
    dataset = importer(".")
    assert_is_flow(dataset, 1)
    assert [dataset[name].units for name in "xuv"] == ["µm", "µm/s", "°C"]


@given(st.text("xT [(/µ°²éω速′−", max_size=30), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, title, encoding):
    path, content = tmp_path_factory.getbasetemp() / "a.txt", f"{title}\n1;2\n"
    path.write_bytes(content.encode(encoding))
    assert text.load(path).decode() == content


def test_dantec_positions_times_and_status(importer):
    names = "x\ty\tx (pix)[pix]\ty (pix)[pix]\tx (mm)[mm]\ty (mm)[mm]\tU[m/s]\tV[m/s]\tStatus"
    index = np.indices((5, 7)).reshape(2, -1).T[:, ::-1]
    for t, stamp in enumerate(["0.11", "0,12", "#3, 0.13"]):
        status = np.pad([1, 4, 16, 20], (0, 31))
        body = as_text(np.column_stack([index, 16 * index + 7.5, rows(t), status]), "\t")
        head = f">>*HEADER*<<\nFileID:DSExport.TAB\nTimeStamp:{stamp}\n"
        write(f"Export.{t}.txt", f"{head}>>*DATA*<<\n{names}\n{body}")
    dataset, expected = importer("."), record()[0]
    expected[:, 0, [0, 1, 3]] = np.nan
    np.testing.assert_array_equal(dataset["U"], expected)
    np.testing.assert_array_equal(dataset["x"], X)
    assert dataset["time"].values.tolist() == [0.11, 0.12, 0.13]
    assert (set(dataset.data_vars), dataset["x"].units) == ({"U", "V"}, "mm")


def test_a_stress_and_a_status_of_another_program_are_fields(importer):
    write("a.csv", "x,y,xx,Status\n" + as_text(rows()))
    assert_is_flow(importer("a.csv"), 1, ["xx", "Status"])


@pytest.mark.parametrize(
    ("header", "masked"),
    [
        ('#DaVis 8.1.6 2D-vector 32 7 5 "position" "mm" "position" "mm" "velocity" "m/s"', True),
        ('VARIABLES = "x", "y", "Vx", "Vy"\nZONE T="Frame 0", I=7, J=5', True),
        ('"x" "y" "Velocity u" "Velocity v"', False),
    ],
)
def test_zero_vectors_are_masked_only_in_davis(importer, header, masked):
    table = rows()
    table[3, 2:], table[4, 2] = 0, 0
    write("a.dat", f"{header}\n{as_text(table, ' ')}")
    u = min(importer("a.dat").data_vars.items())[1].values.ravel()
    np.testing.assert_array_equal(u[3:5], [np.nan if masked else 0, 0])


@pytest.mark.parametrize(
    ("title", "times"),
    [
        ("# Time = {}", [0.5, 1, 1.5]),
        ("% t={} s, dt=0.001", [0.5, 1, 1.5]),
        ("Exposure time: {}", [0, 1, 2]),
        ("Time: 12:{}", [0, 1, 2]),
        ("T = {}", [0, 1, 2]),
    ],
)
def test_a_time_in_the_header(importer, title, times):
    for t in range(3):
        write(f"f{t}.csv", f"{title.format((t + 1) / 2)}\nx,y,u,v\n{as_text(rows(t))}")
    assert importer(".")["time"].values.tolist() == times


def comsol(separator, stamps):
    names = [f"{name} (m/s) @ {stamp}" for stamp in stamps for name in "uv"]
    table = np.hstack([rows()[:, :2], *(rows(t)[:, 2:] for t in range(len(stamps)))])
    head = f"% Nodes:{separator}35\n% Length unit:{separator}mm\n"
    return f"{head}% {separator.join(['x', 'y', *names])}\n{as_text(table, separator)}"


@pytest.mark.parametrize(("separator", "count"), [(",", 3), ("   ", 600), (" ", 2)])
def test_comsol_columns_are_snapshots(importer, separator, count):
    write("a.txt", comsol(separator, [f"t={t / 4:g}" for t in range(count)]))
    dataset = importer(".")
    assert_is_flow(dataset, count)
    np.testing.assert_array_equal(dataset["time"], np.arange(count) / 4)
    assert (dataset["x"].units, dataset["u"].units) == ("mm", "m/s")


def test_a_comsol_sweep_gives_a_store_for_each_setting(importer):
    write("a.csv", comsol(",", [f"t={t}, Re={re}" for re in (40, 50) for t in (0, 1)]))
    importer("a.csv")
    second = importer.open("out.zarr/out_1.zarr")
    np.testing.assert_array_equal(second["u"], record(4)[0][2:])
    assert second.parameters == "Re=50"


def test_columns_that_were_not_asked_for_cannot_block(importer):
    body = as_text(rows()).replace("\n", ",1,2\n")
    write("a.csv", "x,y,u,v,q,q\n" + body[:-2] + "#DIV/0!\n")
    assert "--columns" in importer.refusal("a.csv")
    assert_is_flow(importer("a.csv", "--vars", "u,v"), 1)


TECPLOT = 'VARIABLES = "x" "y" "u" "v"\n'


def test_tecplot_text_geometry_and_times_in_titles(importer):
    content = TECPLOT + 'TEXT X=10, Y=90, T="zone 1"\n'
    for t in range(3):
        content += f'ZONE T="t={t / 2}", I=7, J=5\n{as_text(rows(t), " ")}'
        content += 'TEXT\nX=5, Y=5, T="a"\n' if t else "GEOMETRY T=LINE\n1\n2\n0 0\n1 1\n"
    write("a.dat", content)
    dataset = importer("a.dat")
    assert_is_flow(dataset)
    assert dataset["time"].values.tolist() == [0, 0.5, 1]


def test_tecplot_cell_centred_variables_in_ordered_zones(importer):
    x, y = np.meshgrid(np.append(X, 2.5) - 0.25, np.append(Y, 3.25) - 0.125)
    zone = "ZONE I=8, J=6, DATAPACKING=BLOCK, VARLOCATION=([3]=CELLCENTERED)\n"
    write("a.dat", TECPLOT + zone + as_text([x.flat, y.flat, rows()[:, 2], (x + y).flat], " "))
    dataset = importer("a.dat")
    assert_is_flow(dataset, 1, ["u"])
    np.testing.assert_allclose(dataset["v"][0], X + Y[:, None])
    np.testing.assert_allclose(importer("a.dat", "--vars", "v")["v"][0], x + y)


def test_tecplot_cell_centred_variables_on_shared_elements(importer):
    zone = "ZONE N=5, E=2, ZONETYPE=FEQUADRILATERAL, VARLOCATION=([3-4]=CELLCENTERED)"
    first = f"{zone}\n0 2 2 0 5\n0 0 2 2 4\n1 2\n3 4\n1 2 3 4\n2 5 3 3\n"
    second = f"{zone}, VARSHARELIST=([1,2]=1), CONNECTIVITYSHAREZONE=1, PASSIVEVARLIST=[4]\n5 6\n"
    write("a.dat", TECPLOT + first + second)
    dataset = importer("a.dat")
    assert (dataset["x"].values.tolist(), dataset["y"].values.tolist()) == ([1, 3], [1, 2])
    assert dataset["u"].values.tolist() == [[1, 2], [5, 6]]
    assert dataset["v"][1].isnull().all()


def foam_list(table):
    items = (f"({' '.join(map(str, row))})" if np.ndim(row) else str(row) for row in table)
    return f"\n{len(table)}\n(\n" + "\n".join(items) + "\n)\n"


def test_openfoam_sampled_surfaces(importer):
    for t, time in enumerate(["0.5", "2", "10"]):
        table = np.insert(rows(t), [2, 4], 0, axis=1)
        write(f"s/{time}/mid/faceCentres", foam_list(table[:, :3]))
        write(f"s/{time}/mid/vectorField/U.air", foam_list(table[:, 3:]))
        write(f"s/{time}/mid/scalarField/p", "FoamFile\n{\nversion 2.0;\n}\n35{1.5}\n// end")
    dataset = importer("s")
    assert_is_flow(dataset, names=["U.air_x", "U.air_y"])
    assert (dataset["p"] == 1.5).all()
    assert dataset["time"].values.tolist() == [0.5, 2, 10]
    shutil.copytree("s/2/mid", "s/2/top")
    assert importer(importer.refusal("s").split("'")[1]).equals(dataset)
    write("s/2/mid/vectorField/U.air", foam_list(table[:, 3:])[:-30])
    assert "truncated" in importer.refusal("s/*/mid")


def test_a_sampled_surface_is_weighted_by_its_faces(importer):
    write("1/points", foam_list([(0, 0, 0), (2, 0, 0), (2, 2, 0), (0, 2, 0), (5, 4, 0)]))
    write("1/faces", "2(4(0 1 2 3) 3(1 4 2))")
    write("1/faceCentres", foam_list([(1, 1, 0), (3, 2, 0)]))
    write("1/scalarField/p", foam_list([7, 8]))
    assert importer("1")["cell_size"].values.tolist() == [4, 3]
    write("1/scalarField/p", foam_list(range(5)))
    assert importer("1")["cell_size"].values.tolist() == [1, 2, 2, 1, 1]
