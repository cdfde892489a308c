"""Functions of text."""

from sluice.lakehouse.sql.casts import cast, error, implicit, opaque
from sluice.lakehouse.sql.functions import nested, patterns
from sluice.lakehouse.sql.functions.signatures import Functions, placeholders
from sluice.lakehouse.sql.literals import literal, text_of, whole_of
from sluice.lakehouse.sql.tree import Call, Expr
from sluice.lakehouse.sql.types import BIGINT, BINARY, BOOLEAN, INT, STRING, Unsupported, array

_START = "if(@1 > 0, cast(@1 as bigint), if(@1 = 0, 1L, length(@0) + cast(@1 as bigint) + 1L))"
functions = Functions(f"""
upper ucase(string) -> string
lower lcase(string) -> string
length len char_length character_length(string) -> int
octet_length(string) -> int
bit_length(string) -> int
ascii(string) -> int
chr char(bigint) -> string = if(@0 < 0, '', chr(pmod(@0, 256L)))
trim btrim(string) -> string
trim(string, string) -> string = btrim(@1, @0)
btrim(string, string) -> string
ltrim(string) -> string
ltrim(string, string) -> string = trim(leading @0 from @1)
rtrim(string) -> string
rtrim(string, string) -> string = trim(trailing @0 from @1)
substr substring(string, int) -> string = if(@1 is null, cast(null as string), substr(@0, greatest({_START}, 1L)))
substr substring(string, int, int) -> string = if(@1 is null or @2 is null, cast(null as string),
    substr(@0, greatest({_START}, 1L), greatest(least({_START}, 1L) - 1L + @2, 0L)))
left(string, int) -> string = substr(@0, 1, if(@1 < 0, 0, @1))
right(string, int) -> string = right(@0, if(@1 < 0, 0, @1))
lpad(string, int) -> string = lpad(@0, if(@1 < 0, 0, @1), ' ')
rpad(string, int) -> string = rpad(@0, if(@1 < 0, 0, @1), ' ')
lpad(string, int, string) -> string = lpad(@0, if(@1 < 0, 0, @1), @2)
rpad(string, int, string) -> string = rpad(@0, if(@1 < 0, 0, @1), @2)
repeat(string, int) -> string
space(int) -> string = repeat(' ', @0)
replace(string, string) -> string = if(@1 = '', @0, replace(@0, @1, ''))
replace(string, string, string) -> string = if(@1 = '' and @2 is not null, @0, replace(@0, @1, @2))
translate(string, string, string) -> string
instr(string, string) -> int
locate position(string, string) -> int = instr(@1, @0)
locate position(string, string, int) -> int = case when @2 is null then 0 when @0 is null or @1 is null then null
    when @2 < 1 then 0 when @0 = '' then 1 else coalesce(nullif(instr(substr(@1, @2), @0), 0) + @2 - 1, 0) end
contains(string, string) -> boolean
startswith(string, string) -> boolean
endswith(string, string) -> boolean
substring_index(string, string, int) -> string
split_part(string, string, int) -> string = case when @2 = 0 and @0 is not null and @1 is not null
    then {error("INVALID_INDEX_OF_ZERO", STRING)} else split_part(@0, @1, nullif(@2, 0)) end
find_in_set(string, string) -> int
levenshtein(string, string) -> int
soundex(string) -> string
luhn_check(string) -> boolean
mask(string) -> string
url_encode(string) -> string
""")


@functions.named("concat ||")
def concat(first: Expr, *others: Expr) -> Expr:
    if first.type.name == "array":
        return nested.concatenated(first, *others)
    parts = tuple(implicit(part, STRING) for part in (first, *others))
    return Call(STRING, f"concat({placeholders(len(parts))})", parts)


@functions.named("concat_ws")
def concat_ws(separator: Expr, first: Expr, *others: Expr) -> Expr:
    parts = [part if part.type == array(STRING) else implicit(part, STRING) for part in (first, *others)]
    return Call(STRING, f"concat_ws({placeholders(len(parts) + 1)})", (implicit(separator, STRING), *parts))


@functions.named("reverse")
def reverse(value: Expr) -> Expr:
    value = value if value.type.name == "array" else implicit(value, STRING)
    return Call(value.type, "reverse(@0)", (value,))


def _of_bytes(form: str, value: Expr) -> Expr:
    if value.type not in (STRING, BINARY):
        raise Unsupported(str(value.type))
    kind = BIGINT if form.startswith("crc32") else STRING
    return Call(kind, f"cast({form} as {kind})", (cast(value, BINARY),))


functions.add("md5", _of_bytes, "md5(@0)")
functions.add("sha1 sha", _of_bytes, "sha1(@0)")
functions.add("crc32", _of_bytes, "crc32(@0)")
functions.add("hex", _of_bytes, "hex(@0)")


