"""The words by which the parts of a question are told apart, in place of a parser."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FORMS_OF_BE = _words("is are was were")
AUXILIARIES = FORMS_OF_BE | _words(
    "does do did has have had can could will would should must may might shall"
)
PRONOUNS = _words(
    "i you he she it we they there someone something anyone anything somebody anybody everyone "
    "everything"
)
DEMONSTRATIVES = _words("this that these those")
DETERMINERS = DEMONSTRATIVES | _words("the a an any my our your their his her its some all every")
PREPOSITIONS = _words("about from for in on at to by with into under over up out as")
ADVERBS = _words("not also still ever already never just now too very really only likely")

# What questions are usually about, in the singular.
NOUNS = _words(
    """
    account ad address agent alarm alert answer app applicant application article assistant author
    bill booking bug buyer call caller candidate card case change child claim clause client code
    command comment commit company complaint contract conversation customer delivery description
    device doctor document driver e-mail email employee entry error event expense feature feedback
    file food form guest headline host image incident invoice issue item job language letter line
    listing log mail manager meeting member message model money note order owner package page parcel
    parent passage passenger patient payment person pet photo picture player post poster price
    problem product project prompt query question reader recipe reply report request response review
    reviewer room seller sender sentence server service shipment site situation speaker statement
    story student symptom system task team tenant test text thread ticket title tone transaction
    transcript transfer tweet user visitor website writer
    """
)
# Those who may have written a text. A judge takes its "I" for a customer, a user or a writer, but
# not for these.
SPEAKERS = _words(
    """
    agent ai applicant assistant author bot buyer caller candidate chatbot client doctor driver
    employee guest host landlord llm manager member model owner parent passenger patient player
    poster reader reply response reviewer seller sender student teacher tenant visitor
    """
)
# In their base form.
VERBS = _words(
    """
    accept address admit affect agree allow answer apologise apologize appear apply approve argue
    arrive ask attack attempt be believe belong blame break buy call cancel cause change choose cite
    claim come complain comply concern confirm contain contradict convey count cover crash criticise
    criticize demand deny depart describe disagree disclose discuss dislike dispute end enjoy
    explain expose express fail feel find fit follow get give go hate have help hold imply include
    indicate insult intend involve know leave like list live look love make match mean meet mention
    name need offer open order own pass pay plan praise prefer promise promote propose provide
    qualify raise read receive recommend refer reflect refuse reject relate report request require
    resolve return reveal run say seek seem send share show solve sound speak specify start state
    stay suggest support take talk tell thank think threaten try understand use violate want warn
    wish work write
    """
)
# These can also end a subject, as in "the test plan".
VERBS_THAT_ARE_NOUNS = _words(
    """
    address answer attack attempt blame break buy call cause change claim concern count cover crash
    demand dispute end fail feel find fit hate help hold insult leave like list live look love match
    name need offer open order own pass pay plan praise promise reject report request return run
    share show sound start state stay support talk try use wish work
    """
)
OBJECT_STARTS = _words("me him us them how what whether why")
ADJECTIVES = _words(
    """
    angry bad busy clear complete correct dead empty fake false free full good happy late low high
    necessary off open polite ready relevant right rude sad safe true unhappy unsafe urgent valid
    wrong
    """
)
IRREGULAR_PARTICIPLES = _words(
    "been broken done found given gone known left lost made paid sent sold stolen taken written"
)
