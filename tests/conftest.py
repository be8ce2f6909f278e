import os

from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# As the command does before it imports PyTorch; most tests run it within this process.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