@functions.named("sha2")
def sha2(value: Expr, bits: Expr) -> Expr:
    if (size := whole_of(bits, "a length")) not in (224, 256, 384, 512):
        raise Unsupported(f"{size} bits")
    return _of_bytes(f"sha2(@0, {size})", value)


def _hashed(name: str, first: Expr, *others: Expr) -> Expr:
    values = (first, *others)
    for kind in (each.type for each in values):
        if not (kind.is_whole or kind.is_time or kind in (STRING, BOOLEAN)):
            raise Unsupported(str(kind))
    return Call(INT if name == "hash" else BIGINT, f"{name}({placeholders(len(values))})", values)


functions.add("hash", _hashed, "hash")
functions.add("xxhash64", _hashed, "xxhash64")


@functions.named("initcap")
def initcap(value: Expr) -> Expr:
    """A word ends at a space only. A few letters have a title case that is not their upper case."""
    odd = [letter for letter in map(chr, range(0x10000)) if letter.title() != letter.upper()]
    first = "substr(_word, 1, 1)"
    title = f"if(instr(@1, {first}) > 0, split_part(@2, ' ', greatest(instr(@1, {first}), 1)), upper({first}))"
    word = f"if(_word = '', '', concat({title}, substr(lower(_word), length(lower({first})) + 1)))"
    tables = literal("".join(odd)), literal(" ".join(letter.title() for letter in odd))
    words = opaque("split(@0, ' ')")
    form = f"array_join(transform({words}, _word -> {word}), ' ')"
    return Call(STRING, form, (implicit(value, STRING), *tables))


def _like(folds: bool, value: Expr, pattern: Expr, escape: Expr | None = None) -> Expr:
    text, value = text_of(pattern, "a pattern"), implicit(value, STRING)
    regular = patterns.from_like(text.lower() if folds else text, text_of(escape or literal("\\"), "an escape"))
    return _matches(Call(STRING, "lower(@0)", (value,)) if folds else value, regular)


def _matches(value: Expr, pattern: str) -> Expr:
    return Call(BOOLEAN, "(@0 rlike @1)", (value, literal(pattern)))


functions.add("like", _like, False)
functions.add("ilike", _like, True)


def _pattern(pattern: Expr, repeats: bool = False) -> patterns.Pattern:
    found = patterns.translated(text_of(pattern, "a pattern"))
    if repeats and found.may_be_empty:
        # The two libraries step over an empty match in different ways.
        raise Unsupported("a pattern that may match no character")
    return found


@functions.named("rlike regexp regexp_like")
def rlike(value: Expr, pattern: Expr) -> Expr:
    return _matches(implicit(value, STRING), _pattern(pattern).text)


@functions.named("regexp_replace")
def regexp_replace(value: Expr, pattern: Expr, replacement: Expr) -> Expr:
    found = _pattern(pattern, repeats=True)
    new = patterns.replacement(text_of(replacement, "a replacement"), found)
    return Call(STRING, "regexp_replace(@0, @1, @2)", (implicit(value, STRING), literal(found.text), literal(new)))


def _extracted(name: str, value: Expr, pattern: Expr, group: Expr | None = None) -> Expr:
    found, number = _pattern(pattern, repeats=name.endswith("all")), whole_of(group or literal(1), "a group")
    if not 0 <= number <= found.groups or (found.line_ends and (not number or number >= found.line_ends[0])):
        raise Unsupported(f"group {number} of this pattern")
    kind = array(STRING) if name.endswith("all") else STRING
    return Call(kind, f"{name}(cast(@0 as string), @1, {number})", (implicit(value, STRING), literal(found.text)))


functions.add("regexp_extract", _extracted, "regexp_extract")
functions.add("regexp_extract_all", _extracted, "regexp_extract_all")


@functions.named("regexp_substr")
def regexp_substr(value: Expr, pattern: Expr) -> Expr:
    return Call(STRING, "nullif(@0, '')", (_extracted("regexp_extract", value, pattern, literal(0)),))


@functions.named("regexp_count")
def regexp_count(value: Expr, pattern: Expr) -> Expr:
    return nested.size(_extracted("regexp_extract_all", value, pattern, literal(0)))


@functions.named("split")
def split(value: Expr, pattern: Expr, limit: Expr | None = None) -> Expr:
    found, most = _pattern(pattern, repeats=True), whole_of(limit or literal(-1), "a limit")
    if found.line_ends:
        raise Unsupported("$ in a pattern")
    return Call(array(STRING), f"split(@0, @1, {most})", (implicit(value, STRING), literal(found.text)))
