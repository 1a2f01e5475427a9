# An autoscaling cluster on AWS: a CPU head, and up to 64 GPUs that exist only while they have work.
# Replace each CHANGE-ME, then see docs/clusters.md.
cluster_name: depthscene
max_workers: 24
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Ray's default security group admits SSH and nothing else from outside. Keep it so.

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/depthscene:0.1.0  # built from cluster/Dockerfile
  container_name: depthscene
  pull_before_run: true
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_REGION=us-west-2
    - --env DEPTHSCENE_HOME=s3://CHANGE-ME/depthscene
    - --env MLFLOW_TRACKING_URI=http://CHANGE-ME:5000

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it drives jobs and takes none of their work
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image CHANGE-ME  # with Docker and NVIDIA's driver, such as a Deep Learning AMI
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  # `resources` are written out, since depthscene checks each request against them.
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 48, GPU: 4}
    node_config: &worker
      InstanceType: g5.12xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: CHANGE-ME}  # may use the bucket, and the head may pass it on
      # A run goes on from its checkpoint when a node is taken back. Delete this for on-demand.
      InstanceMarketOptions: {MarketType: spot}
  cpu:  # ingests and encodes
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      <<: *worker
      InstanceType: c6i.8xlarge

setup_commands: []  # the image has everything
head_setup_commands: []
worker_setup_commands: []

# The dashboard listens on the head's loopback. `ray dashboard ray_cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
