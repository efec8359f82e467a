"""Replays a training step as a CUDA graph, which avoids hundreds of kernel launches."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from core.bgwm.batches import Batch

# CUDA libraries initialize during the first steps, which a graph must not capture.
WARMUP_STEP_COUNT = 3

Losses = dict[str, Tensor]


class CudaGraphRunner:
    """Captures and replays a step, which must update all its state in place, in tensors."""

    def __init__(self) -> None:
        self._warmup_stream = torch.cuda.Stream()
        self._step_counts: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Batch, Losses]] = {}

    def __call__(self, step: Callable[[Batch], Losses], batch: Batch) -> Losses:
        """Run `step`, which must be the same function in every call.

        It is not stored, because the reference cycle would delay freeing its owner's GPU memory.
        """
        # The last batch of an epoch is shorter, so it needs a separate graph.
        batch_size = batch.reward.shape[2]
        self._step_counts[batch_size] += 1
        if self._step_counts[batch_size] <= WARMUP_STEP_COUNT:
            self._warmup_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._warmup_stream):
                losses = step(batch)
            torch.cuda.current_stream().wait_stream(self._warmup_stream)
            return losses
        if batch_size not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            inputs = tree_map_only(Tensor, torch.clone, batch)
            with torch.cuda.graph(graph):  # captures the step without running it
                self._graphs[batch_size] = graph, inputs, step(inputs)
        graph, inputs, outputs = self._graphs[batch_size]
        for static_input, new_input in zip(tree_leaves(inputs), tree_leaves(batch), strict=True):
            if new_input is not None:
                static_input.copy_(new_input)
        graph.replay()
        return {name: value.clone() for name, value in outputs.items()}
