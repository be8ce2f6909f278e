import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from importers.flows import X, Y, as_text, assert_is_flow, record, rows, write, write_series

from flowmodes.importers.grid import from_points


def semicolons(text):
    return text.replace(",", ";")


def below_header(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


SPELLINGS = {
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t").replace("\n", "\t\n"),
    "aligned tabs": lambda text: text.replace(",", "\t\t"),
    "spaces": lambda text: "# " + text.replace(",", "   ").replace("\n", "\n  "),
    "comma and space": lambda text: text.replace(",", ", "),
    "decimal commas": lambda text: semicolons(text).replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).replace(".", ","),
    "title": lambda text: "Run 12, 2024\n7 5\n\n" + text,
    "units row": below_header("mm,mm,m/s,m/s"),
    "empty rows": lambda text: below_header("")(text) + ",,,\n  \n# end\n",
    "label column": lambda text: text.replace("\n", ",fine\n").replace("fine", "note", 1),
    "typographic minus": lambda text: text.replace("-", "−"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_result(importer, spelling):
    write("a.csv", SPELLINGS[spelling]("x,y,u,v\n" + as_text(rows())))
    assert_is_flow(importer("a.csv"), 1)


def test_y_fastest_rounded_coordinates_and_units_in_names(importer):
    x = np.arange(9) / 3
    for t in range(2):
        table = rows(t, x=x).reshape(5, 9, 4).transpose(1, 0, 2).reshape(-1, 4)
        table[:, 0] = [round(value, 4 + row % 2) for row, value in enumerate(table[:, 0])]
        write(f"r{t}.dat", "x[mm]\ty[mm]\tU[m/s]\tdu/dx (1/s)\t\n" + as_text(table, "\t"))
    dataset = importer(".")
    np.testing.assert_array_equal(dataset["U"], record(2, x=x)[0])
    np.testing.assert_allclose(dataset["x"], x, atol=1e-4)
    assert [dataset[name].units for name in ("x", "U", "du_dx")] == ["mm", "m/s", "1/s"]


@given(st.integers(2, 9), st.integers(2, 9), st.floats(1, 2), st.integers(0, 99))
def test_any_row_order_finds_a_stretched_grid(nx, ny, stretch, seed):
    x, y = np.meshgrid(np.cumsum(stretch ** np.arange(nx)), np.arange(ny) * 1e-2)
    rng = np.random.default_rng(seed)
    order, values = rng.permutation(nx * ny), rng.normal(size=(ny, nx))
    jitter = rng.choice([0, 1e-7], nx * ny)
    place = from_points(Path(), {"x": x.ravel()[order] + jitter, "y": y.ravel()[order]}, {})
    np.testing.assert_array_equal(place(values.ravel()[order]), values)


def test_rows_may_come_in_another_order_in_each_file(importer):
    rng = np.random.default_rng(0)
    points = rng.random((30, 2))
    for t in range(3):
        write(f"grid/{t}.csv", "x,y,u,v\n" + as_text(rng.permutation(rows(t))))
        table = np.column_stack([points, points[:, 0] + t])
        write(f"cloud/{t}.csv", "x,y,u\n" + as_text(rng.permutation(table)))
    assert_is_flow(importer("grid"))
    cloud = importer("cloud")
    np.testing.assert_allclose(cloud["u"], cloud["x"].values + np.arange(3)[:, None])


def test_points_left_out_of_a_grid_are_missing(importer):
    write("a.csv", "x,y,u,v\n" + as_text(np.delete(rows(), [8, 9], axis=0)))
    assert np.argwhere(importer("a.csv")["u"][0].isnull().values).tolist() == [[1, 1], [1, 2]]


def test_paraview_coordinates_are_found_by_name(importer):
    table = np.random.default_rng(0).random((20, 6)).round(5)
    table[:, 5] = 0
    write("v0.1.csv", '"U:0","U:1","p","Points:0","Points:1","Points:2"\n' + as_text(table))
    dataset = importer(".")
    assert dataset["U_1"].dims == ("time", "point")
    for column, name in enumerate(["U_0", "U_1", "p", "x", "y"]):
        np.testing.assert_array_equal(dataset[name].squeeze(), table[:, column])


@pytest.mark.parametrize(
    ("header", "separator", "names"),
    [
        (
            '#DaVis 8.1.6 2D-vector 32 7 5 "position" "mm" "position" "mm" "velocity" "m/s"',
            "\t",
            "uv",
        ),
        (
            '#DaVis 10.x 2C vector field 4 7 5 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"',
            ";",
            ["Vx", "Vy"],
        ),
    ],
)
def test_davis(importer, header, separator, names):
    body = as_text(rows(y=Y[::-1]), separator).replace(".", ",")
    write("B1.txt", f"{header}\n{body}")
    dataset = importer("B1.txt")
    assert_is_flow(dataset, 1, names)
    assert dataset[names[0]].units == "m/s"
    write("B1.txt", header + "\n" + "".join(body.splitlines(True)[:28]))
    assert "28 rows, but its header declares 35" in importer.refusal("B1.txt")


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("# x y u v flags mask", [0, 0], [1, 0]),
        ("# x y u v flags mask", [0, 0], [0, 1]),
        ("", [0], [1]),
        ('"x [m]" "y [m]" "u [m/s]" "v [m/s]" "Vector type [-]"', [2], [0]),
        ('VARIABLES = "x", "y", "u", "v", "isNaN"\nZONE I=7, J=5', [0], [1]),
        ('VARIABLES = "x", "y", "u", "v", "isValid"\nZONE I=7, J=5', [1], [0]),
        (
            'TITLE="C:\\zone a" VARIABLES="X mm", "Y mm", "u m/s", "v m/s", "CHC", ZONE I=7',
            [4],
            [-1],
        ),
    ],
)
def test_flagged_vectors_become_missing(importer, header, good, bad):
    flags = np.tile(good, (35, 1))
    flags[9] = bad
    body = as_text(np.hstack([rows(), flags]), " ")
    write(
        "a.vec", f"{header.replace('ZONE I=7, J=5', 'ZONE I=7').replace('I=7', 'I=7, J=5')}\n{body}"
    )
    dataset, expected = importer("a.vec"), record(1)[1]
    expected[0, 1, 2] = np.nan
    np.testing.assert_array_equal(dataset["v"], expected)
    assert set(dataset.data_vars) == {"u", "v"}


