"""A multilayer perceptron, trained by AdamW. Whole steps are compiled, so that threads train side by side.

There are no separate biases: the last input, and the last unit of each hidden layer, is always one.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from allskyz.estimators.network.losses import class_gradient, mixture_gradient
from allskyz.fastmath import inlined, kernel, read_only
from allskyz.linear import COLUMNS_AT_ONCE, multiply

_BATCH = 256
_STEPS_PER_DRAW = 32
_PEAK_RATE, _WARM_UP_SHARE = 0.005, 0.05
_WILD_GRADIENT = 300  # a hundred times the usual
_F = np.float32

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]  # so many inputs, and their targets


class Shape(NamedTuple):
    inputs: int
    width: int
    depth: int  # hidden layers
    outputs: int

    @property
    def size(self) -> int:
        return self.width * (self.inputs + (self.depth - 1) * self.width + self.outputs)


def train_perceptron(
    shape: Shape,
    draw: Draw,
    first_outputs: np.ndarray,
    rng: np.random.Generator,
    *,
    steps: int,
    decay: float,
    classes: bool = False,
) -> np.ndarray:
    """The weights, as one vector. The targets are log(1 + z), or with `classes` a class's number."""
    state = np.zeros((4, shape.size), _F)  # weights, gradient, and its two running moments
    first, hidden, last = _layers(state[0], shape)
    for layer in (first, *hidden, last):
        layer[:-1] = rng.normal(0, np.sqrt(2 / len(layer)), layer[:-1].shape)
    last *= 0.1
    last[-1] = first_outputs
    done = np.arange(steps)
    rates = _PEAK_RATE * np.minimum((done + 1) / (_WARM_UP_SHARE * steps), 1) * (1 - done / steps)
    checkpoints = deque([state.copy()], maxlen=2)
    for start in range(0, steps, _STEPS_PER_DRAW):
        part = rates[start : start + _STEPS_PER_DRAW]
        inputs, targets = draw(rng, len(part) * _BATCH)
        if _descend(state, shape, inputs, targets.astype(_F), part, start, decay, classes):
            checkpoints.append(state.copy())
        else:  # a rate this high now and then runs away
            state[:] = checkpoints[-1] = checkpoints[0]
            rates *= 0.7
    return state[0].copy()


def outputs_of(weights: np.ndarray, shape: Shape, inputs: np.ndarray) -> np.ndarray:
    """Shape (object, output)."""
    return _predict(read_only(weights), shape, inputs)


@inlined
def _layers(vector: Any, shape: Any) -> Any:
    inputs, width, depth, outputs = shape
    start, stop = inputs * width, len(vector) - width * outputs
    hidden = vector[start:stop].reshape(depth - 1, width, width)
    return vector[:start].reshape(inputs, width), hidden, vector[stop:].reshape(width, outputs)


@inlined
def _activation(value: Any) -> tuple[Any, Any]:
    """And its slope. Like SiLU, but with a square root for its exponential, which vectorises."""
    inverse = _F(1) / np.sqrt(value * value + _F(2))
    gate = _F(0.5) + _F(0.5) * value * inverse
    return value * gate, gate + value * inverse * inverse * inverse


@kernel
def _predict(weights: Any, shape: Any, inputs: Any) -> Any:
    """With objects side by side in the columns, so that none's rounding depends on the others."""
    first, hidden, last = _layers(weights, shape)
    outputs, block = np.empty((len(inputs), shape.outputs), _F), np.zeros((shape.inputs, COLUMNS_AT_ONCE), _F)
    units, ends = np.empty((2, shape.width, COLUMNS_AT_ONCE), _F), np.empty((shape.outputs, COLUMNS_AT_ONCE), _F)
    for start in range(0, len(inputs), COLUMNS_AT_ONCE):
        count = min(COLUMNS_AT_ONCE, len(inputs) - start)
        _transpose(inputs[start : start + count], block)
        for depth in range(shape.depth):
            multiply(
                hidden[depth - 1] if depth else first, units[1 - depth % 2] if depth else block, units[depth % 2]
            )
            values = units[depth % 2].ravel()
            for index in range(len(values)):
                values[index] = _activation(values[index])[0]
            values[-COLUMNS_AT_ONCE:] = 1
        multiply(last, units[1 - shape.depth % 2], ends)
        _transpose(ends[:, :count], outputs[start:])
    return outputs


@inlined
def _transpose(source: Any, target: Any) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[column, row] = source[row, column]


@inlined
def _forward(layers: Any, inputs: Any, units: Any, slopes: Any) -> Any:
    first, hidden, last = layers
    for depth in range(len(units)):
        np.dot(units[depth - 1] if depth else inputs, hidden[depth - 1] if depth else first, units[depth])
        values, slope = units[depth].ravel(), slopes[depth]
        for index in range(len(values)):
            values[index], slope[index] = _activation(values[index])
        for index in range(len(last) - 1, len(values), len(last)):
            values[index], slope[index] = 1, 0
    return np.dot(units[-1], last)


@kernel
def _descend(
    state: Any, shape: Any, inputs: Any, targets: Any, rates: Any, done: int, decay: float, classes: bool
) -> bool:
    """Whether all went well."""
    layers, (first_pull, hidden_pull, last_pull) = _layers(state[0], shape), _layers(state[1], shape)
    units = np.empty((shape.depth, _BATCH, shape.width), _F)
    slopes = np.empty((shape.depth, _BATCH * shape.width), _F)
    for step in range(len(rates)):
        batch, truth = inputs[step * _BATCH : (step + 1) * _BATCH], targets[step * _BATCH : (step + 1) * _BATCH]
        pull = _forward(layers, batch, units, slopes)
        if classes:
            class_gradient(pull, truth)
        else:
            mixture_gradient(pull, truth)
        for depth in range(shape.depth - 1, -1, -1):
            is_last = depth == shape.depth - 1
            np.dot(units[depth].T, pull, last_pull if is_last else hidden_pull[depth])
            pull = np.dot(pull, (layers[2] if is_last else layers[1][depth]).T)
            values, slope = pull.ravel(), slopes[depth]
            for index in range(len(values)):
                values[index] *= slope[index]
        np.dot(batch.T, pull, first_pull)
        size = np.sqrt(np.dot(state[1], state[1])) / _BATCH
        if not size < _WILD_GRADIENT:
            return False
        _update(state, _F(1 / (_BATCH * max(size, 1))), rates[step], decay, done + step + 1)
    return True


@inlined
def _update(state: Any, scale: Any, rate: float, decay: float, steps: int) -> None:
    weights, gradient, mean, square = state[0], state[1], state[2], state[3]
    kept, stride, unbiased = _F(1 - rate * decay), _F(rate), _F(1 / (1 - 0.99**steps))
    for index in range(len(weights)):
        # The small terms keep the moments from becoming subnormal, which is slow.
        pull = gradient[index] * scale + _F(1e-18)
        mean[index] = _F(0.9) * mean[index] + _F(0.1) * pull
        square[index] = _F(0.99) * square[index] + _F(0.01) * (pull * pull + _F(1e-16))
        weights[index] = weights[index] * kept - stride * mean[index] / np.sqrt(square[index] * unbiased)
