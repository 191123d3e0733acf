"""Showing a failed check in a notebook."""

from gemmlab.runtime.notices import notebook_shell


def show_wrong_elements(error: BaseException | None) -> None:
    """In a notebook, draw the map of a failed check, unless every element is wrong."""
    wrong = getattr(error, "wrong", None)
    if not isinstance(error, AssertionError) or wrong is None or wrong.all():
        return
    if notebook_shell():
        from IPython.display import display

        from gemmlab.teaching.draw import wrong_elements

        display(wrong_elements(error))
