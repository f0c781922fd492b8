"""A request's bytes as a JSON object: decompressed, and with any multipart's images put in."""

import base64
import io
import re
import sys

from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidJson, InvalidRequest, Issue, RequestTooLarge
from ollaya.util.jsontext import JsonObject

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


_MENTIONS_IMAGES = re.compile(rb'"images"|"assets"|filename=')


def too_large(most: int) -> RequestTooLarge:
    beside = "" if most == limits.BODY_BYTES else "; shrink any images"
    return RequestTooLarge(f"the body is larger than {most:,} bytes{beside}")


def decompress(data: bytes, most: int) -> bytes:
    try:
        with zstd.ZstdFile(io.BytesIO(data)) as file:
            body = file.read(most + 1)
    except (zstd.ZstdError, EOFError):
        raise InvalidJson("the body is not valid zstd data") from None
    if len(body) > most:
        raise too_large(most)
    return body


def parse(body: bytes, content_type: str, *, takes_parts: bool) -> JsonObject:
    """Return the body's object. Raise if it is too large even without its images."""
    require_images_if_large(body)
    request = _request(body, content_type, takes_parts=takes_parts)
    if len(body) > limits.BODY_BYTES and _size_without_images(request) > limits.BODY_BYTES:
        raise too_large(limits.BODY_BYTES)
    return request


def require_images_if_large(start: bytes | bytearray) -> None:
    """Raise if a body that starts so has too much that is not an image, without parsing it."""
    if len(start) > limits.BODY_BYTES and not _MENTIONS_IMAGES.search(start):
        raise too_large(limits.BODY_BYTES)


def _size_without_images(request: JsonObject) -> int:
    rest = {key: value for key, value in request.items() if key not in ("images", "assets")}
    return len(jsontext.compact(rest))


def _request(body: bytes, content_type: str, *, takes_parts: bool) -> JsonObject:
    if not (content_type.lower().startswith("multipart/") and body.lstrip()[:2] == b"--"):
        return _json_object(body)
    if not takes_parts:
        raise _refuse("only /v1/systemone takes multipart; send JSON, with images in base64")
    parts = _parts(body, content_type)
    if "request" not in parts:
        raise _refuse("the multipart body has no part named request")
    request = _json_object(parts.pop("request"))
    assets = request.get("assets")
    listed = assets.values() if isinstance(assets, dict) else ()
    for asset in listed:
        if isinstance(asset, dict) and (name := asset.get("part")) is not None:
            if not isinstance(name, str) or name not in parts:
                raise _refuse("an asset names a part that is missing, or is another asset's")
            asset["data_base64"] = base64.b64encode(parts.pop(name)).decode()
    if parts:
        raise _refuse("the multipart body has a part that no asset names")
    return request


def _parts(body: bytes, content_type: str) -> dict[str, bytes]:
    import multipart

    boundary = multipart.parse_options_header(content_type)[1].get("boundary", "")
    found: list[tuple[str, bytearray]] = []
    try:
        with multipart.PushMultipartParser(boundary, max_segment_count=1 + limits.IMAGES) as parser:
            for event in parser.parse(body):
                if isinstance(event, multipart.MultipartSegment):
                    found.append((event.name or "", bytearray()))
                elif event:
                    found[-1][1].extend(event)
    except multipart.ParserLimitReached:
        raise _refuse(
            f"the multipart body has more than {limits.IMAGES} images, or headers that are too long"
        ) from None
    except (multipart.MultipartError, ValueError):
        raise _refuse("the multipart body is malformed or cut short") from None
    if len(parts := {name: bytes(content) for name, content in found}) < len(found):
        raise _refuse("two parts of the multipart body have the same name")
    return parts


def _json_object(body: bytes) -> JsonObject:
    if not body:
        raise InvalidJson("the request has no body; send a JSON object")
    try:
        value = jsontext.parse(body, mend=jsontext.with_whole_state)
    except jsontext.JsonError as error:
        raise InvalidJson(f"the body is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidJson("the body must be a JSON object")
    return value


def _refuse(message: str) -> InvalidRequest:
    return InvalidRequest.of(Issue((), message))
