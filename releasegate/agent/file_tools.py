"""The tools that read and edit the checkout."""

from collections import Counter

from releasegate.agent.text import Text
from releasegate.agent.tools import DeleteFile, EditFile, ListFiles, ReadFile, SearchFiles, WriteFile
from releasegate.agent.workspace import Workspace
from releasegate.errors import BadInput, NotFound

PAGE = 300
MAX_MATCHES = 100
MAX_FILE_BYTES = 10_000_000
MAX_LINE = 2000
MAX_RESULT = 40_000  # characters


def list_files(workspace: Workspace, call: ListFiles) -> str:
    paths = list(workspace.paths(call.path, call.glob))
    page = paths[call.offset : call.offset + PAGE]
    if len(page) == len(paths):
        return "\n".join([_count(len(paths), "file"), *page])
    lines = [f"{_count(len(paths), 'file')}; showing {len(page)} from offset {call.offset}"]
    if call.offset == 0:
        depth = len([part for part in call.path.split("/") if part not in ("", ".")]) + 1
        folders = Counter("/".join(parts[:depth]) for path in paths if len(parts := path.split("/")) > depth)
        lines += [f"{folder}/ ({_count(count, 'file')})" for folder, count in folders.most_common(100)]
    return "\n".join([*lines, *page])


def search_files(workspace: Workspace, call: SearchFiles) -> str:
    fold = str.lower if call.ignore_case else str
    wanted, found, skipped = fold(call.text), list[str](), 0
    if "\n" in wanted:
        raise BadInput("text: is searched for within one line, so it cannot hold a line break")
    for path in workspace.paths(call.path, call.glob):
        if workspace.size(path) > MAX_FILE_BYTES:
            skipped += 1
        elif workspace.link(path) is None and (text := Text.of(workspace.read(path))) and wanted in fold(text.raw):
            for number, line in enumerate(text.lines, 1):
                if (column := fold(line).find(wanted)) >= 0:
                    found.append(f"{path}:{number}: {line[max(0, column - 100) : column + 200]}")
                if len(found) > MAX_MATCHES:
                    return "\n".join([f"more than {MAX_MATCHES} matches; narrow the search", *found[:-1]])
    note = f" ({_count(skipped, 'file')} over {MAX_FILE_BYTES:,} bytes not searched)" if skipped else ""
    return "\n".join([_count(len(found), "matching line") + note, *found])


def read_file(workspace: Workspace, call: ReadFile) -> str:
    text = _text(workspace, call.path)
    lines, shown, room = text.lines, [], MAX_RESULT
    if call.start_line > max(1, len(lines)):
        raise BadInput(f"{call.path}: has only {_count(len(lines), 'line')}")
    for number, line in enumerate(lines[call.start_line - 1 :][: call.lines], call.start_line):
        cut = f" [{len(line) - MAX_LINE:,} more characters]" if len(line) > MAX_LINE else ""
        shown.append(f"{number}\t{line[:MAX_LINE]}{cut}")
        if (room := room - len(shown[-1])) < 0:
            break
    extent = f"lines {call.start_line} to {call.start_line + len(shown) - 1} of {len(lines)}" if shown else "empty"
    kind = text.describe()
    return "\n".join([f"{call.path}: {extent}" + (f" ({kind})" if kind else ""), *shown])


def edit_file(workspace: Workspace, call: EditFile) -> str:
    text, count = _text(workspace, call.path).replaced(call.path, call.old, call.new, call.replace_all)
    workspace.write(call.path, text.encode())
    return f"{call.path}: {_count(count, 'replacement')} made"


def write_file(workspace: Workspace, call: WriteFile) -> str:
    try:
        data = _text(workspace, call.path).rewritten(call.path, call.content).encode()
    except NotFound:
        data = call.content.encode()
    workspace.write(call.path, data)
    return f"{call.path}: {_count(len(data), 'byte')} written"


def delete_file(workspace: Workspace, call: DeleteFile) -> str:
    workspace.write(workspace.find(call.path), None)
    return f"{call.path}: deleted"


def _text(workspace: Workspace, path: str) -> Text:
    size = workspace.size(workspace.find(path))
    if size > MAX_FILE_BYTES:
        raise BadInput(f"{path}: is larger than the limit of {MAX_FILE_BYTES:,} bytes", "too_large")
    if (text := Text.of(workspace.read(path))) is None:
        raise BadInput(f"{path}: is a binary file of {_count(size, 'byte')}; it can only be kept or deleted")
    return text


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
