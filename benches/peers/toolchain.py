"""Finds and runs LLVM's tools and the project's own programs."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILDS = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
# Every profile generates the same code, so only the host's times need a release build.
DEV, RELEASE = BUILDS / "debug", BUILDS / "release"


def output(*command: object, stdin: str = "", variables: dict[str, str] | None = None) -> str:
    """Runs a command that must succeed, and returns what it printed."""
    words = [str(word) for word in command]
    environment = os.environ | (variables or {})
    process = subprocess.run(words, input=stdin, env=environment, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        sys.exit(f"{' '.join(words)} failed with status {process.returncode}:\n{process.stdout}{process.stderr}")
    return process.stdout


@functools.cache
def llvm_bin() -> Path:
    """The folder that holds clang, ld.lld and the binary tools of the LLVM that Wavefit is built with."""
    version = (ROOT / "LLVM_VERSION").read_text().strip()
    if prefix := os.environ.get(f"LLVM_SYS_{version}1_PREFIX"):
        return Path(prefix) / "bin"
    return Path(output(f"llvm-config-{version}", "--bindir").strip())


def llvm(tool: str, *arguments: object) -> str:
    """Runs one of LLVM's tools."""
    return output(llvm_bin() / tool, *arguments)


def example(build: Path, name: str, *arguments: object, stdin: str = "") -> Any:
    """Runs one of the Rust programs of this folder, and returns the JSON that it printed."""
    return json.loads(output(build / "examples" / name, *arguments, stdin=stdin))