def test_openfoam_raw_with_a_file_for_each_field_and_time(importer):
    for t, folder in enumerate(["0.5", "2", "10"]):
        table = np.insert(rows(t), 2, 0.02, axis=1)
        head = "# U FACE_DATA 35\n#  x  y  z  "
        write(f"s/{folder}/U_z.raw", head + "U_x  U_y\n" + as_text(table, " "))
        write(f"s/{folder}/p_z.raw", head + "p\n" + as_text(table[:, :4], " "))
    dataset = importer("s")
    assert_is_flow(dataset, names=("U_x", "U_y"))
    assert_is_flow(dataset, names=("p",))
    assert dataset["time"].values.tolist() == [0.5, 2, 10]
    assert set(importer("s", "--vars", "U").data_vars) == {"U_x", "U_y"}


def test_one_table_with_a_time_column(importer):
    table = np.vstack([np.insert(rows(t), 0, t / 4, axis=1) for t in range(3)])
    write("all.csv", "t,x,y,u,v\n" + as_text(np.random.default_rng(0).permutation(table)))
    dataset = importer("all.csv")
    assert_is_flow(dataset)
    assert dataset["time"].values.tolist() == [0, 0.25, 0.5]
    write("all.csv", "case,x,y,u,v\n" + as_text(table))
    assert "several times" in importer.refusal("all.csv")


def test_temperature_is_not_time(importer):
    write("a.csv", "x,y,u,T\n" + as_text(np.column_stack([rows()[:, :3], 300 + rows()[:, 1]])))
    assert importer("a.csv")["T"].shape == (1, 5, 7)


def test_dates_order_the_files_unless_ambiguous(importer):
    for t, name in enumerate("cab"):
        body = as_text(rows(t)).replace("\n", f",2024-02-0{t + 1} 12:00\n")
        write(f"{name}.csv", "x,y,u,v,time\n" + body)
    dataset = importer(".")
    assert_is_flow(dataset)
    assert dataset["time"][0] == np.datetime64("2024-02-01T12:00")
    write("a.csv", "x,y,u,v,time\n" + as_text(rows()).replace("\n", ",01/02/2024\n"))
    assert "01/02/2024" in importer.refusal("*.csv")


def test_coordinates_in_a_file_of_their_own(importer):
    write("MESH.dat", "x y\n" + as_text(rows()[:, :2], " "))
    for t in range(3):
        write(f"Res{t}.dat", "u v\n" + as_text(rows(t)[:, 2:], " "))
    assert_is_flow(importer("."))


