"""Packages get the course as `gemmlab lab` hands it out, and not as it lies in a used clone."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CourseHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # that reads the clone itself
            return
        root = Path(self.root)
        course = runpy.run_path(str(root / "helpers/gemmlab/course.py"))["read_course"](root)
        if course.note:
            self.app.display_warning(course.note)
        self._staging = tempfile.TemporaryDirectory()
        home = Path("gemmlab" if self.target_name == "wheel" else "")
        for name, contents in course.files.items():
            staged = self._staging.name / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(contents)
            build_data["force_include"][str(staged)] = (home / name).as_posix()
