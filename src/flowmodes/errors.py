"""The errors that users see as one line, without a traceback."""


class FlowmodesError(Exception):
    """Bad input or a failed run. The message names the cause and the way out."""


class Interrupted(KeyboardInterrupt):
    """A signal asked the process to stop. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number
