"""Interactive labelling in a terminal, for example over SSH."""

import io
import sys
from contextlib import suppress

from rarefind.classes import normalise_label
from rarefind.cli import display
from rarefind.cli.output import escape_controls
from rarefind.errors import PoolExhausted, RarefindError
from rarefind.project.project import Project
from rarefind.project.results import Action, Question

HELP_TEXT = (
    "Type a class's name (Tab completes it) or its number, or press Enter for the suggestion.\n"
    "/s skip   /j junk   /u undo   /a all columns   /q quit   =NAME a name, exactly as typed"
)
MAX_COLUMNS = 10
PICTURE_WIDTH = 48


def label_in_terminal(project: Project) -> None:
    """Prompt for labels until EOF. Each answer is saved before the next question is shown."""
    _enable_tab_completion(project)
    print(HELP_TEXT)
    with suppress(EOFError, KeyboardInterrupt):
        while question := _get_next_question(project):
            _print_question(project, question, MAX_COLUMNS)
            display.print_action(_prompt_for_answer(project, question))
    print()
    display.print_status(project.status())


def _get_next_question(project: Project) -> Question | None:
    try:
        return project.ask()
    except PoolExhausted as error:
        print(escape_controls(error))
        return None


def _print_question(project: Project, question: Question, max_columns: int | None) -> None:
    item = project.item(question.id)
    print()
    sparklines = project.render_sparklines(item.id)
    if item.has_picture and not sparklines and sys.stdout.isatty():
        _print_image(project.render_picture(item.id, PICTURE_WIDTH))
    display.print_item(item, f"{display.format_heading(item)}: {question.reason}", max_columns)
    for name, line in sparklines.items():
        print(f"{line}  {escape_controls(name)}")
    shortcuts = {name: f"[{key}] " for key, name in _build_shortcuts(project).items()}
    names = [discovery.name for discovery in project.discovery()]
    print("  ".join(escape_controls(shortcuts.get(name, "") + name) for name in names))


def _prompt_for_answer(project: Project, question: Question) -> Action:
    prompt = f"Class [{escape_controls(question.suggested)}]: " if question.suggested else "Class: "
    while True:
        text = input(prompt).strip()
        try:
            match text.lower():
                case "/q":
                    raise EOFError
                case "/s":
                    return project.skip(question.id)
                case "/j":
                    return project.junk(question.id)
                case "/u":
                    return project.undo()
                case "/a":
                    _print_question(project, question, None)
                case _ if text.startswith("/") or text == "?":
                    print(HELP_TEXT)
                case _:
                    return project.teach(question.id, _resolve_class_name(text, project, question))
        except RarefindError as error:
            print(escape_controls(error))


def _resolve_class_name(text: str, project: Project, question: Question) -> str:
    shortcuts = _build_shortcuts(project)
    if shortcuts and text.isdecimal() and text not in shortcuts:
        raise RarefindError(f"No class has the number {text}. To name one so, type ={text}")
    return shortcuts.get(text, text.removeprefix("=")) if text else question.suggested or ""


def _build_shortcuts(project: Project) -> dict[str, str]:
    """Map shortcuts to class names. Classes without an assigned key are numbered from 11.

    The result is empty if any class name is a number, which would be ambiguous.
    """
    classes = project.summarise_annotations().classes
    names = [details.name for details in classes]
    keys = {details.name: details.key for details in classes if details.key}
    if any(name.isdecimal() for name in names):
        return {}
    numbered_names = enumerate((name for name in names if name not in keys), 11)
    return {keys[name]: name for name in keys} | {
        str(number): name for number, name in numbered_names
    }


def _enable_tab_completion(project: Project) -> None:
    def get_completion(prefix: str, index: int) -> str | None:
        names = [n for n in project.build_status().classes if n.isprintable()]
        matches = [n for n in names if str(normalise_label(n)).startswith(prefix.casefold())]
        return matches[index] if index < len(matches) else None

    with suppress(ImportError):  # Windows has no readline
        import readline

        readline.set_completer(get_completion)
        readline.set_completer_delims("")
        is_libedit = "libedit" in (readline.__doc__ or "")
        readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")


def _print_image(image_bytes: bytes | None) -> None:
    """Print two pixels per character: the upper as foreground and the lower as background."""
    import numpy as np
    from PIL import Image, ImageOps
    from rich.console import Console
    from rich.text import Text

    if image_bytes is None:
        return
    image = Image.open(io.BytesIO(image_bytes)).convert("RGB")
    max_size = min(PICTURE_WIDTH, 3 * max(image.size))
    pixels = np.asarray(ImageOps.contain(image, (max_size, max_size)))
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
        pairs = zip(upper, lower, strict=True)
        blocks = (("▀", f"#{a.tobytes().hex()} on #{b.tobytes().hex()}") for a, b in pairs)
        Console().print(Text.assemble(*blocks), no_wrap=True)
