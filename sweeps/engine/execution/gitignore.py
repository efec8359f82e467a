"""Determine which files git ignores, including through symlinks and when git is unavailable.

Git and pathspec do all the pattern matching. This module adds what neither does: it follows
symlinks and nested repositories, and it finds the ignore files for pathspec.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sweeps.engine.execution.credentials import remove_credentials
from trainables.errors import BadInput

# These would point git at a repository other than the one that contains the file.
REPOSITORY_VARIABLES = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"


class IgnoreRules:
    """The ignore rules for files in `root` and for the targets of links in it.

    Files in a repository are checked with `git ls-files`. If git is missing or fails, or there is
    no repository, pathspec matches the ignore files instead. With `standalone`, only the
    .gitignore files in `root` and its subdirectories apply.
    """

    def __init__(self, root: Path, standalone: bool = False) -> None:
        self._root = root
        self._standalone = standalone
        self._repositories: dict[Path, Path | None] = {}
        self._listings: dict[Path, set[Path] | None] = {}
        self._patterns = _PatternMatcher()

    def is_ignored(self, path: Path) -> bool:
        """Return whether the existing `path`, or any target in its chain of links, is ignored."""
        path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
        if self._is_entry_ignored(path):
            return True
        if not path.is_symlink():
            return False
        target = path.parent / path.readlink()
        return any(map(self.is_ignored, [target, *filter(Path.is_symlink, target.parents)]))

    def _is_entry_ignored(self, path: Path) -> bool:
        if self._root.is_relative_to(path):
            return False
        repository = None if self._standalone else self._find_repository(path.parent)
        if repository is None:
            parents = [parent for parent in path.parents if parent not in self._root.parents]
            if not parents:
                return False
            return self._patterns.match_path(path, parents[-1], is_repository=False)
        if self._is_entry_ignored(repository):  # An enclosing repository can ignore a nested one.
            return True
        listing = self._get_listing(path.parent, repository)
        if listing is None:
            return self._patterns.match_path(path, repository, is_repository=True)
        return path not in listing

    def _find_repository(self, directory: Path) -> Path | None:
        if directory not in self._repositories:
            candidates = directory, *directory.parents
            repositories = (path for path in candidates if os.path.lexists(path / ".git"))
            self._repositories[directory] = next(repositories, None)
        return self._repositories[directory]

    def _get_listing(self, directory: Path, repository: Path) -> set[Path] | None:
        for parent in directory, *directory.parents:
            if parent in self._listings and parent.is_relative_to(repository):
                return self._listings[parent]
        self._listings[directory] = _list_unignored_paths(directory, repository)
        return self._listings[directory]


def _list_unignored_paths(directory: Path, repository: Path) -> set[Path] | None:
    """Return the unignored files in `directory` and their parents, or None if git fails."""
    environment = remove_credentials(os.environ)
    for name in REPOSITORY_VARIABLES:
        environment.pop(name, None)
    # Git would skip a corrupt repository and use an enclosing one instead.
    environment["GIT_CEILING_DIRECTORIES"] = str(repository.parent)
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        result = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
    except OSError:
        return None
    if result.returncode or result.stderr:  # Git only warns about an unreadable ignore file.
        return None
    files = {directory / os.fsdecode(name) for name in result.stdout.split(b"\0")}
    directories = {file.parent for file in files}
    return files.union(directories, *(path.parents for path in directories))


class _PatternMatcher:
    """Applies ignore files in git's order of precedence. Unlike in git, tracked files can match."""

    def __init__(self) -> None:
        from pathspec import GitIgnoreSpec

        self._compile_spec = GitIgnoreSpec.from_lines
        self._specs: dict[Path, GitIgnoreSpec] = {}
        self._exclude_files: dict[Path, list[Path]] = {}

    def match_path(self, path: Path, root: Path, is_repository: bool) -> bool:
        if is_repository and root not in self._exclude_files:
            self._exclude_files[root] = _find_exclude_files(root)
        sources = [(root, file) for file in self._exclude_files[root]] if is_repository else []
        entry = root
        # Each parent is checked first, because a file in an ignored directory cannot be included.
        for name in path.relative_to(root).parts:
            sources.insert(0, (entry, entry / ".gitignore"))
            entry /= name
            suffix = "/" if entry.is_dir(follow_symlinks=False) else ""
            matches = (
                self._match_pattern(file, f"{entry.relative_to(base)}{suffix}")
                for base, file in sources
            )
            if next((match for match in matches if match is not None), False):
                return True
        return False

    def _match_pattern(self, ignore_file: Path, name: str) -> bool | None:
        """Return True if `name` is ignored, False if it is re-included, and otherwise None."""
        if ignore_file not in self._specs:
            try:
                lines = _read_text(ignore_file).splitlines()
                self._specs[ignore_file] = self._compile_spec(lines)
            except ValueError as error:
                raise BadInput(f"Cannot apply {ignore_file}: {error}") from None
        return self._specs[ignore_file].check_file(name).include


def _find_exclude_files(repository: Path) -> list[Path]:
    """Return info/exclude and every candidate for core.excludesFile, in order of precedence."""
    git_directory = repository / ".git"
    if git_directory.is_file():  # a submodule or a linked worktree
        git_directory = repository / _read_text(git_directory).removeprefix("gitdir:").strip()
        git_directory /= _read_text(git_directory / "commondir").strip()
    user_directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    configs = [
        git_directory / "config",
        Path(os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig"),
        user_directory / "config",
        Path("/etc/gitconfig"),
    ]
    configured_files = []
    for config in configs:  # The loop appends the files that [include] sections name.
        configured_files += [
            repository / path for path in _read_config_paths(config, "excludesFile")
        ]
        include_paths = _read_config_paths(config, "path")
        included = {(config.parent / path).resolve() for path in include_paths}
        configs += sorted(included.difference(configs))
    return [git_directory / "info/exclude", *configured_files, user_directory / "ignore"]


def _read_config_paths(config: Path, key: str) -> Iterator[Path]:
    pattern = rf'(?im)(?:^|\])\s*{key}\s*=\s*"?([^"#;\n]+)'
    for value in re.findall(pattern, _read_text(config)):
        yield Path(os.path.expanduser(value.strip()))  # noqa: PTH111 (keeps an unknown ~user)


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "surrogateescape")
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return ""
    except OSError as error:
        raise BadInput(
            f"Cannot read {path}: {error.strerror}. It decides which files git ignores, so "
            "nothing is sent to the cluster."
        ) from None
