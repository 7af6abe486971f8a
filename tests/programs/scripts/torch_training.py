"""The training loop that the PyTorch scripts share."""

import copy
import sys

import torch
import torch.nn.functional as F

IS_COMPILED = "--compile" in sys.argv


def loss_of(model, inputs, targets):
    return F.cross_entropy(model(inputs).float().flatten(0, -2), targets.flatten())


def train(model, batches, outcome, epochs):
    """Trains in bf16 on the GPU. The first loss must be the CPU's, and training must lower the loss."""
    with torch.no_grad():
        expected = loss_of(copy.deepcopy(model), *batches[0]).item()
    model.cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    if IS_COMPILED:
        model = torch.compile(model)

    losses = []
    for inputs, targets in batches * epochs:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = loss_of(model, inputs.cuda(), targets.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    assert abs(losses[0] - expected) < 0.01 * expected, (losses[0], expected)
    assert losses[-len(batches)] < 0.95 * losses[0], losses
    for step, loss in enumerate(losses):
        outcome.add(f"loss {step}", loss)
