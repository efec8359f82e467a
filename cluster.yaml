# AWS: an on-demand CPU head, and spot GPU workers that scale from zero. See docs/cluster.md.
cluster_name: latentsweep
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws # Ray creates a security group whose only public port is ssh
  region: us-west-2
  cache_stopped_nodes: true # `ray down` stops the head, which keeps its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # no trials run on the head
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: false}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 120, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

file_mounts:
  ~/.latentsweep/node.sh: cluster/node.sh
  ~/.latentsweep/pin_image.py: cluster/pin_image.py
  ~/.latentsweep/pyproject.toml: pyproject.toml
  ~/.latentsweep/constraints.txt: constraints.txt
setup_commands: [bash ~/.latentsweep/node.sh setup]
head_setup_commands: []
head_start_ray_commands: [bash ~/.latentsweep/node.sh head]
worker_start_ray_commands: [bash ~/.latentsweep/node.sh worker]
