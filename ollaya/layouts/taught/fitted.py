"""What teaching writes into a model's decision layer. The arrays are in its heads layer."""

from attrs import Factory, frozen


@frozen(kw_only=True)
class QuickWay:
    """When a state is answered from the mean of its tokens' vectors, without the network."""

    sharpness: float
    # To the nearest landmark.
    least_cosine: float
    # Of the winner, for every question.
    least_probability: float
    most_tokens: int


@frozen(kw_only=True)
class FittedFields:
    """The fitted fields of `taught-kernel-v1`."""

    # How fast similarity falls with the cosine.
    sharpness: float
    # A state with a lower cosine to every landmark is out of scope.
    least_cosine: float = -1.0
    # How many of the landmarks, from the last, had no label.
    unlabelled_landmarks: int = 0
    # By question id.
    thresholds: dict[str, float] = Factory(dict)
    # By question id, then for each option.
    cues: dict[str, list[dict[str, float]]] = Factory(dict)
    quick: QuickWay | None = None
