"""A strategy of two steps. Run as a program, this is `ollaya` with that strategy known."""

from ollaya.models.strategies import STRATEGIES, Step


class QuickThenCareful:
    """The route `careful` gets the questions from which `quick` abstains."""

    def __init__(self, router, questions, text):
        pass

    def first(self, state):
        return Step("quick", "first")

    def after(self, step, answers):
        unsure = [key for key, answer in answers.items() if answer.abstain]
        return Step("careful", "unsure", unsure) if unsure and step.route == "quick" else None


if __name__ == "__main__":
    from ollaya.cli.main import main

    STRATEGIES["two-steps"] = QuickThenCareful
    raise SystemExit(main())