def test_unnamed_columns_need_names_unless_usual(importer):
    write("a.txt", as_text(rows()[:, [2, 3, 0, 1]], " "))
    assert "--columns" in importer.refusal("a.txt")
    assert_is_flow(importer("a.txt", "--columns", "u,v,x,y"), 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-12], "line 36"),
        (lambda text: text.replace("\n0,2.5,", "\n2.5,"), "line 18: 3 values"),
        (lambda text: text.replace("\n0,2.5,", "\n0,about 2.5,"), "line 18: 'about 2.5'"),
        (lambda text: text.replace("\n-1,2,", "\nabout -1,2,"), "line 2: 'about -1'"),
        (lambda text: text.replace("\n0,2.5,", '\n0,"1,234",'), "'1,234' is not a plain number"),
        (lambda text: text.replace("\n-1,2,", "\n#DIV/0!,2,"), "line 2: '#DIV/0!'"),
        (lambda text: text.replace("\n0,2.5,", "\n,2.5,"), "x is missing"),
        (lambda text: text.replace(".", ","), "names 4 columns"),
        (lambda text: "".join(text.splitlines(True)[:29]), "truncated or on another grid"),
        (lambda text: text.replace("\n2,", "\n2.2,"), "another grid"),
        (lambda text: text.replace("u,v", "u,w"), "--vars"),
        (lambda text: text.replace("u,v", "U,V"), "holds U, V"),
        (lambda text: "", "no rows"),
        (lambda text: text.encode("utf-16-le").decode(), "UTF-8"),
    ],
)
def test_a_damaged_file_is_named(importer, damage, message):
    write_series(["f0.csv", "f1.csv", "f2.csv"])
    write("f1.csv", damage(Path("f1.csv").read_text()))
    error = importer.refusal(".")
    assert "f1.csv" in error
    assert message in error


TECPLOT = 'TITLE = "a=1, 2"\nVARIABLES = "x"\n"y"\n"u" "v"\n'


def wrapped(values):
    return as_text(np.array_split(values.ravel(), 28), " ")


def test_tecplot_times_order_the_files(importer):
    for t, name in enumerate(["b1", "b0", "a7"]):
        zone = f'ZONE T="z", I=7, J=5\n STRANDID=1, SOLUTIONTIME={t / 2}\n'
        write(f"{name}.dat", TECPLOT + zone + as_text(rows(t), " "))
    dataset = importer(".")
    assert_is_flow(dataset)
    assert dataset["time"].values.tolist() == [0, 0.5, 1]


def test_tecplot_zones_in_block_order_share_coordinates(importer):
    text = TECPLOT + "ZONE I=7, J=5, DATAPACKING=BLOCK\n" + wrapped(rows().T)
    for t in (1, 2):
        text += "zone i=7, j=5, f=block, varsharelist=([1-2])\n" + wrapped(rows(t).T[2:])
    write("a.dat", text)
    assert_is_flow(importer("a.dat"))
    write("a.dat", text[:-40])
    assert "truncated" in importer.refusal("a.dat")


def test_tecplot_zones_side_by_side_are_one_snapshot(importer):
    zones = [f"ZONE I=7, J={len(y)}\n" + as_text(rows(y=y), " ") for y in (Y[:2], Y[2:])]
    write("a.dat", TECPLOT + "".join(zones))
    assert_is_flow(importer("a.dat"), 1)


def test_tecplot_elements_and_repeat_counts(importer):
    zone = "ZONE N=3, E=1, F=FEBLOCK, ET=TRIANGLE\n0 1 .3\n0 .2 1\n3*1.5D0\n4 5 6\n1 2 3\n"
    write("a.dat", TECPLOT + zone)
    dataset = importer("a.dat")
    assert dataset["u"].values.tolist() == [[1.5] * 3]
    assert dataset["v"].values.tolist() == [[4, 5, 6]]


def test_an_absurd_zone_is_refused(importer):
    write("a.dat", TECPLOT + "ZONE I=2000000, J=2000000\n" + as_text(rows(), " "))
    assert "the limit is 2,147,483,648" in importer.refusal("a.dat")


def test_a_single_row_of_points_keeps_its_shape(importer):
    write("a.csv", "x,y,u,v\n" + as_text(rows(y=Y[:1])))
    assert importer("a.csv")["u"].shape == (1, 1, len(X))


def test_a_triangular_lattice_is_not_a_grid_with_gaps(importer):
    write("a.csv", "x,y,grad(p),grad(T)\n" + as_text(rows()[::2]))
    assert importer("a.csv")["grad(p)"].dims == ("time", "point")
