"""torch settings for the built-in models. torch is imported on first use."""


def torch_has_cuda() -> bool:
    """Return whether torch was built with CUDA. The driver's machine may have no GPU."""
    import torch

    return bool(torch.backends.cuda.is_built())


def reset_torch_defaults() -> None:
    """Undo a script's changes, so that a built-in model trains as under `latentsweep train`."""
    import torch

    torch.set_default_dtype(torch.float32)
    torch.set_default_device(None)
    torch.set_grad_enabled(True)
