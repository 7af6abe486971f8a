"""Builds FlashInfer's module for decoding one request, and checks its attention against the CPU."""

import os

import torch
from outcome import HAS_GPU, Outcome

# FlashInfer reads this variable as it is imported.
if not HAS_GPU:
    os.environ["FLASHINFER_CUDA_ARCH_LIST"] = "9.0a"
import flashinfer  # noqa: E402

HEADS, WIDTH, LENGTH = 8, 128, 512


def attend():
    torch.manual_seed(0)
    q = torch.randn(HEADS, WIDTH).half()
    k, v = torch.randn(2, LENGTH, HEADS, WIDTH).half()
    result = flashinfer.single_decode_with_kv_cache(q.cuda(), k.cuda(), v.cuda()).cpu()
    weights = ((q.float() * k.float()).sum(-1, keepdim=True) / WIDTH**0.5).softmax(0)
    expected = (weights * v.float()).sum(0)
    assert (result.float() - expected).abs().max() < 2e-3
    outcome.add_digest("attention", result.numpy())


def build_only():
    types, options = [torch.float16] * 3, (0, False, False)  # No position encoding, window or soft cap.
    module = flashinfer.jit.gen_single_decode_module(*types, WIDTH, WIDTH, *options)
    module.build(need_lock=True)
    # FlashInfer compresses its device code, and two plain builds differ there.
    outcome.add_code("module", module.jit_library_path, [".text"])


if HAS_GPU:
    torch.cuda.synchronize()  # Makes the context before the clock starts.
outcome = Outcome()
if HAS_GPU:
    attend()
else:
    build_only()
outcome.print()
