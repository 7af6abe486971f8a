"""Trains a small convolutional net on tinygrad's CUDA back end, which compiles every kernel with NVRTC."""

import numpy as np
from outcome import Outcome
from tinygrad import Context, Device, Tensor, nn


class Net:
    def __init__(self):
        self.first, self.second = nn.Conv2d(1, 16, 3), nn.Conv2d(16, 32, 3)
        self.head = nn.Linear(32 * 5 * 5, 10)

    def __call__(self, x):
        x = self.first(x).relu().max_pool2d()
        return self.head(self.second(x).relu().max_pool2d().flatten(1))


def cross_entropy(logits, labels):
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(labels.size), labels])


outcome = Outcome()
Tensor.manual_seed(0)
random = np.random.default_rng(0)
labels = np.arange(64, dtype=np.int32) % 10
images = Tensor(random.standard_normal((10, 1, 28, 28), np.float32)[labels])
net = Net()
optimizer = nn.optim.Adam(nn.state.get_parameters(net))
expected = cross_entropy(net(images).numpy(), labels)

losses = []
with Context(TRAINING=1):
    for step in range(4):
        optimizer.zero_grad()
        loss = net(images).sparse_categorical_crossentropy(Tensor(labels)).backward()
        loss.realize(*optimizer.schedule_step())
        losses.append(loss.item())
        outcome.add(f"loss {step}", losses[-1])

assert type(Device["CUDA"].renderer.compiler).__name__ == "NVRTCCompiler" and images.device == "CUDA"
np.testing.assert_allclose(losses[0], expected, rtol=1e-4)
assert losses[-1] < 0.95 * losses[0], losses
outcome.print()
