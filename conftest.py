"""Settings for nbval. They are here because pytest reads tests/conftest.py only for tests/."""


def pytest_collectstart(collector):
    # Markdown carries the note on which back end runs. HTML repeats a plain-text output, which is
    # compared, in markup that changes with Pygments' version.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/markdown", "text/html")
