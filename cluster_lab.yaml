# On-premises Linux machines. Fill in the addresses and the ssh user. See docs/cluster.md.
cluster_name: latentsweep-lab
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.11
  worker_ips: [192.0.2.12]

auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/id_ed25519 # Ray copies it to the head, which logs in to the workers

file_mounts:
  ~/.latentsweep/node.sh: cluster/node.sh
  ~/.latentsweep/pin_image.py: cluster/pin_image.py
  ~/.latentsweep/pyproject.toml: pyproject.toml
  ~/.latentsweep/constraints.txt: constraints.txt
setup_commands: [bash ~/.latentsweep/node.sh setup]
head_setup_commands: []
head_start_ray_commands: [bash ~/.latentsweep/node.sh head]
worker_start_ray_commands: [bash ~/.latentsweep/node.sh worker]
