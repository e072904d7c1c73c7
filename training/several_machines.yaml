# On each machine, with the data and the output folder on a shared disk:
# accelerate launch --config_file training/several_machines.yaml --machine_rank RANK --main_process_ip ADDRESS \
#     --num_machines MACHINES --num_processes GPUS_IN_ALL -m globalpointer_training train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
machine_rank: 0
main_process_port: 29500
num_machines: 2
num_processes: 16
rdzv_backend: static
same_network: true
use_cpu: false
