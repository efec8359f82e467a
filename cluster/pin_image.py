"""Usage: pin_image.py CONFIG. Set the AWS workers' ImageId in CONFIG to the head's image id.

The image that an SSM parameter names can change while the cluster is running, and the IAM role
that Ray assigns to the head is not permitted to read SSM parameters.
"""

import json
import sys
from pathlib import Path

import boto3

path = Path(sys.argv[1])
config = json.loads(path.read_text())
if config["provider"]["type"] == "aws":
    head_attributes = {
        "tag:ray-cluster-name": config["cluster_name"],
        "tag:ray-node-type": "head",
        "instance-state-name": "running",
    }
    ec2 = boto3.resource("ec2", config["provider"]["region"])
    filters = [{"Name": name, "Values": [value]} for name, value in head_attributes.items()]
    (head,) = ec2.instances.filter(Filters=filters)
    for name, node_type in config["available_node_types"].items():
        uses_ssm_parameter = node_type["node_config"]["ImageId"].startswith("resolve:ssm:")
        if uses_ssm_parameter and name != config["head_node_type"]:
            node_type["node_config"]["ImageId"] = head.image_id
    path.write_text(json.dumps(config))
