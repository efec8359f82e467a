"""Compares CPU and GPU results. Needs only `core`; run with `pytest -m gpu tests/core`."""

import pytest
import torch
from pydantic import create_model

from core.bgwm.config import BGWMConfig
from core.bgwm.methods import PAPER_METHODS
from core.bgwm.population import Population
from core.bgwm.train import train

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def create_members(method):
    settings = {"method": method, "epochs": 6, "trajectories": 20, "learning_rate": 5e-4}
    return [(BGWMConfig(latent_size=size, **settings), seed) for size, seed in [(8, 0), (3, 1)]]


@pytest.mark.parametrize("method", [*PAPER_METHODS, "bgwm_plus_with_bisimulation"])
def test_bgwm_on_gpu_matches_cpu(method):
    for cpu, gpu in zip(
        train(create_members(method)), train(create_members(method), "cuda"), strict=True
    ):
        assert gpu.curves["loss/total"] == pytest.approx(cpu.curves["loss/total"], rel=2e-3)
        torch.testing.assert_close(gpu.weights, cpu.weights, atol=1e-3, rtol=0)


SCALES = torch.arange(8.0)
CUSTOM_LOSSES = {
    "creates a CPU tensor": lambda step: (step.latent.T.cov() - torch.eye(8)).square().mean(),
    "reads a global tensor": lambda step: (SCALES * step.latent).square().mean(),
    "copies to the GPU": lambda step: (step.latent * step.latent.new_tensor([2] * 8)).var(),
    "synchronizes": lambda step: torch.linalg.svdvals(step.latent).mean(),
}


@pytest.mark.parametrize("kind", CUSTOM_LOSSES)
def test_custom_loss_on_gpu_matches_cpu(kind):
    config = create_model("Config", __base__=BGWMConfig, custom_weight=(float, 1.0))
    config.custom_losses = {"custom": CUSTOM_LOSSES[kind]}
    members = [(config(epochs=6, trajectories=20), seed) for seed in (0, 1)]
    for cpu, gpu in zip(train(members), train(members, "cuda"), strict=True):
        assert gpu.curves["loss/custom"] == pytest.approx(cpu.curves["loss/custom"], rel=2e-3)


def test_bgwm_does_not_synchronize_after_graph_capture():
    population = Population(create_members("bgwm"), torch.device("cuda"))
    for epoch in range(4):
        list(population.train_epoch(epoch))
    torch.cuda.set_sync_debug_mode("error")
    try:
        *_, last_losses = population.train_epoch(4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert last_losses["total"].isfinite().all()


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": method} for method in ("pixels", "expert", "supervised", "covik", "maskedfd")),
        {"encoder": "impala"},
        {"env": "MiniGrid-FourRooms-v0"},
        {"protocol": "task", "transfer_steps": 1024},
    ],
    ids=str,
)
def test_first_ppo_update_matches_cpu_and_resume_is_exact(settings):
    pytest.importorskip("minigrid")
    from core.factored.config import FactoredConfig
    from core.factored.train import Training

    config = FactoredConfig(steps=2048, rollout_steps=32, minibatches=2, **settings)
    cpu, gpu, resumed = (Training(config, 0, device) for device in ("cpu", "cuda", "cuda"))
    for training in cpu, gpu:
        training.advance(0.1)
    assert gpu.result().curves["entropy"] == pytest.approx(cpu.result().curves["entropy"], rel=1e-3)
    resumed.restore(gpu.checkpoint())
    for training in gpu, resumed:
        training.advance(1)
    first, second = gpu.result(), resumed.result()
    assert 2048 in first.curves["entropy"] and first.curves == second.curves
    torch.testing.assert_close(first.weights, second.weights, atol=0, rtol=0)
