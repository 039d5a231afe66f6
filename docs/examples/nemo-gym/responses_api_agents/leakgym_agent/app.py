"""NeMo Gym runs this file, in an environment that it builds from requirements.txt."""

from leakgym.integrations.nemo_gym.agent import LeakgymAgent

if __name__ == "__main__":
    LeakgymAgent.run_webserver()
