"""How long a server asks to be left alone."""

import email.message
import email.utils
import re
import time


def asked_wait(status: int, headers: email.message.Message) -> float:
    """Return the seconds that `Retry-After` or `RateLimit` asks a client to wait."""
    milliseconds = headers.get("Retry-After-Ms", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", milliseconds):
        return int(milliseconds) / 1000
    after = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", after):
        return float(after)
    if date := email.utils.parsedate_tz(after):
        return max(0.0, email.utils.mktime_tz(date) - time.time())
    # Every reply may say when the quota is renewed, which matters only once it is spent.
    quota = headers.get("RateLimit", "")
    reset = re.search(r"\b(?:t|reset)=([0-9]{1,9})", quota)
    is_spent = status == 429 and re.search(r"\b(?:r|remaining)=0\b", quota)
    return float(reset[1]) if reset and is_spent else 0.0
