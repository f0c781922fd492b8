"""Layouts that ask an NLI model, the judge, whether the state entails hypotheses.

A noul becomes its statement, and each option becomes a subject and an answer to the question
(`hypotheses.py`). The judge scores each hypothesis against the state, and once against neutral
texts, which gives its prior (`margins.py`). That is cached, and owes nothing to other states. A
logit is a weighted sum of this evidence (`evidence.py`, `weighing.py`). The weights are in
`models/fitted.json`, and fitting them on many unlike tasks also calibrates them.

Every row runs the whole network on the whole state. Sharing the state between rows in the lower
layers loses about 0.01 of accuracy, and a head that is fitted on an earlier layer loses more.
"""
