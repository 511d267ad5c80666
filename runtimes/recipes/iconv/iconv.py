"""The iconv command, with the flags, messages and exit codes of glibc's."""

import argparse
import codecs
import io
import os
import signal
import sys
import unicodedata
from encodings.aliases import aliases

CHUNK_BYTES = 1 << 16
# glibc's names that Python lacks, or gives to something else.
NAMES = {
    "": "utf-8",
    "UCS-2": "utf-16-le",
    "UCS-2LE": "utf-16-le",
    "UCS-2BE": "utf-16-be",
    "UCS-4": "utf-32-be",
    "UCS-4LE": "utf-32-le",
    "UCS-4BE": "utf-32-be",
    "UNICODE": "utf-16",
    "LATIN-9": "iso8859-15",
    "MAC": "mac-roman",
    "WINDOWS-874": "cp874",
    "WINDOWS-31J": "cp932",
}
# What //TRANSLIT writes for characters that do not decompose into plain ones.
SPELLINGS = {
    character: spelling
    for spelling, characters in {
        "'": "\u2018\u2019\u201b", '"': "“”‟", ",": "\u201a", ",,": "„", "<<": "«", ">>": "»", "<": "\u2039",
        ">": "\u203a", "-": "\u2010\u2011\u2012\u2013\u2015\u2212\xad", "--": "—", "o": "•ø", "O": "Ø", "x": "\xd7",
        "/": "÷\u2044", "ss": "ß", "ae": "æ", "AE": "Æ", "oe": "œ", "OE": "Œ", "d": "đð", "D": "ĐÐ", "l": "ł",
        "L": "Ł", "th": "þ", "TH": "Þ", "i": "\u0131", "u": "µ", "EUR": "€", "GBP": "£", "JPY": "¥", "c": "¢",
        "(C)": "©", "(R)": "®", "(TM)": "™", "->": "→", "<-": "←", "<=": "≤", ">=": "≥", "!=": "≠", "+-": "±",
        "!": "¡", ".": "·", " 1/2 ": "½", " 1/4 ": "¼", " 3/4 ": "¾", "": "\u200b\u2060\ufeff",
    }.items()
    for character in characters
}  # fmt: skip


class ConversionError(Exception):
    pass


def transliterate(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    parts = character if character in SPELLINGS else unicodedata.normalize("NFKD", character)
    plain = "".join(SPELLINGS.get(part, part) for part in parts if not unicodedata.combining(part))
    return plain if plain.isascii() else "?", error.start + 1


def codec_of(name: str, direction: str) -> codecs.CodecInfo:
    name = name.partition("//")[0]
    codec = NAMES.get(name.upper(), name)
    try:
        "a".encode(codec)  # Refuses what is no encoding of text, such as base64.
    except LookupError:
        raise ConversionError(f"conversion {direction} `{name}' is not supported") from None
    return codecs.lookup(codec)


class Converter:
    def __init__(self, source: str, target: str, *, skips: bool) -> None:
        suffixes = target.upper().partition("//")[2]
        self.source, self.errors = codec_of(source, "from"), "ignore" if skips or "IGNORE" in suffixes else "strict"
        self.encoder = codec_of(target, "to").incrementalencoder("translit" if "TRANSLIT" in suffixes else self.errors)

    def convert(self, source: io.BufferedReader, output: io.BufferedWriter) -> None:
        chunk, position = source.read1(CHUNK_BYTES), 0
        decoder = self.decoder_for(chunk)
        while chunk:
            states = decoder.getstate(), self.encoder.getstate()
            try:
                output.write(self.encode(decoder.decode(chunk)))
            except UnicodeError:
                decoder.setstate(states[0])
                self.encoder.setstate(states[1])
                self.convert_until_error(decoder, chunk, position, output)
            output.flush()
            position += len(chunk)
            chunk = source.read1(CHUNK_BYTES)
        try:
            if rest := decoder.decode(b"", final=True):
                output.write(self.encode(rest))
        except UnicodeError:
            raise ConversionError("incomplete character or shift sequence at end of buffer") from None
        if position:
            output.write(self.encoder.encode("", final=True))

    def decoder_for(self, start: bytes) -> codecs.IncrementalDecoder:
        name = self.source.name
        # Without a byte order mark these are little-endian, where Python's decoder would refuse them.
        if name in ("utf-16", "utf-32") and not start.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
            name += "-le"
        return codecs.getincrementaldecoder(name)(self.errors)

    def encode(self, text: str) -> bytes:
        return self.encoder.encode(text) if text else b""

    def convert_until_error(
        self, decoder: codecs.IncrementalDecoder, chunk: bytes, position: int, output: io.BufferedWriter
    ) -> None:
        for index in range(len(chunk)):
            start = position + index - len(decoder.getstate()[0])
            try:
                output.write(self.encode(decoder.decode(chunk[index : index + 1])))
            except UnicodeError:
                raise ConversionError(f"illegal input sequence at position {start}") from None


def list_encodings() -> None:
    names = {*aliases, *aliases.values(), *NAMES} - {""}
    for name in sorted({name.upper().replace("_", "-") for name in names}):
        try:
            codec_of(name, "to")
        except ConversionError:
            continue
        print(f"{name}//")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("iconv", description="Convert encoding of given files from one to another.")
    parser.add_argument("-f", "--from-code", default="", metavar="NAME", help="encoding of original text")
    parser.add_argument("-t", "--to-code", default="", metavar="NAME", help="encoding for output")
    parser.add_argument("-l", "--list", action="store_true", help="list all known encodings")
    parser.add_argument("-c", action="store_true", help="omit invalid characters from output")
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help="output file")
    parser.add_argument("-s", "--silent", action="store_true", help="suppress warnings")
    parser.add_argument("-V", "--version", action="version", version=f"iconv (on Python {sys.version.split()[0]})")
    parser.add_argument("files", nargs="*", metavar="FILE")
    return parser.parse_intermixed_args()


def open_input(name: str, output: str) -> io.BufferedReader:
    try:
        file = open(0 if name == "-" else name, "rb", closefd=name != "-")  # noqa: SIM115
    except OSError as error:
        raise ConversionError(f"cannot open input file `{name}': {error.strerror}") from None
    if os.path.isfile(output) and os.path.samestat(os.fstat(file.fileno()), os.stat(output)):
        # It is about to be emptied.
        with file:
            return io.BufferedReader(io.BytesIO(file.read()))  # type: ignore[arg-type, type-var, unused-ignore]
    return file


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    codecs.register_error("translit", transliterate)
    options = parse_arguments()
    if options.list:
        list_encodings()
        return 0
    try:
        converter = Converter(options.from_code, options.to_code, skips=options.c)
        sources = [open_input(name, options.output) for name in options.files or ["-"]]
        with open(1 if options.output == "-" else options.output, "wb") as output:
            for source in sources:
                converter.convert(source, output)
    except (ConversionError, OSError) as error:
        print(f"iconv: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
