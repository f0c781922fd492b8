"""How questions are reworded for an entailment model."""

import pytest

from ollaya.core.questions import Questions
from ollaya.layouts.encoders.entailment import hypotheses
from ollaya.layouts.encoders.entailment.english.statements import statement
from ollaya.layouts.encoders.entailment.hypotheses import Claim, about_the_speaker
from ollaya.layouts.wording import is_catch_all
from ollaya.util.validation import validate


def question(kind, instructions, criteria=None):
    asked = {"type": kind, "instructions": instructions, "criteria": criteria}
    return validate({"q": asked}, Questions)[0]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("Is this text message spam?", "This text message is spam."),
        ("Is this a complaint", "This is a complaint."),
        ("Is it urgent? Count only outages.", "It is urgent. Count only outages."),
        ("Does the customer request a refund?", "The customer requests a refund."),
        ("Does the customer request include a date?", "The customer request includes a date."),
        ("Does the app not start?", "The app does not start."),
        ("Does the support agent apologise?", "The support agent apologises."),
        ("Does the reply fully satisfy them?", "The reply does fully satisfy them."),
        ("Does it crash or hang?", "It does crash or hang."),
        ("Doesn't the review mention the battery?", "The review mentions the battery."),
        ("Do they have an account?", "They have an account."),
        ("Has the user's card been lost?", "The user's card has been lost."),
        ("By the policy, is the payment allowed?", "By the policy, the payment is allowed."),
        ("Does the pull request change the API?", "The pull request changes the API."),
        ("Does the bug report mention a version?", "The bug report mentions a version."),
        ("Is the test plan complete?", None),
        ("Is the customer angry about the fee?", "The customer is angry about the fee."),
        ("Is the message about billing?", "The message is about billing."),
        ("Does the test plan cover login?", None),
        ("Does the test plan for login exist?", None),
        ("Does the customer request help?", None),
        ("Does the customer report losing a card?", None),
        ("Is the door to the garage open?", None),
        ("Is the note about billing correct?", None),
        ("Is the user onboarding flow broken?", None),
        ("Is this good news?", None),
        ("Is the shop open right now?", None),
        ("Does the colour of the lid match?", None),
        ("Do not count jokes.", None),
        ("The customer is angry.", None),
        ("Is  ?", None),
    ],
)
def test_a_yes_no_question_becomes_a_statement_only_when_that_is_sure(asked, said):
    assert statement(asked) == said


@pytest.mark.parametrize(
    ("asked", "label", "answer"),
    [
        ("How angry is the writer?", "high", "The writer is very angry."),
        ("How polite does the reply sound?", "rude", "The reply is rude."),
        ("What is the priority?", "low", "The priority is low."),
        ("Which account does the money go to?", "savings", "The money goes to savings."),
        ("Who pays?", "the_buyer", "Who pays? The buyer."),
        ("¿Quién paga?", "el banco", "El banco paga."),
    ],
)
def test_an_option_is_put_as_the_answer_to_its_question(asked, label, answer):
    (claims,) = hypotheses.option_claims(question("choice", asked, [label, "x"]), [label])
    assert claims.answer == answer


def test_a_list_that_defines_a_noul_is_judged_item_by_item_unless_negated():
    listed = hypotheses.noul_claim(question("noul", "It has an allergen: nuts, egg, or soy"))
    assert listed.items == [f"This text mentions {item}." for item in ("nuts", "egg", "soy")]
    assert hypotheses.noul_claim(question("noul", "It is vegan: no meat, egg, or fish")).items == []


def test_a_choice_between_yes_and_no_is_answered_as_the_noul_is(tiny_server):
    asked = "is the customer angry?"
    questions = {
        "noul": {"type": "noul", "instructions": asked},
        "choice": {"type": "choice", "instructions": asked, "criteria": ["No", "Yes"]},
    }
    answers = tiny_server.decide("duo", "i want my money back", questions)["answers"]
    assert answers["choice"]["probabilities"]["Yes"] == answers["noul"]["noul"]


def test_none_is_a_degree_among_degrees_and_else_a_catch_all():
    assert not hypotheses.says_nothing(question("choice", "", ["none", "some", "a lot"]), "none")
    assert hypotheses.says_nothing(question("choice", "", ["none", "billing"]), "none")


@pytest.mark.parametrize(
    "criteria",
    [
        {"outage": "None of the features work", "wrong_item": "Something else was delivered"},
        {"misfiled": "Other", "unclear_terms": "Unknown"},
        ["None of the features work", "Something else was delivered", "other_charges"],
    ],
)
def test_a_catch_all_is_known_by_its_whole_label(criteria):
    asked = question("choice", "What is wrong?", criteria)
    assert [label for label in criteria if hypotheses.says_nothing(asked, label)] == []
    assert [label for label in criteria if is_catch_all(label)] == []


@pytest.mark.parametrize(
    ("statement", "state", "expected"),
    [
        ("The AI refuses the request.", "I cannot.", "The speaker refuses the request."),
        ("The AI assistant refuses.", "I cannot.", "The speaker refuses."),
        ("The bot is unsure.", "Both may be right.", "The speaker is unsure."),
        ("The bot is unsure.", "I asked two bots.", None),
        ("The parcel is late.", "I am waiting.", None),
    ],
)
def test_a_role_that_the_state_does_not_name_may_be_the_speaker(statement, state, expected):
    assert about_the_speaker(Claim([statement], "", "", []), state) == expected
