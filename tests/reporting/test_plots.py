import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from flowmodes import FlowmodesError, plots
from flowmodes.metrics.sampling import frequency_units, numeric_time
from flowmodes.plots.comparison import seed_similarity
from flowmodes.plots.geometry import view_of
from flowmodes.plots.results import Saved
from flowmodes.plots.style import GREY, literal, styled, subplots
from flowmodes.plots.timeline import thinned

pytestmark = pytest.mark.filterwarnings("error")


def colour_at(figure, x, y):
    """The colour that the first panel shows at a point."""
    canvas = FigureCanvasAgg(figure)
    with styled():
        canvas.draw()
    across, up = figure.axes[0].transData.transform((x, y)).astype(int)
    return np.asarray(canvas.buffer_rgba())[-up, across, :3] / 255


def titles(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


def test_a_field_is_drawn_in_place_and_to_scale_whatever_its_axis_order():
    x, y = np.linspace(0, 4, 41), np.geomspace(2, 1, 20)
    field = xr.DataArray(np.outer(x - 1, y), coords={"x": x, "y": y}, name="u")
    figure = plots.fields(field.where((field["x"] < 3) | (field["y"] < 1.5)))
    axes = figure.axes[0]
    (x0, y0), (x1, y1) = axes.transData.transform([(0, 1), (1, 2)])
    assert x1 - x0 == pytest.approx(y1 - y0)
    assert min(axes.images[0].to_rgba(0)) > 0.95  # white
    np.testing.assert_allclose(colour_at(figure, 3.5, 1.8), mpl.colors.to_rgb(GREY), atol=0.01)
    (red, _, blue), (red_2, _, blue_2) = colour_at(figure, 3.5, 1.2), colour_at(figure, 0.1, 1.8)
    assert red > blue and blue_2 > red_2


def test_scattered_points_fill_their_domain_but_not_its_hole(scattered):
    field = scattered.modes["x"].rename("f").reset_coords(drop=True)
    field = field.assign_coords(x=scattered.modes["x"], y=scattered.modes["y"])
    view = view_of(field)
    picture, x, y = view.of(field), view.across.values, view.up.values[:, None]
    assert np.isnan(picture[np.hypot(x, y) < 0.2]).all()
    fluid = np.hypot(x, y) > 0.45
    assert np.isnan(picture[fluid]).mean() < 0.01
    assert np.nanmax(np.abs(picture - x)[fluid]) < 0.1


def test_a_coarse_mesh_is_interpolated_and_keeps_its_corner_out():
    x, y = np.mgrid[:11, :11].reshape(2, -1) / 10
    x, y = (each[(x <= 0.5) | (y <= 0.5)] for each in (x, y))
    field = xr.DataArray(x + 2 * y, {"x": ("point", x), "y": ("point", y)}, "point")
    view = view_of(field)
    picture, x, y = view.of(field), view.across.values, view.up.values[:, None]
    fluid = (x <= 0.5) | (y <= 0.5)
    np.testing.assert_allclose(picture[fluid], (x + 2 * y)[fluid], atol=1e-9)
    assert np.isnan(picture[(x > 0.6) & (y > 0.6) & (x + y > 1.4)]).all()


def test_a_volume_is_cut_where_asked_or_where_it_is_strongest():
    values = np.random.default_rng(0).uniform(size=(4, 5, 6))
    values[:, 3] += 5
    field = xr.DataArray(values, dims=["x", "y", "z"])
    np.testing.assert_array_equal(view_of(field, "y").of(field), values[:, 3].T)
    np.testing.assert_array_equal(view_of(field, {"z": 1.2}).of(field), values[:, :, 1].T)


def test_modes_stand_beside_pods(vae):
    figure = plots.ranked_modes(vae, "v", modes=2)
    for axes, name in zip(figure.axes, ("mode_v", "pod_mode_v"), strict=False):
        mode = vae.modes[name].values[1]
        shown = axes.images[0].get_array().filled(np.nan)
        np.testing.assert_allclose(shown, mode / np.nanmax(np.abs(mode)), atol=1e-6)


def test_colours_limits_and_contours_are_the_users(pod):
    image = plots.ranked_modes(pod, "u", modes=1, cmap="magma", limits=(-1, 3)).axes[0].images[0]
    assert (image.cmap.name, image.get_clim()) == ("magma", (-1, 3))
    np.testing.assert_array_equal(image.get_array().filled(np.nan), pod.modes["mode_u"][0])
    axes = plots.tke(pod, contours=4, limits=2).axes[0]
    assert not axes.images and axes.collections[0].levels.tolist() == [-2, -1, 0, 1, 2]


@pytest.mark.parametrize("height", [0.5, 1, 4])
def test_ten_modes_beside_pods_fit_a_page(pod, height):
    modes = pod.modes.isel(mode=[0] * 10).assign_coords(mode=range(1, 11), y=pod.modes.y * height)
    run = Saved(modes, pod.metrics)
    figure = plots.ranked_modes({"a": run, "b": run})
    assert len(titles(figure)) == 20
    assert figure.get_figheight() < min(10, 1.6 * figure.get_figwidth())


def test_the_modes_of_one_run_read_row_by_row(pod):
    modes = pod.modes.isel(mode=[0] * 5).assign_coords(mode=range(1, 6), y=pod.modes.y * 4)
    *panels, bar = (a.get_position() for a in plots.ranked_modes(Saved(modes, pod.metrics)).axes)
    assert panels == sorted(panels, key=lambda box: (-round(box.y0, 3), box.x0))
    assert bar.x0 - max(box.x1 for box in panels) < panels[0].width


def test_labels_neither_overlap_nor_leave_the_figure(vae):
    far = vae.modes.assign_coords(x=1000 + vae.modes.x / 50, y=vae.modes.y / 30)
    run = Saved(far.assign_coords(time=far.time * 1e-4), vae.metrics)
    for draw in (plots.ranked_modes, plots.latent_spectra, plots.portraits, plots.tke):
        canvas = FigureCanvasAgg(figure := draw(run))
        with styled():
            canvas.draw()
        boxes = [
            text.get_window_extent()
            for axes in figure.axes
            for axis in (axes.xaxis, axes.yaxis)
            if axis.get_visible()
            for text in [axis.label, *(tick.label1 for tick in axis._update_ticks())]
            if text.get_visible() and text.get_text()
        ]
        assert len(boxes) > 4 and all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_linear_traversal_is_the_mode_times_the_step(pod):
    figure = plots.traversals(pod, "u", modes=[2])
    for axes, step in zip(figure.axes, range(-2, 3), strict=False):
        shown = axes.images[0].get_array().filled(np.nan)
        np.testing.assert_allclose(shown, step * pod.modes["mode_u"].sel(mode=2), atol=1e-4)


def test_a_reconstruction_gives_its_snapshots_score(volume):
    index = int(volume.modes["index_of_example"][2])
    expected = float(volume.modes["E_k"][index])
    assert (
        titles(plots.reconstructions(volume, split="test"))[1] == f"POD, 2 modes ({expected:.1f}%)"
    )


def test_a_frame_spans_an_axis_that_it_does_not_name(pod):
    [frame] = plots.reconstructions(pod, frame={"x": (0.19, 0.61)}).axes[0].patches
    np.testing.assert_allclose(frame.get_bbox().extents, [0.2, 0, 0.6, 1])


def test_correlation_is_that_of_train_and_val(vae):
    latents = vae.modes["latents"].values[vae.modes["split"].values < 2]
    shown = plots.correlation(vae).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, np.abs(np.corrcoef(latents.T)), atol=1e-6)


