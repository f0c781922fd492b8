"""The interactive prompt of `run`."""

from contextlib import suppress

from ollaya.cli.inputs import read_questions
from ollaya.cli.output import note, print_json
from ollaya.cli.run_context import RunContext
from ollaya.util.errors import OllayaError

_QUOTES = '"""'
_HELP = f"""Type a state and press Enter. Put {_QUOTES} around one of several lines.
  /preset NAME          ask a preset's questions
  /set questions FILE   ask a file's questions
  /show                 print the model and the questions
  /clear                clear the screen
  /bye                  leave (or Ctrl+D)"""


def run_prompt(context: RunContext) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() its line editing
    context.load()
    note("Type a state, or /? for help.")
    while True:
        try:
            line = input(">>> ").strip()
            if line in ("/bye", "/exit"):
                return
            if line.startswith("/"):
                _run_command(context, line)
            elif line:
                context.answer(_whole_state(line))
        except OllayaError as error:
            note(f"Error: {error}")
        except KeyboardInterrupt:
            note(" (/bye or Ctrl+D leaves)")
        except EOFError:
            print()
            return


def _whole_state(line: str) -> str:
    if not line.startswith(_QUOTES):
        return line
    lines = [line.removeprefix(_QUOTES)]
    while not lines[-1].rstrip().endswith(_QUOTES):
        lines.append(input("... "))
    return "\n".join(lines).rstrip().removesuffix(_QUOTES).strip()


def _run_command(context: RunContext, line: str) -> None:
    match line.split(None, 2):
        case ["/preset", name]:
            context.use_preset(name)
        case ["/set", "questions", source]:
            context.use_questions(read_questions(source))
        case ["/show"]:
            print_json({"model": context.request["model"], "questions": context.questions})
        case ["/clear"]:
            print("\x1b[2J\x1b[H", end="")
        case ["/?" | "/help"]:
            print(_HELP)
        case _:
            note(
                "unknown command; /? lists them, "
                f"and {_QUOTES} goes around a state that starts with /"
            )
