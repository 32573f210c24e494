"""What made a run: the code, the command and the machine of one job."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from .secrets import masked

_LONGEST = 20_000


def _harmless(text: str) -> str:
    return masked(text[:_LONGEST])


Told = Annotated[str, AfterValidator(_harmless)]


class _Record(BaseModel):
    """A client can be newer than the server, so unknown keys are passed over."""

    model_config = ConfigDict(extra="ignore")


class Git(_Record):
    commit: Told | None = Field(None, description="Null before the first commit.")
    branch: Told | None = None
    remote: Told | None = None
    dirty: bool | None = Field(None, description="Null if git took too long to tell.")
    diff_sha256: Told | None = Field(None, description="Of the uncommitted changes, if there are any.")


class Gpu(_Record):
    name: Told
    memory_bytes: int | None = Field(None, ge=0, lt=2**63)


class Environment(_Record):
    git: Git | None = None
    command: Told | None = None
    directory: Told | None = None
    python: Told | None = None
    packages: dict[Told, Told] = Field({}, max_length=5000)
    host: Told | None = None
    platform: Told | None = None
    cpu: Told | None = None
    cpu_count: int | None = Field(None, ge=0, lt=2**63)
    memory_bytes: int | None = Field(None, ge=0, lt=2**63)
    gpus: list[Gpu] = Field([], max_length=256)
    driver: Told | None = None
    slurm: dict[Told, Told] = Field({}, max_length=100)
    variables: dict[Told, Told] = Field({}, max_length=100)

    def comparable(self) -> dict[str, Any]:
        """What can make two trainings with the same settings come out differently."""
        git = self.git or Git.model_validate({})
        changes = git.diff_sha256[:12] if git.diff_sha256 else "none" if git.dirty is False else None
        told = {"commit": git.commit and git.commit[:12], "uncommitted changes": changes, "command": self.command}
        told |= {"Python": self.python, "GPU": ", ".join(sorted({one.name for one in self.gpus})) or "none"}
        return told | {f"package {name}": version for name, version in self.packages.items()}


class Failure(_Record):
    error: Told = Field(description="The exception's type and message.")
    traceback: Told = Field("", description="Its last lines.")
