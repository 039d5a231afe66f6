# GRPO on the starter tasks. Paths start at the folder in which you run verl; on a cluster, every node must see them.
defaults:
  - ppo_trainer
  - _self_

# The arguments of leakgym.EpisodePool. Each loop worker opens a pool with them.
leakgym:
  tasks: starter  # all that the two data sets name, such as [train.jsonl, held-out.jsonl]
  size: 64
  ray: auto  # sandboxes go on the nodes with no GPU, if there are any; null keeps them beside the loop worker
  record: records

data:
  train_files: train.parquet
  val_files: val.parquet
  train_batch_size: 8
  max_prompt_length: 4096
  max_response_length: 12288  # all turns, with the tools' output

algorithm:
  adv_estimator: grpo

actor_rollout_ref:
  model:
    path: Qwen/Qwen3-4B-Instruct-2507
  actor:
    ppo_mini_batch_size: 8
    use_dynamic_bsz: true
    ppo_max_token_len_per_gpu: 16384
  rollout:
    name: vllm
    n: 8
    max_model_len: 16384
    tensor_model_parallel_size: 1
    multi_turn:
      format: hermes  # how the model writes a call; Qwen3-Coder needs qwen3_coder
      max_assistant_turns: 30
    agent:
      num_workers: 1
      agent_loop_config_path: agent_loops.yaml
      agent_loop_manager_class: leakgym.integrations.verl.agent_loop.LeakgymAgentLoopManager

trainer:
  project_name: leakgym
  experiment_name: starter
  logger: [console]
  n_gpus_per_node: 8
  save_freq: 10
  test_freq: 10
