"""What a column's name, or the look of its values, suggests that it holds."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from sluice.pipelines.starter.names import words


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDENTIFIERS = _vocabulary("id uuid guid key ref reference number no nr num")
_CODES = _IDENTIFIERS | _vocabulary("code zip zipcode postcode sku ean upc gtin isbn iban ssn pin account phone mobile")
_COUNTS = _vocabulary("count quantity qty units items number num")
_TOTALS = ("revenue", "total", "amount", "spent", "sales", "paid", "net", "gross", "cost")
_MONEY = frozenset(_TOTALS) | _vocabulary(
    "amt price fee fees fare tax vat tip toll tolls surcharge charge balance salary wage subtotal refund profit usd eur"
)
_NOT_MONEY = _COUNTS | _vocabulary(
    "type method rate ratio pct percent share time seconds minutes hours days distance weight score year month rows"
)
_TIMES = _vocabulary("date day time timestamp datetime at ts dt dob")
# The ISO 4217 codes in wide use, and the symbols of some.
_CURRENCIES = _vocabulary(
    "AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP EUR GBP GHS GTQ HKD HRK HUF IDR ILS INR "
    "IQD ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB "
    "TND TRY TWD TZS UAH UGX USD UYU VND XAF XOF ZAR $ € £ ¥ ₹"
)
_OTHER_NAMES = _vocabulary(
    "name city town country region state status category product item customer store shop description title label "
    "department group kind value user company vendor note comment currency"
)
_PERSONAL = _vocabulary(
    "email phone telephone mobile ssn iban passport password secret token cvv cvc pan dob birth birthdate birthday "
    "salary address street surname firstname lastname fullname ip"
)
_PERSONAL_PAIRS = (
    (_vocabulary("first last full middle given family customer patient employee user contact holder"), {"name"}),
    (_vocabulary("card account routing security licence license"), {"number", "no", "num"}),
    (_vocabulary("tax national"), {"id"}),
)
_PERSONAL_VALUES = (
    r"^([^@\s]+@[^@\s]+\.\w+"  # an email address
    r"|[3-6]\d{3}([ -]?\d{4}){3}"  # a payment card
    r"|\d{3}-\d\d-\d{4}"  # a US social security number
    r"|[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7}( ?[A-Z\d]{1,3})?)$"  # an IBAN
)


def is_identifier(name: str) -> bool:
    said = words(name)
    return bool(_IDENTIFIERS.intersection(said[-1:])) or said[:1] == ["id"]


def is_code(name: str) -> bool:
    return is_identifier(name) or bool(_CODES.intersection(words(name)[-1:]))


def is_count(name: str) -> bool:
    return not _COUNTS.isdisjoint(words(name))


def is_money(name: str) -> bool:
    said = words(name)
    return not _MONEY.isdisjoint(said) and _NOT_MONEY.isdisjoint(said) and not is_code(name)


def is_time(name: str) -> bool:
    return not _TIMES.isdisjoint(words(name))


def is_birth(name: str) -> bool:
    return not {"dob", "birth", "birthdate", "birthday", "born"}.isdisjoint(words(name))


def is_currency(name: str) -> bool:
    return not {"currency", "ccy"}.isdisjoint(words(name))


def are_currencies(texts: pa.Array) -> bool:
    return bool(4 * pc.is_in(pc.utf8_upper(texts), pa.array(sorted(_CURRENCIES))).true_count > 3 * len(texts))


def worth_summing(name: str) -> int:
    """Higher for a total than for a part of one, and 0 for an amount such as a unit price."""
    said = words(name)
    if not {"tax", "vat", "fee", "fees", "tip", "discount", "refund"}.isdisjoint(said):
        return 0
    return max((len(_TOTALS) - rank for rank, word in enumerate(_TOTALS) if word in said), default=0)


def is_sensitive(name: str, texts: pa.Array) -> bool:
    """A nested value is sensitive if any name or text inside it is."""
    nested = texts.filter(pc.match_substring_regex(texts, r"^[\[{]")).to_pylist()
    inner = [found for text in nested for found in re.findall(r'"((?:[^"\\]|\\.)*)"(:?)', text)]
    values = pa.array([text for text, is_a_key in inner if not is_a_key], pa.string())
    if any(map(_is_personal, {name, *(text for text, is_a_key in inner if is_a_key)})):
        return True
    found = (pc.match_substring_regex(each, _PERSONAL_VALUES).true_count for each in (texts, values))
    return bool(5 * sum(found) > len(texts))


def _is_personal(name: str) -> bool:
    said = {word.removesuffix("s") for word in words(name)} | set(words(name))
    return bool(said & _PERSONAL) or any(said & one and said & other for one, other in _PERSONAL_PAIRS)


def is_a_usual_name(name: str) -> bool:
    return not (_CODES | _MONEY | _NOT_MONEY | _TIMES | _PERSONAL | _OTHER_NAMES).isdisjoint(words(name))
