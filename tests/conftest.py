import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support import NO_CORPUS

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    left_out = sum(NO_CORPUS in str(report.longrepr) for report in terminalreporter.stats.get("skipped", ()))
    if left_out:
        terminalreporter.write_line(f"{left_out} cases were left out, because {NO_CORPUS}.")


@pytest.fixture
def run_cli(capsys):
    """Run `chat-templating` in this process. Returns the exit status, stdout and stderr."""
    from chat_templating.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code, *capsys.readouterr())

    return run
