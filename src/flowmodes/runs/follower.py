"""A rank that flowmodes starts itself: python -m flowmodes.runs.follower DEVICES NODES PARENT"""

import signal
import sys

from flowmodes.errors import FlowmodesError
from flowmodes.machine import exit_with, tune_process

if __name__ == "__main__":
    devices, nodes, parent = map(int, sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this one
    exit_with(parent)
    tune_process()

    from flowmodes.runs.fitting import follow
    from flowmodes.runs.ranks import Ranks

    try:
        with Ranks(devices, nodes).joined() as ranks:
            follow(ranks)
    except (FlowmodesError, OSError, MemoryError) as error:
        sys.exit(f"error: {error}")
