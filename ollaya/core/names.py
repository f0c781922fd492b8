"""Model names: `[host/][namespace/]model[:tag][@sha256:<hex>]`."""

import re
from typing import Self

from attrs import evolve, field, frozen

# The model that answers where a client names none of ours.
STARTER = "duo:en"
DEFAULT_HOST = "ollaya.dev"
DEFAULT_NAMESPACE = "library"
DEFAULT_TAG = "latest"
HUB_HOST = "hf.co"

_PART = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,79}")
_HOST = re.compile(r"(?:[a-z0-9][a-z0-9.-]{0,199}|\[[0-9a-f:.]{2,45}\])(?::([0-9]{1,5}))?")
_SCHEME = re.compile(r"(https?)://")
_DIGEST = re.compile(r"sha256:([0-9a-f]{64})")
_DIGEST_TAG = re.compile(r"sha256-([0-9a-f]{64})")


class BadName(ValueError):
    """The text is not a model name. The message names the part at fault."""


@frozen
class Registry:
    """A host that serves models."""

    host: str = DEFAULT_HOST
    # The scheme is not part of a name in the store, so it is not part of its identity.
    scheme: str = field(default="https", eq=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().lower().rstrip("/")
        scheme = _SCHEME.match(text)
        host = text[scheme.end() :] if scheme else text
        match = _HOST.fullmatch(host)
        if not match or int(match[1] or 0) > 65535:
            raise BadName("the host must look like registry.example.com or localhost:8080")
        return cls(HUB_HOST if host == "huggingface.co" else host, scheme[1] if scheme else "https")

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}"


DEFAULT_REGISTRY = Registry()


@frozen
class ModelName:
    """A parsed model name."""

    registry: Registry
    namespace: str
    model: str
    tag: str
    digest: str | None = None
    # The registry of names without a host, which the short form leaves out.
    home: Registry = field(default=DEFAULT_REGISTRY, eq=False)
    # `namespace/model` in the case it was typed in, which mirrors of the hub insist on.
    spelling: str = field(default="", eq=False)

    @classmethod
    def parse(cls, text: str, home: Registry = DEFAULT_REGISTRY) -> Self:
        if not text.strip().isascii():
            raise BadName("a model name has only ASCII letters, digits and . _ - / : @")
        path, at, pin = text.strip().lower().partition("@")
        digest = _DIGEST.fullmatch(pin)
        if at and not digest:
            raise BadName("a digest is sha256: and 64 hex digits")
        scheme = _SCHEME.match(path)
        parts = path[scheme.end() if scheme else 0 :].split("/")
        if len(parts) > 3 or (scheme and len(parts) != 3):
            raise BadName("a model name is [host/][namespace/]model[:tag]")
        registry = home
        if len(parts) == 3 and (scheme or parts[0] != home.host):
            registry = Registry.parse((scheme[0] if scheme else "") + parts[0])
        namespace = parts[-2] if len(parts) > 1 else DEFAULT_NAMESPACE
        model, colon, tag = parts[-1].partition(":")
        if not colon:
            tag = f"sha256-{digest[1]}" if digest else DEFAULT_TAG
        for role, part in ("namespace", namespace), ("model", model), ("tag", tag):
            if not _PART.fullmatch(part):
                raise BadName(
                    f"the {role} must be 1 to 80 letters, digits, '_', '.' or '-', "
                    "and not start with '.' or '-'"
                )
        in_tag = _DIGEST_TAG.fullmatch(tag)
        if in_tag and digest and in_tag[1] != digest[1]:
            raise BadName("the tag and the digest name different manifests")
        pinned = digest or in_tag
        spelling = "/".join(text.strip().partition("@")[0].split("/")[-2:]).partition(":")[0]
        return cls(registry, namespace, model, tag, pinned[1] if pinned else None, home, spelling)

    def sibling(self, text: str) -> Self:
        """Return a router's target, which inherits the host and namespace that it leaves out."""
        name = evolve(self.parse(text, self.registry), home=self.home)
        return name if "/" in text else evolve(name, namespace=self.namespace)

    @property
    def previous(self) -> Self:
        """The name under which a replaced model is kept."""
        tag = "previous" if self.tag == DEFAULT_TAG else f"{self.tag[:60]}-previous"
        return evolve(self, tag=tag, digest=None)

    @property
    def is_previous(self) -> bool:
        return self.tag.rpartition("-")[2] == "previous"

    @property
    def full(self) -> str:
        """The form that means the same whatever the default registry is."""
        pin = f"@sha256:{self.digest}" if self.digest else ""
        return f"{self.registry.host}/{self.namespace}/{self.model}:{self.tag}{pin}"

    def __str__(self) -> str:
        """Return the shortest form that has the tag."""
        path = self.model
        if self.registry != self.home:
            path = f"{self.registry.host}/{self.namespace}/{path}"
        elif self.namespace != DEFAULT_NAMESPACE:
            path = f"{self.namespace}/{path}"
        if self.tag == f"sha256-{self.digest}":
            return f"{path}@sha256:{self.digest}"
        return f"{path}:{self.tag}" + (f"@sha256:{self.digest}" if self.digest else "")
