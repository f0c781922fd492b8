"""One sentence hidden in a thousand words of unrelated text."""

from tests.support import tasks

# Invented sentences, each with a noul that is true of it. Their labels are model-labelled.
HIDDEN = {
    "Please close my account at the end of the month.": "The writer wants to close their account.",
    "I would like my money back for this order.": "The customer asks for a refund.",
    "The app crashes every time I open it.": "Does the writer report a software problem?",
    "If this is not fixed, my lawyer will be in touch.": "The writer threatens legal action.",
    "Could we move our meeting to Thursday afternoon?": "Someone wants to reschedule a meeting.",
    "I forgot my password and cannot sign in.": "The writer cannot log in.",
    "My parcel still has not arrived.": "A delivery is late.",
    "I am severely allergic to peanuts.": "Does the writer have an allergy?",
    "Please take me off your mailing list.": "The writer wants to unsubscribe.",
    "I have moved, so please update my address.": "The customer has a new address.",
}


def search(server, cases):
    """Whether `duo:en` says yes to each case, with its sentence and without."""

    def is_true(state, asked):
        questions = {"q": {"type": "noul", "instructions": asked}}
        body = {"model": "duo:en", "state": state, "questions": questions}
        return server.post("/v1/systemone", body).json["answers"]["q"]["noul"] > 0.5

    seeded = list(enumerate(cases))
    found = [is_true(tasks.unrelated_text(seed, text), asked) for seed, (text, asked) in seeded]
    alarms = [is_true(tasks.unrelated_text(seed), asked) for seed, (_, asked) in seeded]
    return found, alarms
