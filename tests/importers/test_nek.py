from pathlib import Path

import numpy as np
import pytest
from importers.flows import write

pytest.importorskip("pyvista")

NODES = np.array([0, 0.3, 1])


def fields(elements, time, axes):
    """Unit elements in a row: positions, u = time × position and p, as (element, part, point)."""
    z, y, x = np.meshgrid(NODES[: 1 if axes == 2 else 3], NODES, NODES, indexing="ij")
    mesh = np.array([[x + e, y, z][:axes] for e in elements]).reshape(len(elements), axes, -1)
    return {"X": mesh, "U": time * mesh, "P": mesh[:, :1] + 10 * mesh[:, 1:2]}


def save(name, time, elements=(0, 1, 2), content="XUP", axes=2, dtype="<f4", piece=(0, 1)):
    sizes = f"3 3 {2 * axes - 3} {len(elements)} 3"
    header = f"#std {dtype[2]} {sizes} {time:.13E} 7 {piece[0]} {piece[1]} {content}"
    raw = header.ljust(132).encode() + np.array(6.54321, dtype[0] + "f4").tobytes()
    raw += (np.array(elements) + 1).astype(dtype[0] + "i4").tobytes()
    raw += b"".join(fields(elements, time, axes)[key].astype(dtype).tobytes() for key in content)
    write(name, "").write_bytes(raw)


def assert_is_run(dataset, times):
    assert dataset["time"].values.tolist() == times
    for axis in set("xyz") & set(dataset.coords):
        expected = dataset["time"] * dataset[axis]
        np.testing.assert_allclose(dataset[f"Velocity_{axis}"], expected, rtol=1e-6)
    np.testing.assert_allclose(dataset["Pressure"][-1], dataset.x + 10 * dataset.y, rtol=1e-6)
    assert dataset["cell_size"].sum() == pytest.approx(3)


@pytest.mark.parametrize(("axes", "dtype"), [(2, "<f4"), (2, "<f8"), (3, ">f8"), (3, "<f4")])
def test_each_file_is_read_by_its_own_header_and_map(importer, axes, dtype):
    save("c0.f00001", 1, (1, 0, 2), axes=axes, dtype=dtype)
    save("c0.f00002", 2, (2, 1, 0), "UP", axes, dtype)
    save("c0.f00003", 3, (0, 2, 1), "XUP", axes, "<f4")
    dataset = importer(".")
    assert_is_run(dataset, [1, 2, 3])
    assert dataset.sizes["point"] == 7 * 3 ** (axes - 1)
    assert_is_run(importer("c0.f00002"), [2])  # with the mesh of its neighbour


def test_a_step_split_over_files_and_listed_in_an_index(importer):
    for step in (1, 2):
        save(f"A0/re100.f0000{step}", step, (2,), piece=(0, 2))
        save(f"A1/re101.f0000{step}", step, (1, 0), piece=(1, 2))
    assert_is_run(importer("."), [1, 2])
    assert "one of 2 files" in importer.refusal("A1")
    write("c.nek5000", "filetemplate: A%d/re10%01d.f%05d\nfirsttimestep: 1\nnumtimesteps: 2\n")
    assert_is_run(importer("c.nek5000"), [1, 2])
    Path("A1/re101.f00002").write_bytes(Path("A1/re101.f00002").read_bytes()[:-8])
    assert "re101.f00002 cannot be read" in importer.refusal("c.nek5000")


@pytest.mark.parametrize("binary", [True, False])
def test_the_older_fld_files(importer, binary):
    for step in (1, 2):
        header = f"   3   3   3   1{step:14.7E}10000 {'X Y U P':30}  4 NELT,NX,NY,N"
        values = np.concatenate(list(fields(range(3), step, 2).values()), axis=1)
        if binary:
            raw = header[:80].ljust(80).encode() + np.float32([6.54321, *values.flat]).tobytes()
        else:
            rows = "".join(f"{value:14.6E}" for value in values.swapaxes(1, 2).flat)
            raw = f"{header}\n 0.000 0.000 0.000\n{rows}\n".encode()
        Path(f"c.fld0{step}").write_bytes(raw)
    assert_is_run(importer("."), [1, 2])


def test_statistics_are_no_snapshots(importer):
    for name, time in (
        ("c0.f00001", 1),
        ("c0.f00002", 2),
        ("avgc0.f00001", 3),
        ("rmsc0.f00001", 4),
    ):
        save(name, time)
    assert_is_run(importer("."), [1, 2])
    assert "avgc0, rmsc0" in importer.summary
    assert "two series" in importer.refusal("???c0.*")
    save("d0.f00001", 1.5)
    assert_is_run(importer(importer.refusal(".").split("'")[1]), [1, 2])


def test_a_changed_mesh_is_refused(importer):
    save("c0.f00001", 1)
    save("c0.f00002", 2, (0, 1, 3))
    assert "c0.f00002 is on another mesh" in importer.refusal(".")
