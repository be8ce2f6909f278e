import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from flowmodes.networks.compact import Compact
from flowmodes.networks.layers import Patches
from flowmodes.networks.operations import linear
from flowmodes.networks.paper import Paper


def layer_by_layer(network, x, latent_dim, mode):
    """The paper's network as it is written, with the weights of `network`."""
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    pool = getattr(functional, f"max_pool{x.ndim - 2}d")

    def conv(layer, x):
        return convolve(
            functional.pad(x, [1, 1] * (x.ndim - 2), mode), layer.conv.weight, layer.conv.bias
        )

    for layer in network.down:
        x = pool(torch.tanh(conv(layer, x)), 2)
    x = network.decoder(network.encoder(x.flatten(1))[:, :latent_dim]).view(x.shape)
    for layer in network.up:
        x = torch.tanh(conv(layer, functional.interpolate(x, scale_factor=2, mode="nearest")))
    return conv(network.output, x)


def test_the_paper_network_has_the_papers_size():
    network = Paper((1, 96, 192), [False, False], code_dim=10, latent_dim=5)
    assert sum(p.numel() for p in network.parameters()) == 2_560_907


@pytest.mark.parametrize(
    ("shape", "periodic"),
    [((1, 32, 64), False), ((2, 32, 64), True), ((1, 64), False), ((1, 32, 32, 32), False)],
)
def test_the_fast_form_has_the_outputs_and_gradients_of_the_plain_one(shape, periodic):
    torch.manual_seed(0)
    network = Paper(shape, [periodic] * (len(shape) - 1), code_dim=6, latent_dim=3).double()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.1)
    x = torch.randn(1 if len(shape) == 4 else 2, *shape, dtype=torch.float64)
    fast = network.decode(network.encode(x)[:, :3])
    plain = layer_by_layer(network, x, 3, "circular" if periodic else "constant")
    torch.testing.assert_close(fast, plain)
    ours, theirs = (
        torch.autograd.grad((y - x).square().mean(), list(network.parameters()))
        for y in (fast, plain)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-7, atol=1e-12)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4), st.booleans()), min_size=1, max_size=3)
)
def test_patches_join_to_what_was_cut(axes):
    size, patch, periodic = zip(*axes, strict=True)
    x = torch.randn(3, 2, *size)
    patches = Patches((2, *size), patch, periodic)
    assert torch.equal(patches.join(patches.cut(x)), x)


def test_a_linear_layer_on_patches_is_a_strided_convolution():
    x, weight = torch.randn(2, 3, 8, 12), torch.randn(5, 3, 2, 4)
    ours = Patches(x.shape[1:], (2, 4), [False, False]).cut(x) @ weight.flatten(1).T
    torch.testing.assert_close(ours.movedim(-1, 1), functional.conv2d(x, weight, stride=(2, 4)))


def test_the_compact_network_starts_as_pod():
    torch.manual_seed(0)
    modes = torch.linalg.qr(torch.randn(12 * 20, 4))[0].T
    x = (torch.randn(50, 4) * torch.tensor([8, 4, 2, 1.0])) @ modes
    network = Compact(
        (1, 12, 20), [False] * 2, 2, 2, cells=20, channels=16, modes=6, width=8, depth=2
    )
    network.initialise(x.view(50, 1, 12, 20))
    leading = torch.linalg.svd(x)[2][:2]
    rebuilt = network.decode(network.encode(x.view(50, 1, 12, 20))).flatten(1)
    torch.testing.assert_close(rebuilt, x @ leading.T @ leading, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [((40,), 96, 2000), ((50, 12, 20), 16, 32)])
def test_large_linear_layers_have_the_usual_outputs_and_gradients(rows, inputs, outputs):
    torch.manual_seed(0)
    shapes = (*rows, inputs), (outputs, inputs), (outputs,)
    given = [torch.randn(shape, requires_grad=True) for shape in shapes]
    slope = torch.randn(*rows, outputs)
    ours, usual = (
        (y, *torch.autograd.grad(y, given, slope))
        for y in (linear(*given), functional.linear(*(each.double() for each in given)).float())
    )
    torch.testing.assert_close(ours, usual, rtol=1e-4, atol=2e-3)


@given(
    st.lists(st.tuples(st.integers(2, 9), st.booleans()), min_size=1, max_size=3),
    st.integers(1, 2),
    st.booleans(),
)
def test_the_folded_decoder_has_the_errors_of_the_rebuilt_fields(axes, channels, solids):
    torch.manual_seed(0)
    size, periodic = zip(*axes, strict=True)
    shape = channels, *size
    network = Compact(shape, periodic, 2, 2, cells=7, channels=3, modes=5, width=4, depth=1)
    for parameter in network.requires_grad_(False).parameters():
        parameter.normal_()
    mask = (torch.rand(shape) > 0.4 * solids).float()
    x, latents = torch.randn(4, *shape) * mask, torch.randn(4, 2)
    expected = ((x - network.decode(latents)) * mask).square().flatten(1).sum(1)
    folded, network.core_only = network.folded(mask if solids else None), True
    found = folded.error(folded.terms(x), network.decode(latents))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
