"""The processor is mocked, so that the oneDNN path is tested on every machine."""

import pytest
import torch

from core import cpu
from core.cpu import use_fast_matmul

CPU = torch.device("cpu")
MATMUL_SETTINGS = torch.backends.mkldnn.matmul
ZEN_5 = {"cpu_name": "AMD EPYC", "avx512_f": True, "avx_vnni": True}


@pytest.fixture(autouse=True)
def capabilities(monkeypatch):
    """The mutable capabilities of the mocked processor, which is a Zen 5 by default."""
    values = dict(ZEN_5)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: values)
    cpu._is_onednn_fast_and_exact.cache_clear()
    yield values
    cpu._is_onednn_fast_and_exact.cache_clear()


def mock_matmul(monkeypatch, rounded_dtype):
    """Make `@` round its inputs to `rounded_dtype` if bfloat16 is permitted."""

    def multiply_matrices(left, right):
        dtype = rounded_dtype if MATMUL_SETTINGS.fp32_precision == "bf16" else torch.float32
        return torch.matmul(left.to(dtype).double(), right.to(dtype).double()).float()

    monkeypatch.setattr(torch.Tensor, "__matmul__", multiply_matrices)


def is_onednn_enabled(device=CPU):
    with use_fast_matmul(device):
        return MATMUL_SETTINGS.fp32_precision == "bf16"


def test_exact_onednn_is_enabled_on_zen_5_and_the_setting_is_restored(monkeypatch):
    mock_matmul(monkeypatch, torch.float32)
    previous_precision = MATMUL_SETTINGS.fp32_precision
    assert is_onednn_enabled()
    assert MATMUL_SETTINGS.fp32_precision == previous_precision != "bf16"
    assert not is_onednn_enabled(torch.device("cuda"))


def test_onednn_is_disabled_if_products_are_rounded(monkeypatch):
    mock_matmul(monkeypatch, torch.bfloat16)
    assert not is_onednn_enabled()


@pytest.mark.parametrize(
    "changes",
    [{"cpu_name": "Intel Xeon"}, {"avx512_f": False}, {"avx_vnni": False}, {"amx_tile": True}],
    ids=str,
)
def test_onednn_is_disabled_on_other_processors(monkeypatch, capabilities, changes):
    mock_matmul(monkeypatch, torch.float32)
    capabilities.update(changes)
    assert not is_onednn_enabled()


@pytest.mark.parametrize("shape", [(64, 64, 256), (64, 256, 32), (9, 10, 96)], ids=str)
def test_real_matmul_keeps_float32_precision(shape):
    row_count, inner_size, column_count = shape
    generator = torch.Generator().manual_seed(0)
    left = torch.randn(12, row_count, inner_size, generator=generator)
    right = torch.randn(12, inner_size, column_count, generator=generator)
    with use_fast_matmul(CPU):
        product = left @ right
    # With bfloat16, the error would be about 0.05.
    torch.testing.assert_close(product.double(), left.double() @ right.double(), atol=2e-4, rtol=0)
