"""`image-embedding-v1`: a network that looks at an image, stretched whole into one square view."""

from collections.abc import Sequence

from attrs import field, frozen

from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.core.questions import Question
from ollaya.layouts.base import MAIN, Encoder, Tokenizers, refuse
from ollaya.layouts.passes import ImageRow, Pass, Prefix, Steps
from ollaya.util.errors import InvalidRequest, Issue
from ollaya.util.validation import Fault, only


@frozen(kw_only=True)
class ImageEncoder(Encoder):
    """The layout `image-embedding-v1`."""

    outputs = ("embedding",)
    reads_text = False
    max_images = 1

    # The view's side and a patch's, in pixels.
    size: int
    patch_size: int
    resample: str = field(metadata=only("bicubic", "lanczos"))
    # Of red, green and blue, on a scale from 0 to 1.
    mean: list[float]
    std: list[float]

    def __attrs_post_init__(self) -> None:
        if not 0 < self.patch_size <= self.size <= 2048 or self.size % self.patch_size:
            raise Fault("its size must be a whole number of patches, and at most 2048")
        if len(self.mean) != 3 or len(self.std) != 3 or not all(self.std):
            raise Fault("its mean and std have three numbers each, and no std is 0")

    @property
    def context_length(self) -> int:
        return (self.size // self.patch_size) ** 2

    @property
    def capabilities(self) -> list[str]:
        return []

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        for question in questions:
            remedy = "use smolvlm, or teach it with `ollaya teach NAME FOLDER`"
            raise refuse(question, f"{model} is an encoder of photos and answers nothing; {remedy}")

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        yield from ()
        return RawResult([])

    def embed(self, job: EmbedJob, tokenizers: Tokenizers) -> Steps[Embedded]:
        if not job.images:
            raise InvalidRequest.of(Issue(("images",), f"{job.model} needs an image", "missing"))
        (embedding,) = yield from self.look(job.images)
        return Embedded(embedding)

    def look(self, images: Sequence[str]) -> Steps[list[Sequence[float]]]:
        rows = [ImageRow([], image_index=index) for index in range(len(images))]
        by_row = (yield Pass(MAIN, rows, Prefix(images=images))).by_row
        return [by_row[row][0] for row in rows]
