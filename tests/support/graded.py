"""Small invented tasks with ordered levels. Their labels are model-labelled."""

_TASKS = {
    ("How urgent is this message?", "low", "medium", "high"): [
        "No rush at all, but the logo on the help page is a bit blurry.|Whenever you have time, "
        "could you update my postal address?|Just an idea for next year: a dark theme.|Thanks for "
        "the newsletter, nothing needed.|One day it would be nice to sort by colour.",
        "Please send the invoice by the end of the week.|The export is slow; can you look in the "
        "next few days?|We need two more seats before next month.|My parcel is three days late, "
        "please check.|A report shows old figures and we present it on Friday.",
        "The whole site is down and nobody can pay!|Someone is emptying my account right now.|Our "
        "flight leaves in an hour and the tickets are gone.|There is smoke coming from the "
        "charger.|All patient records vanished, we need help immediately.",
    ],
    ("How frustrated is the customer?", "calm", "concerned", "annoyed", "furious"): [
        "Hello, could you tell me your opening hours?|Thanks, that fixed it.|I would like to add a "
        "second user.|Please send a copy of my receipt.",
        "I am a little worried that my payment has not shown up.|Is it normal that the parcel has "
        "not moved? I hope it is not lost.|I saw a login that I do not recognise, should I worry?|"
        "The battery gets warm, is that safe?",
        "This is the second time I have had to ask. Not great.|Your update moved everything again, "
        "which is irritating.|I have waited a week for a simple answer.|The app keeps logging me "
        "out and it is getting tiresome.",
        "This is an absolute DISGRACE, you thieves!|I am livid. Worst company on earth!!!|How dare "
        "you charge me again, I will sue!|FIX IT NOW, you useless idiots!",
    ],
    (
        "How severe is the bug?",
        "Cosmetic issue only",
        "A feature is impaired but there is a workaround",
        "The product cannot be used",
    ): [
        "The footer has a typo.|The icon is two pixels off centre.|The button is the wrong shade "
        "of blue.|The heading uses a different font.|A margin looks uneven on tablets.",
        "Drag and drop fails, but the upload button works.|Search ignores accents, so I type "
        "without them.|PDF export fails; I print to PDF instead.|The shortcut is broken, though "
        "the menu does the job.|Sorting only works after a refresh.",
        "The app crashes on launch every time.|Nobody can log in.|Every page returns error 500.|"
        "The installer fails and nothing runs.|After the update the screen stays black.",
    ],
    ("Rate the stay.", "terrible", "poor", "average", "good", "excellent"): [
        "Filthy room, bedbugs and abusive staff. Never again.|The worst night of my life.|A "
        "disgusting dump; we left at midnight.",
        "Rather noisy, and breakfast was a letdown.|The room was tired and overpriced.|Slow "
        "service and a lumpy bed.",
        "It was okay, nothing special.|An ordinary hotel that does the job.|Some things were "
        "fine, others less so.",
        "Nice room and friendly staff.|A pleasant stay, I would come back.|Comfortable and well "
        "located.",
        "Absolutely perfect in every way!|The best hotel I have ever visited.|Outstanding from "
        "start to finish.",
    ],
}


def graded_tasks():
    """Each task's rows, as lines of labelled JSON Lines."""
    for (instructions, *levels), by_level in _TASKS.items():
        questions = {"q": {"type": "score", "instructions": instructions, "criteria": levels}}
        yield [
            {"state": state, "questions": questions, "labels": {"q": level}}
            for level, states in enumerate(by_level)
            for state in states.split("|")
        ]
