"""Faster float32 matrix multiplication on AMD Zen 5, where torch's MKL does not use AVX-512."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


@contextmanager
def use_fast_matmul(device: torch.device) -> Iterator[None]:
    """Use oneDNN for CPU matrix multiplication if it is faster and keeps float32 precision.

    torch sends float32 products to oneDNN only if fp32_precision="bf16" permits rounding to
    bfloat16. oneDNN rounds only on processors with AMX, so this context is a no-op on those.
    """
    use_onednn = device.type == "cpu" and _is_onednn_fast_and_exact()
    with _set_fp32_precision("bf16" if use_onednn else None):
        yield


@cache
def _is_onednn_fast_and_exact() -> bool:
    cpu = torch.cpu.get_capabilities()
    # AVX-VNNI identifies Zen 5. Zen 4 runs AVX-512 at half width and is slower with oneDNN.
    is_zen_5 = "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f") and cpu.get("avx_vnni")
    if not is_zen_5 or cpu.get("amx_tile"):
        return False
    values = 1 + torch.arange(2 * 64 * 256).view(2, 64, 256) * 2.0**-23  # all 1 in bfloat16
    with _set_fp32_precision("bf16"):
        return torch.equal(torch.eye(64).repeat(2, 1, 1) @ values, values)


@contextmanager
def _set_fp32_precision(precision: str | None) -> Iterator[None]:
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    previous_precision = settings.fp32_precision
    settings.fp32_precision = precision or previous_precision
    try:
        yield
    finally:
        settings.fp32_precision = previous_precision
