"""Trains a small residual network with PyTorch, eagerly or with --compile."""

import torch
from outcome import Outcome
from torch import nn
from torch_training import train


def convolution(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.body = nn.Sequential(convolution(channels, channels), nn.ReLU(), convolution(channels, channels))

    def forward(self, x):
        return torch.relu(x + self.body(x))


outcome = Outcome()
torch.manual_seed(0)
model = nn.Sequential(
    convolution(3, 64, stride=2),
    nn.ReLU(),
    nn.MaxPool2d(2),
    Residual(64),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(64, 10),
).to(memory_format=torch.channels_last)
labels = torch.arange(32) % 10
images = torch.randn(32, 3, 64, 64) + torch.randn(10, 3, 1, 1)[labels]
train(model, [(images.contiguous(memory_format=torch.channels_last), labels)], outcome, epochs=8)
outcome.print()
