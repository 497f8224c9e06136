"""A command's text excludes the quotes and signatures that a mail client adds."""

import pytest

from bots import REGISTRY
from handlers.commands import parse_commands as parse

QUOTE = "> Ready now.\n>\n> /janitor stop\n"
NOTIFICATION = f"{QUOTE}> —\n> Reply to this email directly, view it on GitHub, or unsubscribe.\n"
ORIGINAL = "\nReady now. Say:\n\n/janitor stop\n"

TRAILERS = {
    "gmail": f"On Tue, Jan 5, 2027 at 10:39 AM Ada ***@***.***> wrote:\n\n{NOTIFICATION}",
    "gmail wrapped": (
        "On Tue, Jan 5, 2027 at 10:39 AM janitor[bot] <\nnotifications@github.com> wrote:\n\n"
        f"{QUOTE}"
    ),
    "wrapped before verb": f"On Tue, 5 Jan 2027 at 10:39, Ada ***@***.***>\nwrote:\n\n{QUOTE}",
    "wrapped before bracket": (
        f"On Tue, Jan 5, 2027 at 10:39 AM Ada <ada@example.com\n> wrote:\n\n{QUOTE}"
    ),
    "apple mail": (
        f"Sent from my iPhone\n\n> On Jan 5, 2027, at 10:39, Ada ***@***.***> wrote:\n>\n{QUOTE}"
    ),
    "apple mail, no signature": f"> On Jan 5, 2027, at 10:39, Ada ***@***.***> wrote:\n>\n{QUOTE}",
    "thunderbird": f"On 1/5/27 10:39, Ada wrote:\n{QUOTE}",
    "name only": f"Ada wrote:\n{NOTIFICATION}",
    "quote removed": "On Tue, Jan 5, 2027 at 10:39 AM Ada ***@***.***> wrote:",
    "no attribution": NOTIFICATION,
    "unquoted original": f"On Tue, Jan 5, 2027, 10:39 Ada ***@***.***> wrote:\n{ORIGINAL}",
    "german": f"Am Di., 5. Jan. 2027 um 10:39 Uhr schrieb Ada <\n***@***.***>:\n\n{QUOTE}",
    "french": (
        f"Le mar. 5 janv. 2027 à 10:39, Ada ***@***.***> a\nécrit\N{NO-BREAK SPACE}:\n\n{QUOTE}"
    ),
    "spanish": f"El mar, 5 ene 2027 a las 10:39, Ada (***@***.***) escribió:\n\n{QUOTE}",
    "russian": f"вт, 5 янв. 2027 в 10:39, Ada ***@***.***>:\n\n{QUOTE}",
    "japanese": f"2027年1月5日(火) 10:39 Ada ***@***.***>:\n\n{QUOTE}",
    "chinese": f"Ada ***@***.***>\n于2027年1月5日周二 10:39写道\N{FULLWIDTH COLON}\n\n{QUOTE}",
    "hungarian": f"Ada ***@***.***> ezt írta (időpont: 2027. jan. 5., K, 10:39):\n\n{QUOTE}",
    "outlook": (
        f"Get Outlook for iOS<https://aka.ms/o0ukef>\n{'_' * 32}\nFrom: Ada ***@***.***>\n"
        "Sent: Tuesday, January 5, 2027 10:39:00 AM\nTo: acme/widgets ***@***.***>\n"
        f"Subject: Re: A change\n{ORIGINAL}"
    ),
    "outlook, no rule": (
        "From: Ada ***@***.***>\nDate: Tuesday, 5 January 2027 at 10:39\nTo: acme/widgets\n"
        f"Subject: Re: A\n{ORIGINAL}"
    ),
    "outlook, german": (
        "-----Ursprüngliche Nachricht-----\nVon: Ada\nGesendet: 05.01.2027 10:39\nAn: acme\n"
        f"Betreff: Re: A\n{ORIGINAL}"
    ),
    "signature": "-- \nAda Lovelace\nAnalytical Engines Ltd.",
    "device": "Sent from my iPhone",
    "device, german": "Von meinem iPad gesendet",
    "signature below quote": f"On 1/5/27 10:39, Ada wrote:\n{QUOTE}\n-- \nGrace",
    "sign-off": f"Thanks,\nGrace\n\nSent from my Pixel\n\nOn Tue, Jan 5, 2027, Ada wrote:\n{QUOTE}",
}
TYPED_ARGUMENTS = [
    "Two things:\n\n- parse the flags\n- print the total\n\nThanks,\nGrace",
    "Why does this fail?\n\nThe log from 2027-01-05 10:39 says:\n\n> KeyError: 'total'",
    "Ada wrote:\n\n> It should round down.\n\nIs that so?",
    "Is this so?\n\nOn 2027-01-05 Ada wrote:\n\n> It should round down.\n\nCheck the tests too.",
    "On Monday Ada wrote:\n\n> It should round down.",
    "Convert the dates.\n\nFrom: 2027-01-05\nTo: 05.01.2027\nWhere: the exports",
    "Parse this:\n\n```\nFrom: ada@example.com\nDate: 2027-01-05\nTo: grace@example.com\n"
    "\n-- \nAda\n```",
    "Where is the reminder built?\n\nSent from the nightly job, it arrives twice.",
    "First part\n\n---\n\nSecond part",
    "Run it with\n`--`\nand nothing else?",
]


def parse_commands(body):
    return [(parsed.command, parsed.text) for parsed in parse(body, REGISTRY, "pull")]


@pytest.mark.parametrize("separator", ["\n", "\n\n"], ids=["adjacent", "paragraph"])
@pytest.mark.parametrize("trailer", TRAILERS.values(), ids=TRAILERS)
def test_parse_email_trailer_is_left_out(trailer, separator):
    body = f"/janitor merge{separator}{trailer}".replace("\n", "\r\n")

    assert parse_commands(body) == [("merge", "")]


@pytest.mark.parametrize("trailer", TRAILERS.values(), ids=TRAILERS)
def test_parse_multiline_argument_above_trailer_is_kept(trailer):
    argument = "Two things:\n\n- the flags\n- the release of 2027"

    assert parse_commands(f"/janitor review {argument}\n\n{trailer}") == [("review", argument)]


@pytest.mark.parametrize("argument", TYPED_ARGUMENTS)
def test_parse_typed_argument_is_kept_whole(argument):
    assert parse_commands(f"/janitor ask {argument}") == [("ask", argument)]


def test_parse_command_below_quote_runs():
    body = f"{TRAILERS['gmail']}\n/janitor merge\n\n-- \nGrace"

    assert parse_commands(body) == [("merge", "")]


def test_parse_repeated_command_keeps_last_position():
    commands = parse_commands("/janitor pause\n/janitor resume\n/janitor pause")

    assert commands == [("resume", ""), ("pause", "")]
