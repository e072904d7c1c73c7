# accelerate launch --config_file training/several_gpus.yaml --num_processes GPUS -m globalpointer_training train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_machines: 1
num_processes: 2
use_cpu: false
