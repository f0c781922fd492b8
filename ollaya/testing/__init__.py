"""A real server for tests. The pytest fixture `ollaya_server` is one."""

from ollaya.testing.server import ScriptedServer

__all__ = ["ScriptedServer"]
