"""Whole mails as a mail server delivers them, made by the standard library."""

import mailbox
from contextlib import closing
from email.message import EmailMessage
from email.policy import SMTP


def whole_mail(body, encoding="base64", subject="Bestellung für Mai", charset="utf-8"):
    """Return a mail with a delivery's headers, a text and an HTML form, and an attachment."""
    message = EmailMessage(SMTP)
    message["Return-Path"] = "<ann@example.com>"
    for hop in range(4):
        message["Received"] = f"from mx{hop}.example.com by mx.example.org; 4 May 2026 09:12 +0000"
    message["DKIM-Signature"] = (
        f"v=1; a=rsa-sha256; d=example.com; b={' '.join(['Zm9vYmFy' * 8] * 6)}"
    )
    message["Message-ID"] = "<1@example.com>"
    message["From"] = "Ann <ann@example.com>"
    message["To"] = "help@example.org"
    message["Subject"] = subject
    message.set_content(body, cte=encoding, charset=charset)
    message.add_alternative(f"<html><body><p>{body}</p></body></html>", subtype="html")
    message.add_attachment(bytes(range(256)) * 20, "image", "png", filename="photo.png")
    return message.as_bytes()


def add_to_mbox(path, *mails):
    with closing(mailbox.mbox(path)) as box:
        for mail in mails:
            box.add(mail.replace(b"\r\n", b"\n"))


def add_to_maildir(path, *mails):
    box = mailbox.Maildir(path)
    return [box.add(mail) for mail in mails]
