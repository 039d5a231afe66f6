# Start NeMo Gym in the folder that holds this file and responses_api_agents/, or name it in NEMO_GYM_EXTRA_ROOTS.
leakgym_agent:
  responses_api_agents:
    leakgym_agent:
      entrypoint: app.py
      model_server:
        type: responses_api_models
        name: policy_model
      reply_timeout: 3600  # seconds for one reply of the model; then the rollout fails and frees its place
      # The arguments of leakgym.EpisodePool. Give absolute paths, since the server runs in a folder of its own.
      pool:
        tasks: starter  # the same as for the data set
        size: 64  # episodes at once; further rollouts wait
        max_steps: 50
        # record: /data/records
        # schedule: adaptive
        # ray: auto  # sandboxes on the cluster's CPU nodes, where Ray's Python needs leakgym

leakgym_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server:
        type: responses_api_agents
        name: leakgym_agent
