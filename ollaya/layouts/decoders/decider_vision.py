"""decider with an image before its rows: on its published graphs, and on those that we build."""

from collections.abc import Mapping
from typing import ClassVar

from attrs import evolve, frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.layouts.base import MAIN, Encoding, Layout, Padding, Tokenizer, Tokenizers
from ollaya.layouts.decoders.decider import DeciderSlots
from ollaya.layouts.encoders.patch_grid import ImageSettings, PatchGrid
from ollaya.layouts.passes import ImageRow, Pass, Prefix, Steps, altered, common_start
from ollaya.util.imagefiles import open_images

VISION = "vision"


@frozen
class ImageTokens:
    """The tokens that open, close and stand for an image."""

    vision_start: int
    vision_end: int
    image: int


@frozen(kw_only=True)
class DeciderVision(DeciderSlots):
    """The layout `decider-vision-v1`.

    Rows hold no image tokens: their number depends on the image, so the engine adds them.
    """

    outputs: ClassVar[tuple[str, ...]] = ("letter_logits",)
    max_images = 1

    chunk: int = 64
    tokens: ImageTokens
    image: ImageSettings

    @property
    def padding(self) -> Padding:
        return evolve(super().padding, multiple=self.chunk)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        # Its rows are tokenized again as a whole, so they need not start with the context's ids.
        return evolve(super().encode(job, tokenizer), shared=())

    def _ids(
        self, context: list[int], asked: str, options: list[str], tokenizer: Tokenizer
    ) -> list[int]:
        # The authors' processor takes text, so tokens may merge where the context ends.
        return tokenizer.encode(tokenizer.decode(super()._ids(context, asked, options, tokenizer)))


@frozen(kw_only=True)
class DeciderWithTower(DeciderVision):
    """The layout `decider-tower-v1`. The image and the state are computed once for all rows."""

    outputs = ("label_logits",)

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {MAIN: self, VISION: PatchGrid(self.image)}

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        encoding = super().encode(job, tokenizer)
        rows = list(encoding.rows)
        shared = common_start([row.ids for group in rows for row in group])
        return evolve(encoding, rows=rows, shared=shared)

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        steps = super().decide(evolve(job, images=()), tokenizers)
        if not job.images:
            return (yield from steps)
        lines, columns = cells = self.image.cells(open_images(job.images)[0])
        row = ImageRow([], image_index=0)
        vectors = (yield Pass(VISION, [row], Prefix(images=job.images))).by_row[row]
        stand_ins = [~index for index in range(lines * columns)]
        lead = [self.tokens.vision_start, *stand_ins, self.tokens.vision_end]

        def after_image(asked: Pass) -> Pass:
            prefix = Prefix([*lead, *asked.prefix.ids], vectors=vectors, image_cells=cells)
            return asked._replace(prefix=prefix)

        return (yield from altered(steps, after_image))
