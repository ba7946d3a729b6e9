"""Reads a KubeSchedulerConfiguration v1 into the engine's settings."""

from scheduler.config.configuration import Configuration, load, load_all, parse
from scheduler.config.errors import ConfigError

__all__ = ["ConfigError", "Configuration", "load", "load_all", "parse"]
