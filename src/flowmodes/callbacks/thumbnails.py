"""Small pictures of modes for TensorBoard, quick enough to make during training."""

import numpy as np

# Blue, white, red: the ends of ColorBrewer's RdBu.
_COLOURS = np.array([[33, 102, 172], [255, 255, 255], [178, 24, 43]])
_SOLID = 128
_SIZE = 128


def _plane(field: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
    if positions is not None:
        totals, counts = (
            np.histogram2d(positions[0], positions[1], bins=_SIZE // 4, weights=weights)[0]
            for weights in (np.nan_to_num(field), None)
        )
        return totals.T / np.where(counts.T, counts.T, np.nan)
    if field.ndim == 3:
        thinnest = int(np.argmin(field.shape))
        return field.take(field.shape[thinnest] // 2, axis=thinnest)
    return field if field.ndim == 2 else np.tile(field, (max(1, len(field) // 8), 1))


def thumbnail(field: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
    """An image (height, width, RGB) of a gridded field, or of one at `positions` (2, point)."""
    plane = _plane(field, positions)[::-1]
    step, repeat = max(1, max(plane.shape) // (2 * _SIZE)), max(1, _SIZE // max(plane.shape))
    plane = plane[::step, ::step].repeat(repeat, 0).repeat(repeat, 1)
    level = np.nan_to_num(plane) / (np.abs(np.nan_to_num(plane)).max() or 1)
    image = np.stack([np.interp(level, [-1, 0, 1], channel) for channel in _COLOURS.T], axis=-1)
    image[np.isnan(plane)] = _SOLID
    return image.astype(np.uint8)