def test_figures_show_the_active_modes_wherever_they_rank(pod):
    modes = pod.modes.assign(active=("mode", [True, False, True]))
    modes["latents"] = modes["latents"] * [1, 1e-3, 1]
    run = Saved(modes, pod.metrics | {"det_R_active": 12.3})
    lines = plots.latent_pdfs(run).axes[0].lines
    assert [line.get_label() for line in lines] == ["mode 1", "inactive", "mode 3"]
    assert [title[:6] for title in titles(plots.latent_spectra(run))] == ["mode 1", "mode 3"]
    assert [axes.get_ylabel() for axes in plots.latent_series(run).axes] == ["mode 1", "mode 3"]
    assert [title[:6] for title in titles(plots.ranked_modes(run))] == ["mode 1", "mode 3"]
    assert titles(plots.ranked_modes(run, modes=2))[0].startswith("mode 2, inactive")
    matrix = plots.correlation(run).axes[0]
    assert [tick.get_text() for tick in matrix.get_xticklabels()] == ["1", "3"]
    assert matrix.images[0].get_array().shape == (2, 2) and "12.3" in matrix.get_title()


def test_the_99_percent_mark_is_that_of_an_svd(pod, flow):
    train = flow.isel(time=pod.modes["split"].values == 0).fillna(0).to_dataarray()
    matrix = train.transpose("time", ...).values.reshape(train.sizes["time"], -1)
    squares = np.linalg.svd(matrix - matrix.mean(0), compute_uv=False) ** 2
    count = np.argmax(squares.cumsum() >= 0.99 * squares.sum()) + 1
    assert titles(plots.pod_spectrum(pod)) == [f"99% at mode {count}"]


def test_seeds_that_only_swap_and_flip_modes_agree(pod):
    other = pod.modes.isel(mode=[2, 0, 1])
    other = other.assign({name: -other[name] for name in ("mode_u", "mode_v", "latents")})
    np.testing.assert_allclose(seed_similarity([pod, Saved(other, pod.metrics)]), 100, atol=1e-3)


