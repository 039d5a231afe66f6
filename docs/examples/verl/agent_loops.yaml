- name: leakgym
  _target_: leakgym.integrations.verl.agent_loop.LeakgymAgentLoop
