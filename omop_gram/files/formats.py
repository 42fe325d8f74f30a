"""Files that users keep carry a format version, and are brought to today's as they are read."""

from collections.abc import Callable
from dataclasses import dataclass

from omop_gram.errors import InputError


@dataclass(frozen=True)
class Format[T]:
    """To change a format, append the function that turns the last one's content into the next one's."""

    migrations: tuple[Callable[[T], T], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def migrated(self, content: T, version: object, name: object) -> T:
        """The file itself stays as it is, so the release that wrote it can still read it."""
        if not isinstance(version, int | float) or version not in range(1, self.version + 1):
            raise InputError(
                f"{name} is not in format {self.version} or an earlier one: it is damaged, or a newer omop-gram "
                "wrote it. Upgrade to use it."
            )
        for migration in self.migrations[int(version) - 1 :]:
            content = migration(content)
        return content
