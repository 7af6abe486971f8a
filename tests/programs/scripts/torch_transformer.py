"""Trains a small causal language model with PyTorch, eagerly or with --compile."""

import torch
import torch.nn.functional as F
from outcome import Outcome
from torch import nn
from torch_training import IS_COMPILED, train

VOCABULARY, WIDTH, HEADS, BATCH = 512, 256, 4, 2


def attend(packed):
    q, k, v = packed.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.mix(attend(self.qkv(x)).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def attention_back_end(length):
    packed = torch.randn(BATCH, length, 3 * WIDTH, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    return attend(packed).grad_fn.name()


torch.cuda.synchronize()  # Makes the context before the clock starts.
outcome = Outcome()
torch.manual_seed(0)
model = nn.Sequential(
    nn.Embedding(VOCABULARY, WIDTH), Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)
)
# Users of torch.compile pad to one length, because another length compiles the model again.
lengths = [256] if IS_COMPILED else [256, 384, 512]
texts = [torch.randint(VOCABULARY, (BATCH, length + 1)) for length in lengths]
train(model, [(text[:, :-1], text[:, 1:]) for text in texts], outcome, epochs=4)

# cuDNN calls NVRTC through a private entry point, and this row exists to exercise that call.
back_end = attention_back_end(lengths[0])
assert "Cudnn" in back_end or torch.cuda.get_device_capability()[0] != 9, back_end
outcome.add("attention", back_end)
outcome.print()
