"""Plain spellings for the symbols that a console's encoding lacks, as cp1252 lacks α and −."""

from __future__ import annotations

import codecs
import sys
import unicodedata

# The name of our handler, for the `errors` of `str.encode` or of a stream.
SPELL_OUT = "svm_cvx.spell_out"

_SPELLINGS = {
    **{"−": "-", "·": "*", "×": "x", "±": "+/-", "½": "1/2", "‖": "||", "√": "sqrt", "∞": "inf"},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "…": "...", "’": "'"},
    **{"Σ": "sum ", "λ": "lambda"},  # Unicode's names for these are SIGMA and LAMDA
}


def printable(text: str) -> str:
    """Return `text` with the characters that standard output cannot encode spelt out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)


def _spelling(character: str) -> str:
    """Any other character becomes its escape, so that labels that differ still look different."""
    name = unicodedata.name(character, "")
    plain = unicodedata.normalize("NFKC", character)
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if name.startswith("GREEK SMALL LETTER") and len(name.split()) == 4:
        return name.split()[-1].lower()
    if plain.isascii() and "SUBSCRIPT" in name:
        return f"_{plain} "
    if plain.isascii() and name.startswith(("SUPERSCRIPT", "MODIFIER LETTER")):
        return f"^{plain} "
    return character.encode("ascii", "backslashreplace").decode()


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    spelt = "".join(map(_spelling, error.object[error.start : error.end]))
    is_before_letter = error.object[error.end : error.end + 1].isalpha()
    return spelt if is_before_letter else spelt.rstrip(), error.end


codecs.register_error(SPELL_OUT, _spell_out)