def test_a_seed_that_turns_two_modes_agrees_by_the_cosine(pod):
    cosine, sine = np.cos(0.5), np.sin(0.5)
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    # Orthonormal modes and latents, so that the answer is exact.
    random, first = np.random.default_rng(0), pod.modes.copy(deep=True)
    first["weight"][:], first["split"][:] = 1, 0
    for name in ("mode_u", "mode_v"):
        columns = np.linalg.qr(random.standard_normal((first["weight"].size, 3)))[0]
        first[name][:] = columns.T.reshape(first[name].shape)
    noise = random.standard_normal(first["latents"].shape)
    first["latents"][:] = np.linalg.qr(noise - noise.mean(0))[0]
    other = first.copy(deep=True)
    for name in ("mode_u", "mode_v"):
        other[name][:] = np.tensordot(turn, first[name].values, 1)
    other["latents"][:] = first["latents"].values @ turn[::-1, ::-1]
    modes, latents = seed_similarity([Saved(first, pod.metrics), Saved(other, pod.metrics)])
    np.testing.assert_allclose(modes, [[100 * cosine, 100 * cosine, 100]], atol=1e-3)
    np.testing.assert_allclose(latents, [[100, 100 * cosine, 100 * cosine]], atol=1e-3)
    other["active"][2] = False
    assert seed_similarity([Saved(first, pod.metrics), Saved(other, pod.metrics)])[0][0, 2] == 0


def test_trends_join_the_means_over_seeds():
    scores = {"E_k_val": [90, 80, 60, 50], "det_R": 99.0, "active": 2}
    table = pd.DataFrame({"model.beta": [0.1, 0.1, 0.01, 0.01], **scores})
    line = plots.trends(table, "model.beta").axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[0.01, 55], [0.1, 85]])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (xr.DataArray([0, 0.5, 1], attrs={"units": "s"}), (0.5, "Hz")),
        (xr.DataArray(pd.date_range("2020", periods=3, freq="min").values), (60, "Hz")),
        (xr.DataArray(["a", "b", "c"]), (1, "1/snapshot")),
    ],
)
def test_the_time_step_and_the_unit_of_frequency(times, expected):
    assert (np.diff(numeric_time(times)).mean(), frequency_units(times)) == expected


@given(st.integers(1, 200_000), st.integers(0, 100))
def test_thinning_keeps_the_extremes(count, seed):
    values = np.random.default_rng(seed).standard_normal(count)
    times, kept = thinned(np.arange(count), values)
    assert len(kept) <= 6000 and (kept == values[times]).all()
    assert (kept.min(), kept.max()) == (values.min(), values.max())


@given(st.text("$\\_^{}a \n速", max_size=8))
def test_any_text_is_drawn_as_text(text):
    figure, [[axes]] = subplots(height=1, width=1)
    axes.remove()
    assert not mpl.cbook.is_math_text(figure.text(0, 0, literal(text)).get_text())
    figure.savefig(io.BytesIO(), dpi=20)


def test_a_pdf_has_the_fonts_that_journals_accept():
    figure, _ = subplots(height=1, width=1)
    figure.suptitle(literal("$β 速"))
    figure.savefig(buffer := io.BytesIO(), format="pdf")
    assert b"/CIDFontType2" in buffer.getvalue() and b"/Type3" not in buffer.getvalue()


def test_figures_show_in_jupyter_and_leave_matplotlib_alone(vae):
    before = dict(mpl.rcParams.copy())
    assert plots.training(vae)._repr_png_().startswith(b"\x89PNG")
    assert dict(mpl.rcParams.copy()) == before


def test_bad_arguments_name_the_way_out(pod, volume, scattered, flow):
    for draw, message in [
        (lambda: plots.ranked_modes(pod, "w"), "one of"),
        (lambda: plots.ranked_modes(pod, modes=[4]), "from 1 to 3"),
        (lambda: plots.ranked_modes(pod.modes), "Expected a run"),
        (lambda: plots.ranked_modes([pod, volume], "u"), "one grid"),
        (lambda: plots.ranked_modes(volume, plane="t"), "one of"),
        (lambda: plots.reconstructions(pod, zoom={"x": (5, 6)}), "No x value"),
        (lambda: plots.mean_flow(pod, zoom={"x": slice(0, 1)}), "two numbers"),
        (lambda: plots.latent_spectra(scattered), "evenly spaced"),
        (lambda: plots.ranked_modes(pod, limits=(1, 0)), "low, high"),
        (lambda: plots.ranked_modes(pod, colours="jet"), "cmap, limits"),
        (lambda: plots.mean_flow(volume, overlay="vectors"), "velocity components"),
        (lambda: plots.portraits(scattered), "two modes"),
        (lambda: plots.wavenumber_spectrum(scattered), "evenly spaced axis"),
        (lambda: plots.training(pod), "no training curves"),
        (lambda: plots.fields(flow["u"]), "Select a snapshot"),
    ]:
        with pytest.raises(FlowmodesError, match=message):
            draw()
