"""The command that runs one of our modules in a process of its own."""


def module_command(python: str, module: str, *arguments: object) -> list[str]:
    # -P: a file in the current folder must never be imported in place of a library.
    return [python, "-P", "-X", "utf8", "-u", "-m", module, *map(str, arguments)]
