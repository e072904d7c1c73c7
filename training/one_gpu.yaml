# accelerate launch --config_file training/one_gpu.yaml -m globalpointer_training train ...
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1
use_cpu: false
