"""Trains one attention block with JAX, and checks the first loss against NumPy."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from outcome import Outcome

VOCABULARY, WIDTH, LENGTH = 256, 128, 128


def log_softmax(xp, x):
    x = x - x.max(-1, keepdims=True)
    return x - xp.log(xp.exp(x).sum(-1, keepdims=True))


def loss_of(weights, tokens, xp):
    """Computes with xp, which is either jax.numpy or NumPy."""
    x = weights["embed"][tokens[:, :-1]]
    q, k, v = xp.split(x @ weights["qkv"], 3, axis=-1)
    scores = xp.where(xp.tri(LENGTH, dtype=bool), q @ k.swapaxes(1, 2) / WIDTH**0.5, -1e9)
    x = x + xp.exp(log_softmax(xp, scores)) @ v
    x = x + xp.maximum(x @ weights["up"], 0) @ weights["down"]
    return -xp.take_along_axis(log_softmax(xp, x @ weights["head"]), tokens[:, 1:, None], axis=-1).mean()


@jax.jit
def step(weights, tokens):
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens, jnp)
    return jax.tree.map(lambda weight, gradient: weight - 0.5 * gradient, weights, gradients), loss


# JAX keeps nothing between runs unless it is given a folder.
jax.config.update("jax_compilation_cache_dir", os.path.expanduser("~/.cache/jax"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
assert jax.default_backend() == "gpu", jax.default_backend()
outcome = Outcome()
random = np.random.default_rng(0)
shapes = {
    "qkv": (WIDTH, 3 * WIDTH),
    "up": (WIDTH, WIDTH),
    "down": (WIDTH, WIDTH),
    "head": (WIDTH, VOCABULARY),
}
weights = {name: random.standard_normal(shape, np.float32) / WIDTH**0.5 for name, shape in shapes.items()}
weights["embed"] = random.standard_normal((VOCABULARY, WIDTH), np.float32)
tokens = random.integers(VOCABULARY, size=(4, LENGTH + 1), dtype=np.int32)
expected = loss_of(weights, tokens, np)

weights = jax.device_put(weights)
losses = []
for number in range(6):
    weights, loss = step(weights, tokens)
    losses.append(float(loss))
    outcome.add(f"loss {number}", losses[-1])
np.testing.assert_allclose(losses[0], expected, rtol=2e-3)
assert losses[-1] < 0.95 * losses[0], losses
outcome.print()
