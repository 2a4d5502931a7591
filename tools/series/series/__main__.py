# SPDX-License-Identifier: GPL-2.0
"""Usage: python3 -m series LINUX_SOURCE OUTPUT_FOLDER

Commits each patch to a scratch repository that holds only the files concerned, and has git write
the mails. The author is the one in git's environment variables.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import history, plan, state
from .placement import target
from .plan import COMMON, TOP, Patch, PlanError, Series

# The lines of a cover letter, without the list of patches.
PAGE = 60


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}
        self.git("init", "--quiet")

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.folder, text=True)

    def commit(self, files: dict[str, str], message: str) -> None:
        for file, text in files.items() - self.files.items():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_text(text)
        self.files = files
        self.git("add", "--force", "--all")
        self.git("commit", "--quiet", "--message", message)

    def add_patch(self, patch: Patch, files: dict[str, str]) -> None:
        for file in patch.files:
            if (TOP / file).stat().st_mode & 0o100:
                (self.folder / target(file)).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / target(file)).touch(0o755)
        self.commit(files, f"{patch.subject}\n\n{patch.message}\n{COMMON['trailers']}")

    def write_mails(self, series: Series, folder: Path) -> None:
        blurb = f"{series.cover}\n{COMMON['origin']}"
        if blurb.count("\n") > PAGE:
            raise PlanError(f"the cover letter of {series.name} is longer than {PAGE} lines")
        options = "--quiet", "--cover-letter", "--zero-commit", "--no-signature", "--no-renames"
        self.git("format-patch", *options, f"-{len(series.patches)}", "-o", str(folder))
        letter = folder / "0000-cover-letter.patch"
        text = letter.read_text().replace("*** SUBJECT HERE ***", series.subject)
        # Under another suffix, so that `git am *.patch` passes it by.
        letter.with_suffix(".txt").write_text(text.replace("*** BLURB HERE ***\n", blurb))
        letter.unlink()


def generate(source: Path, output: Path, scratch: Path) -> None:
    all_series = plan.load()
    patches = [patch for series in all_series for patch in series.patches]
    trees = [
        state.after(source, files, patches[:count], patches[count:])
        for count, files in enumerate(history.states(all_series), 1)
    ]
    last = trees[-1]
    repository = Repository(scratch)
    repository.commit({file: text for file in last if (text := last.original(file))}, "Linux")
    for letter in list(output.glob("[0-9]-*/0000-cover-letter.txt")):
        shutil.rmtree(letter.parent)
    for series in all_series:
        for patch in series.patches:
            repository.add_patch(patch, trees.pop(0))
        repository.write_mails(series, output / series.name)


def main() -> None:
    source, output = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        try:
            generate(source, output, Path(scratch))
        except PlanError as error:
            sys.exit(f"[series] error: {error}\n[series] to fix it: see tools/series/plan")


if __name__ == "__main__":
    main()
