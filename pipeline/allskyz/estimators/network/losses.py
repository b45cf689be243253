"""What a perceptron's outputs mean: a mixture of Student's t distributions in log(1 + z), or classes' logits."""

from typing import Any

import numpy as np

from allskyz.fastmath import fma, inlined, kernel

COMPONENTS = 12  # the outputs are their logits, then their centres, then the logs of their widths

_F = np.float32
_FREEDOM = _F(7)  # which makes the density's exponent -4
_CENTRE_UNIT, _WIDTH_UNIT, _LEAST_WIDTH = _F(0.1), _F(0.05), _F(0.0015)
# The likelihood alone would spend the network on the objects that it already knows best.
_WIDTH_WEIGHTING, _USUAL_WIDTH = _F(0.3), _F(0.02)
_LEAST_SHARE = 2e-4
_WIDTH_RANGE = (_F(-12), _F(3))


def first_mixture(z_spec: np.ndarray) -> np.ndarray:
    """Outputs that spread the components over a sample's redshifts."""
    centres = np.quantile(np.log1p(z_spec), np.linspace(0.01, 0.995, COMPONENTS)) / _CENTRE_UNIT
    return np.concatenate([0 * centres, centres, 0 * centres])


@inlined
def softmax(logits: Any, shares: Any) -> None:
    highest, total = logits[0], _F(0)
    for index in range(len(shares)):
        highest = max(highest, logits[index])
    for index in range(len(shares)):
        shares[index] = np.exp(max(logits[index] - highest, _F(-20)))
        total += shares[index]
    for index in range(len(shares)):
        shares[index] /= total


@inlined
def _width(output: Any) -> Any:
    return _LEAST_WIDTH + _WIDTH_UNIT * np.exp(min(max(output, _WIDTH_RANGE[0]), _WIDTH_RANGE[1]))


@kernel
def mixture_gradient(outputs: Any, log_z: Any) -> None:
    """Replace the outputs by the gradient of the loss."""
    shares, widths, offsets = np.empty(COMPONENTS, _F), np.empty(COMPONENTS, _F), np.empty(COMPONENTS, _F)
    claims = np.empty(COMPONENTS)
    for row in range(len(outputs)):
        out, total, spread = outputs[row], 0.0, 0.0
        softmax(out, shares)
        for k in range(COMPONENTS):
            widths[k] = _width(out[2 * COMPONENTS + k])
            offsets[k] = (log_z[row] - out[COMPONENTS + k] * _CENTRE_UNIT) / widths[k]
            claims[k] = shares[k] / widths[k] / (1.0 + offsets[k] ** 2 / _FREEDOM) ** 4
            total, spread = total + claims[k], spread + claims[k] * widths[k]
        weight = (spread / total / _USUAL_WIDTH) ** _WIDTH_WEIGHTING
        for k in range(COMPONENTS):
            claim = claims[k] / total + 1e-12
            slope = (_FREEDOM + 1) * offsets[k] / (_FREEDOM + offsets[k] ** 2)
            out[k] = weight * (shares[k] - claim)
            out[COMPONENTS + k] = -weight * claim * slope / widths[k] * _CENTRE_UNIT
            out[2 * COMPONENTS + k] = weight * claim * (1 - slope * offsets[k]) * (1 - _LEAST_WIDTH / widths[k])


@kernel
def class_gradient(outputs: Any, classes: Any) -> None:
    """Replace the outputs by the gradient of the cross entropy."""
    for row in range(len(outputs)):
        softmax(outputs[row], outputs[row])
        outputs[row, int(classes[row])] -= 1


@kernel
def add_mixture(outputs: Any, log_z: Any, masses: Any) -> None:
    """Add each object's mixture at the points `log_z`, up to a factor that all networks share."""
    shares = np.empty(COMPONENTS, _F)
    for row in range(len(outputs)):
        out, mass = outputs[row], masses[row]
        softmax(out, shares)
        for k in range(COMPONENTS):
            if shares[k] < _LEAST_SHARE:
                continue
            width = _width(out[2 * COMPONENTS + k])
            centre = min(max(out[COMPONENTS + k] * _CENTRE_UNIT, -width), log_z[-1] + width)
            height, narrowness = shares[k] / width, _F(1) / (_FREEDOM * width * width)
            for point in range(len(log_z)):
                offset = log_z[point] - centre
                falling = _F(1) / fma(offset * narrowness, offset, _F(1))
                falling *= falling
                mass[point] = fma(height * falling, falling, mass[point])
