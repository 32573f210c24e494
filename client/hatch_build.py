"""Builds the client from the server's own source."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        root = Path(self.root)
        # A source distribution has its copy already.
        if not (root / "trainboard_client").exists():
            build_data["force_include"] |= {
                str(root.parent / "app" / name): f"trainboard_client/{name}" for name in self.config["sources"]
            }
