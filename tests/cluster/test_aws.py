"""cluster.yaml and S3 checkpoints, against moto on loopback. Nothing here reaches AWS."""

import json
import os
import runpy
import sys
import tempfile

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.sdk import bootstrap_config

from sweeps.cluster import discovery
from sweeps.cluster.ssh_client import ClusterError
from sweeps.engine.execution.ray_patches import create_node_provider
from sweeps.engine.storage.checkpoints import ExternalCheckpointStore
from sweeps.engine.storage.paths import SweepDirectory
from tests.support import ROOT
from trainables.errors import BadInput
from trainables.protocol import Checkpoint

REGION = "us-west-2"


def read_config(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.fixture(scope="module")
def moto_address():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        yield "{}:{}".format(*server.get_host_and_port())
        server.stop()


@pytest.fixture(autouse=True)
def isolated_aws_environment(moto_address, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOME": str(tmp_path),
        "AWS_ENDPOINT_URL": f"http://{moto_address}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(ROOT)


def test_both_configs_are_valid_and_have_the_same_node_setup():
    aws, lab = (prepare_config(read_config(name)) for name in ("cluster.yaml", "cluster_lab.yaml"))
    for config in aws, lab:
        validate_config(config)
    shared_keys = [
        key for key in lab if key.endswith("_commands") or key in ("file_mounts", "auth_mode")
    ]
    assert {key: aws[key] for key in shared_keys} == {key: lab[key] for key in shared_keys}


def test_aws_cluster_is_bootstrapped_and_discovered_until_stopped(tmp_path, monkeypatch):
    assert discovery.find_launched_head() == (None, [])
    config = bootstrap_config(read_config("cluster.yaml"))
    ec2 = boto3.resource("ec2", REGION)
    node_types = config["available_node_types"]
    node_configs = [node_type["node_config"] for node_type in node_types.values()]
    (group,) = {group for node in node_configs for group in node["SecurityGroupIds"]}
    open_rules = [rule for rule in ec2.SecurityGroup(group).ip_permissions if rule["IpRanges"]]
    assert [(rule["FromPort"], rule["ToPort"]) for rule in open_rules] == [(22, 22)]
    assert node_types["gpu"]["resources"]["GPU"] == 1
    assert node_types["head"]["resources"]["CPU"] == 0
    assert discovery.find_launched_head() == (None, ["latentsweep"])

    image = next(iter(ec2.images.all())).id  # moto does not resolve the SSM parameter
    provider = create_node_provider(config)
    head_config = node_types["head"]["node_config"] | {"ImageId": image}
    tags = {"ray-node-type": "head", "ray-launch-config": "x"}
    (node_id,) = provider.create_node(head_config, tags, 1)
    head, _ = discovery.find_launched_head()
    assert (head.node_id, head.address) == (node_id, ec2.Instance(node_id).public_ip_address)
    assert discovery.find_head_from_file(ROOT / "cluster.yaml") == head

    (path := tmp_path / "bootstrap.json").write_text(json.dumps(config))
    monkeypatch.setattr(sys, "argv", ["pin_image.py", str(path)])
    runpy.run_path(str(ROOT / "cluster/pin_image.py"))
    pinned = json.loads(path.read_text())["available_node_types"]
    assert pinned["gpu"]["node_config"]["ImageId"] == image
    assert pinned["head"] == node_types["head"]

    directory = SweepDirectory(tmp_path)
    discovery.save_cluster_config(directory, head)
    provider.terminate_node(node_id)  # as `ray down` does
    assert ec2.Instance(node_id).state["Name"] == "stopped"
    assert discovery.find_launched_head() == (None, ["latentsweep"])
    with pytest.raises(ClusterError, match="no longer running, and its head's disk may contain"):
        discovery.get_saved_head(directory)
    with pytest.raises(BadInput, match="is not running"):
        discovery.find_head_from_file(ROOT / "cluster.yaml")


@pytest.mark.parametrize("backend", ["s3", "directory"])
def test_external_checkpoints_are_written_read_and_deleted(tmp_path, moto_address, backend):
    uri = str(tmp_path / "a mount")
    if backend == "s3":
        boto3.client("s3", "us-east-1").create_bucket(Bucket="bucket")
        uri = f"s3://bucket/mine?scheme=http&region=us-east-1&endpoint_override={moto_address}"
    first, second = (ExternalCheckpointStore(tmp_path / "trials", uri, "id") for _ in range(2))
    first.write_checkpoint(3, {"x": 1}, saved := Checkpoint(4, {0: b"weights"}))
    local_files = [path for path in (tmp_path / "trials").rglob("*") if path.is_file()]
    assert {path.name: path.read_bytes() for path in local_files} == {"checkpoint.elsewhere": b""}
    assert [second.read_checkpoint(3, {"x": x}, (0,)) for x in (1, 2)] == [saved, None]
    second.delete_checkpoint(3, {"x": 1})
    assert first.read_checkpoint(3, {"x": 1}, (0,)) is None


def test_missing_bucket_raises_bad_input_without_credentials(tmp_path, moto_address):
    query = f"scheme=http&region=us-east-1&endpoint_override={moto_address}"
    uri = f"s3://me:secret/secret@missing/x?{query}"
    with pytest.raises(BadInput, match="Cannot keep checkpoints at s3://missing/x") as error:
        ExternalCheckpointStore(tmp_path, uri, "id")
    assert "secret" not in str(error.value)
