"""The static figures of one call of a kernel, read in the same way from every compiler's code objects."""

from pathlib import Path

from code_object import CodeObject, Resources
from records import Launch


def describe(launches: list[Launch], scratch: Path) -> dict[str, int]:
    """Instructions and spills are summed over the tasks. Registers and scratch are the largest task's."""
    tasks: list[Resources] = []
    instructions = 0
    for image in dict.fromkeys(launch.image for launch in launches):
        path = scratch / "described.hsaco"
        path.write_bytes(image)
        code = CodeObject(path)
        entries = {launch.entry for launch in launches if launch.image == image}
        instructions += code.instruction_count(entries)
        tasks += map(code.resources, entries)
    return {
        "instructions": instructions,
        "sgprs": max(task.sgprs for task in tasks),
        "vgprs": max(task.vgprs for task in tasks),
        "spills": sum(task.spills for task in tasks),
        "scratch_bytes": max(task.scratch_bytes for task in tasks),
        "launches": len(launches),
    }
