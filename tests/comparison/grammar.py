"""Typed Spark SQL, as forms whose holes are filled at random. It knows nothing of how Sluice reads them.

A hole such as {I} takes an expression of that type, and one such as {unit} a word from WORDS.
"""

import re

COLUMNS = {
    "I": "t1 i1 i2 i3",
    "L": "l1 l2 i1",
    "M": "m1 m2 m3 m4",
    "X": "x1 x2 f1",
    "S": "s1 s2 s3",
    "B": "b1 b2",
    "D": "d1 d2",
    "T": "ts1 ts2 nt1 nt2",
}
CONSTANTS = {
    "I": "0|1|2|7|-3|100|2147483647|3Y|cast(null as int)",
    "L": "0|5|10L|-1|4000000000",
    "M": "0.0|1.19|100.00|-0.005|12345.678|2.5BD|0.5",
    "X": "0D|1.005D|-2.5D|1e3|0.1D|1.5F",
    "S": "''|'a'|'USD'|' '|'é'|'12'|'a''b'|'\\\\'|'-'",
    "B": "true|false|cast(null as boolean)",
    "D": "date'2024-02-29'|date'1969-12-31'|date'2023-01-01'",
    "T": "timestamp'2024-03-10 02:30:00'|timestamp_ntz'2024-01-31 23:59:59.999999'",
}
WORDS = {
    "small": "0|1|2|3|5|-1|-2|n|n",
    "count": "1|2|3",
    "places": "0|1|2|2|4|-1|-2",
    "cmp": "=|<>|<|<=|>|>=|<=>|!=|==",
    "sign": "+|-",
    "op": "+|-|*",
    "cast": "cast|try_cast",
    "whole": "tinyint|smallint|int|int",
    "decimal": "decimal(18,2)|decimal(18,2)|decimal(10,0)|decimal(38,10)|decimal(12,4)|decimal(5,1)|decimal(38,18)",
    "time": "timestamp|timestamp_ntz",
    "unit": "year|quarter|month|week|day|hour|minute|second|millisecond|microsecond",
    "trunc": "'year'|'YYYY'|'quarter'|'month'|'MM'|'week'",
    "field": "year|quarter|month|week|day|dow|dayofweek|dow_iso|doy|yearofweek|hour|minute",
    "zone": "'America/New_York'|'Europe/Berlin'|'UTC'|'+05:30'|'Australia/Lord_Howe'|'Asia/Kolkata'",
    "days": "interval 1 day|interval '3' month|interval 2 weeks|interval 1 year|interval '-7 days'",
    "span": "interval 90 minutes|interval 1 day 2 hours|interval '1' month|interval 1 day|interval 0.5 seconds",
    "shown": "'yyyy-MM'|'yyyy-MM-dd HH:mm:ss.SSS'|'dd/MM/yy'|'EEE EEEE MMM MMMM'|'Q'|'h:m:s a'|'D DDD d M H'|'yyyyMMdd'"
    "|\"yyyy-'Q'Q\"|'SSSSSS hh'",
    "read": "'yyyy-MM-dd'|'dd/MM/yyyy'|'yyyyMMdd'|'d/M/yy'|'yyyy-MM-dd HH:mm:ss'|'yyyy-MM'",
    "like": r"'U%'|'%a%'|'_'|'%\\%%'|'a_b'|'%'|''|'é%'|'%.%'|'usd'|'%\\\\%'|'a\\_b'",
    "regex": r"'(U)'|'(\\w+)'|'(\\d+)'|'(\\s+)'|'([^a-z])'|'(.)'|'(?i)(s|é)'|'^(\\D)'|'(\\S+)$'|'([.,-]+)'|'(\\W)'"
    r"|'(\\p{L}{2,})'|'(^|\\W)a'|'(a|b)+?'|'([\\d.])\\z'",
    "whole_text": r"'^$'|'^(a|USD)$'|'.*'|'^a_b$'|'^50%'|'\\\\'|'^(?:^a$|12)\\z'|'(?i)^usd$'|'(,|$)'|''"
    r"|'^(?:(?s:.*)(?:a$|^7)(?s:.*))\\z'|'(?s)a.$'|'(?i:u)SD'",
    "splitter": r"','|'\\s+'|'[-.]'|'\\d'|'a'",
    "new": r"'$1_'|''|'<$1$1>'|'\\$'|'x'",
    "order": "|desc|nulls last|desc nulls first",
    "by": "|partition by g|partition by b1, g|partition by x1",
    "rows": "||rows between 1 preceding and 1 following|rows between 2 preceding and current row"
    "|rows between unbounded preceding and unbounded following|rows between 1 following and 3 following"
    "|rows between 3 preceding and 2 preceding|range between 2 preceding and current row|rows unbounded preceding",
    "filter": "||||filter (where b1)|filter (where i1 > 1)",
    "distinct": "||||distinct",
}
WORDS = {name: re.split(r"\|(?![^(]*\))", words) for name, words in WORDS.items()}
CONSTANTS = {kind: words.split("|") for kind, words in CONSTANTS.items()}

# {_} is the type that is being made, and {N} any number.
OF_ANY_TYPE = """
case when {B} then {_} else {_} end; case when {B} then {_} when {B} then {_} end; if({B}, {_}, {_})
case {I} when 1 then {_} when 2 then null else {_} end; coalesce({_}, {_}); coalesce(null, {_}, {_}); nvl({_}, {_})
ifnull({_}, {_}); nullif({_}, {_}); nvl2({S}, {_}, {_}); greatest({_}, {_}); least({_}, {_}, {_})
array({_}, {_})[0]; element_at(array({_}, {_}), {small}); try_element_at(array({_}), {small}); get(array({_}), {small})
named_struct('a', {_}, 'b', 1).a; struct({_} as a).a; map('USD', {_}, 'a', {_})[{S}]
"""
FORMS = {
    "I": """
{I} {op} {I}; ({I} {op} {I}) * {small}; - {I}; {I} % {I}; mod({I}, {I}); pmod({I}, {I}); try_mod({I}, {I}); abs({I})
try_add({I}, {I}); try_subtract({I}, {I}); try_multiply({I}, {I}); negative({I}); positive({I}); round({I}, {places})
bround({I}, {places}); {cast}({N} as {whole}); try_cast({S} as int); cast({S} as int); int({M}); cast({B} as int)
({I} & {I}); ({I} | {I}); ({I} ^ {I}); ~ {I}; shiftleft({I}, {small}); shiftright({I}, {small}); ({I} << 2); ({I} >> 1)
zeroifnull({I}); nullifzero({I}); length({S}); len({S}); char_length({S}); character_length({S}); octet_length({S})
bit_length({S}); ascii({S}); instr({S}, {S}); locate({S}, {S}); position({S} in {S}); find_in_set({S}, {S})
locate({S}, {S}, {small})
levenshtein({S}, {S}); regexp_count({S}, {splitter}); size({A}); cardinality({A}); array_size({A}); hash({I}, {S}, {D})
year({D}); quarter({D}); month({T}); day({D}); dayofmonth({T}); dayofyear({D}); weekofyear({D}); dayofweek({D})
weekday({D}); hour({T}); minute({T}); second({T}); datediff({D}, {D}); date_diff({T}, {D}); unix_date({D})
extract({field} from {T}); extract({field} from {D}); date_part('dow', {D}); datepart('month', {T})
extract(hour from {T} - {T}); extract(day from {T} - {T}); cast({D} - {D} as int); array_max(sequence(1, {small}))
""",
    "L": """
{L} {op} {L}; {L} {op} {I}; - {L}; abs({L}); {L} div {L}; {M} div {M}; {L} % {L}; pmod({L}, {I}); try_add({L}, {L})
try_multiply({L}, {L}); floor({X}); ceil({X}); ceiling({I}); floor({L}); {cast}({N} as bigint); bigint({I}); {I}
try_cast({S} as bigint); round({L}, {places}); timestampdiff({unit}, {T}, {T}); datediff({unit}, {D}, {T})
unix_timestamp({T}); to_unix_timestamp({D}); unix_seconds(timestamp({T})); unix_millis(timestamp({T}))
unix_micros(timestamp({T})); factorial({small})
cast(cast({T} as timestamp) as bigint); cast({T} - {T} as bigint); crc32({S}); xxhash64({L}, {S}, {T}, {B})
if({B}, {I}, {L}); unix_timestamp({S}, {read}); cast({I} as string) + 1
""",
    "M": """
{M} {op} {M}; {M} {op} {I}; {L} {op} {M}; {M} / {M}; {M} / {I}; {I} / {M}; {M} * {M} / {M}; {M} % {M}; pmod({M}, {M})
- {M}; abs({M}); round({M}, {places}); round({M}); bround({M}, {places}); floor({M}); ceil({M}); try_divide({M}, {M})
try_add({M}, {M}); try_multiply({M}, {M}); try_mod({M}, {I}); {cast}({N} as {decimal}); {cast}({X} as {decimal})
try_cast({S} as {decimal}); decimal({I}); case when {B} then 0 else {M} end; if({B}, {I}, {M}); coalesce({M}, 0)
case when {B} then 0.0 when {B} then {L} else {M} end; greatest({M}, 0); nullif({M}, 0); extract(second from {T})
""",
    "X": """
{X} {op} {X}; {X} {op} {N}; {X} / {N}; {I} / {I}; {L} / {I}; try_divide({I}, {X}); {X} % {X}; pmod({X}, {X}); - {X}
abs({X}); round({X}, {places}); bround({X}, {places}); cast({N} as double); cast({N} as float); double({M}); float({I})
try_cast({S} as double); if({B}, {I}, {X}); coalesce({M}, {X}); sqrt({N}); cbrt({X}); exp({X}); expm1({X}); ln({N})
log({X}); log({X}, {X}); log10({X}); log2({X}); log1p({X}); pow({X}, {small}); power({N}, {X}); sin({X}); cos({X})
tan({X}); asin({X}); acos({X}); atan({X}); atan2({X}, {X}); sinh({X}); cosh({X}); tanh({X}); degrees({X}); radians({X})
rint({X}); sign({N}); signum({X}); nanvl(double({X}), {X}); pi(); e(); months_between({T}, {D})
cast(cast({T} as timestamp) as double)
""",
    "S": """
upper({S}); ucase({S}); lower({S}); lcase({S}); initcap({S}); trim({S}); ltrim({S}); rtrim({S}); btrim({S})
trim(both {S} from {S}); trim(leading {S} from {S}); trim(trailing {S} from {S}); btrim({S}, {S}); reverse({S})
substr({S}, {small}); substring({S}, {small}, {small}); substring({S} from {small} for {small}); left({S}, {small})
right({S}, {small}); lpad({S}, {small}); rpad({S}, {small}); lpad({S}, {small}, {S}); rpad({I}, {small}, {S})
repeat({S}, {small}); space({small}); replace({S}, {S}); replace({S}, {S}, {S}); translate({S}, {S}, {S}); chr({I})
char({small}); substring_index({S}, {S}, {small}); split_part({S}, {S}, {small}); soundex({S}); mask({S})
url_encode({S}); ({S} || {S}); concat({S}, {I}, {D}); concat({M}, {S}); concat_ws({S}, {S}, {S})
concat_ws('-', {A}, {I})
md5({S}); sha1({S}); sha({S}); sha2({S}, 256); hex({S}); bin({L}); regexp_replace({S}, {regex}, {new})
regexp_replace({S}, '^\\\\s+|\\\\s+$', ''); regexp_extract({S}, {regex}, 1); regexp_extract({S}, {regex})
regexp_substr({S}, {splitter}); cast({N} as string); cast({X} as string); string({B}); cast({D} as string)
cast({T} as string); date_format({T}, {shown}); date_format({D}, {shown}); from_unixtime({I}); dayname({D})
from_unixtime({I}, {shown}); monthname({D}); array_join({A}, {S}); array_join({A}, ',', {S}); array_max({A})
array_min({A}); get({A}, {small})
""",
    "B": """
{N} {cmp} {N}; {M} {cmp} {I}; {X} {cmp} {X}; {S} {cmp} {S}; {D} {cmp} {T}; {T} {cmp} {T}; ({B}) {cmp} ({B})
{D} {cmp} '2024-01-31'; {T} {cmp} '2024-03-10 02:30'; {N} {cmp} '12'; {S} {cmp} 12; {T} - {T} {cmp} interval 1 day
{B} and {B}; {B} or {B}; ({B} or {B}) and {B}; not {B}; not ({B}); ! b1; {S} is null; {N} is not null; isnull({D})
isnotnull({T}); ({B}) is true; ({B}) is not false; {N} is distinct from {N}; equal_null({S}, {S}); {I} in (1, 2, 7, 100)
{N} in ({N}, {N}); {S} not in ('USD', 'a', null); {M} in (0, 10.05); {X} in (0, 1.005, 2, 3); {D} in ('2024-02-29')
{N} between {N} and {N}; {D} not between {D} and {T}; {S} like {like}; {S} not like {like}; {S} ilike {like}
{S} like 'a#_%' escape '#'; {S} rlike {regex}; {S} not rlike {regex}; regexp({S}, {regex})
regexp_like({S}, {whole_text})
contains({S}, {S}); startswith({S}, {S}); endswith({S}, {S}); isnan({X}); luhn_check({S}); cast({N} as boolean)
try_cast({S} as boolean); boolean({I}); array_contains({A}, {S}); array_contains(array({I}, null), {I})
exists({A}, e -> e = {S}); forall({A}, e -> length(e) > 1); {I} <> 0 and 10 / {I} > 1; cast({M} as int) {cmp} 10
cast({M} as decimal(18,1)) {cmp} 10.1; cast({T} as date) {cmp} date'2024-03-10'; cast({I} as string) {cmp} '7'
current_date() > {D}; curdate() > {D}; now() > {T}; current_timestamp() > {T}
localtimestamp() > {T}; current_date > {D}
assert_true({B}) is null; if({B}, raise_error('no'), true)
""",
    "D": """
cast({T} as date); to_date({T}); date({T}); try_cast({S} as date); to_date({S}); try_to_date({S}); to_date({S}, {read})
try_to_date({S}, {read}); date_add({D}, {small}); dateadd({T}, {small}); date_sub({D}, {small}); {D} {sign} {small}
{D} {sign} {days}; add_months({D}, {small}); last_day({D}); next_day({D}, 'Mon'); next_day({D}, 'sunday')
trunc({D}, {trunc}); trunc({T}, {trunc}); make_date(2024, {small}, 30); make_date(year({D}), month({D}), 1)
array_max(sequence({D}, date'2024-03-30', interval 1 month))
date_from_unix_date({small}); array_max(sequence({D}, date'2024-03-01', interval 1 day))
""",
    "T": """
cast({D} as {time}); cast({T} as {time}); timestamp({D}); try_cast({S} as {time}); to_timestamp({T}); to_timestamp({S})
try_to_timestamp({S}); try_to_timestamp({S}, {read}); to_timestamp_ltz({D}); to_timestamp_ntz({S}, {read})
date_trunc({trunc}, {T}); date_trunc('{unit}', {T}); date_trunc('day', {D}); {T} {sign} {span}; {D} + interval 36 hours
{T} + interval 1 hour * {small}; timestampadd({unit}, {small}, {T}); dateadd({unit}, {small}, {D}); if({B}, {D}, {T})
from_utc_timestamp({T}, {zone}); to_utc_timestamp({T}, {zone}); convert_timezone({zone}, {zone}, {T})
timestamp_seconds({I}); timestamp_millis({I}); timestamp_micros({I}); cast({I} as timestamp)
""",
    "A": """
split({S}, {splitter}); split({S}, {splitter}, 2); array({S}, {S}); array_distinct({A}); array_compact({A})
array_sort({A}); sort_array({A}); sort_array({A}, false); reverse({A}); concat({A}, {A}); filter({A}, e -> e > {S})
transform({A}, e -> concat(e, {S})); array(aggregate({A}, '', (s, e) -> concat(s, e)))
array(cast(reduce({A}, 0, (n, e) -> n + length(e)) as string)); regexp_extract_all({S}, '(\\\\d)', 1)
""",
}
# Sail is not shown to be right on these, and people do write them.
UNCOVERED = {
    "S": "format_number({M}, 2); get_json_object(j, '$.a'); regexp_replace({S}, 'a*', '-')",
    "I": "bit_count({I})",
}
# Whether a sum of both signs overflows on its way depends on the order of the rows, so those sums stay small.
AGGREGATES = {
    "L": """
count(*) {filter}; count({distinct} {N}) {filter}; count(distinct {I}, {S}); count({S}); count_if({B}) {filter}
sum({distinct} {I}) {filter}; sum(abs({L})) {filter}; try_sum(least({L}, 0)); sum({L} div 100)
 min({L}); max({I}) {filter}; size(collect_set({S}))
""",
    "M": """
sum({distinct} {M}) {filter}; try_sum({M}); avg({distinct} {M}) {filter}; mean({M}); try_avg({M}); min({M}) {filter}
max({M}); sum({M}) / count(*); max_by({M}, id); min_by({M}, id) {filter}; sum(if({B}, 0, {M})); any_value(1.5)
""",
    "X": """
sum({distinct} {X}) {filter}; avg({X}) {filter}; avg({I}); min({X}); max({X}) {filter}; stddev({M}); stddev_samp({I})
std({I}); stddev_pop({M}); variance({I}); var_samp({M}); var_pop({I}); covar_samp({I}, id); covar_pop(id, {M})
median({N}); percentile({N}, 0.9); percentile_cont(0.25) within group (order by {M})
""",
    "S": """
min({S}); max({S}) {filter}; max_by({S}, id); array_join(sort_array(collect_list({S})), ',')
array_join(sort_array(array_agg({S})), ','); array_max(array_distinct(collect_set({S})))
""",
    "B": "bool_and({B}); bool_or({B}) {filter}; every({B}); some({B}); any({B}); max({B})",
    "D": "min({D}); max({D}) {filter}",
    "T": "min({T}); max({T})",
}
_OVER = "over ({by} order by id {order} {rows})"
_RANKED = "over ({by} order by {N} {order})"
WINDOWS = {
    "L": f"""
row_number() over ({{by}} order by {{S}} {{order}}, id); rank() {_RANKED}; dense_rank() {_RANKED}; count({{S}}) {_OVER}
ntile({{count}}) over ({{by}} order by id); sum(abs({{L}})) {_OVER}; sum({{I}}) {_RANKED}; count_if({{B}}) {_OVER}
count(*) over ({{by}} order by d1 {{order}} range between interval 30 days preceding and current row)
sum({{I}}) filter (where b1) over ({{by}})
""",
    "M": f"sum({{M}}) {_OVER}; avg({{M}}) {_OVER}; {{M}} / sum({{M}}) over ({{by}}); sum({{M}}) {_RANKED}",
    "X": f"""
sum({{X}}) {_OVER}; avg({{X}}) {_OVER}; avg({{I}}) {_OVER}; percent_rank() {_RANKED}; cume_dist() {_RANKED}
stddev({{I}}) over ({{by}})
""",
    "S": "listagg({S}, '-') over ({by} order by id {order}); string_agg({S}) over ({by} order by id)",
    "_": f"""
min({{_}}) {_OVER}; max({{_}}) {_OVER}; first({{_}}) {_OVER}; last({{_}}) ignore nulls {_OVER}
first_value({{_}}, true) {_OVER}; last_value({{_}}) {_OVER}; nth_value({{_}}, {{count}}) {_OVER}
lag({{_}}) over ({{by}} order by id); lead({{_}}, {{count}}, {{_}}) over ({{by}} order by id {{order}})
""",
}
# Queries about an expression @, of which @@ is a second one.
QUERIES = """
select id, @ as v from t where id < 9 union all select id, @@ from t
select @ as v from t union select @@ from t
select @ as v from t intersect select @@ from t
select @ as v from t except select @@ from t where b1
select @ as v from t except all select @ from t where b1
select @ as v from t intersect all select @ from t where id > 3
select distinct @ as v from t
select @ as v, count(*) as n from t group by 1
select @ as v, g, sum(m1) as m, grouping(g) as r from t group by rollup(v, g)
select id from t where @ = @@
select id from t order by @ desc, id limit 5
select a.id, b.id as other from (select id, @ as v from t) a join (select id, @@ as v from t) b using (v)
select id, k from (select id, @ as v from t) a full join (select id as k, @ as v from t where b1) b on a.v <=> b.v
select id from t where @ in (select @@ from t where b1)
select id from t where @ not in (select @@ from t where id < 3)
select id, @ = (select max(@@) from t) as v from t
with c as (select g, @ as v from t) select g, v from c qualify rank() over (partition by g order by v desc) = 1
select id, e from t lateral view outer explode(if(b1, array(@, @@), null)) x as e
"""


def _listed(text):
    return [form.strip() for form in re.split(r"[;\n]", text) if form.strip()]


OF_ANY_TYPE, QUERIES = _listed(OF_ANY_TYPE), _listed(QUERIES)
FORMS, UNCOVERED, AGGREGATES, WINDOWS = (
    {kind: _listed(text) for kind, text in table.items()} for table in (FORMS, UNCOVERED, AGGREGATES, WINDOWS)
)
_NEEDS_PARENTHESES = re.compile(r"^[-~!]|^not |^\{\w+\} |^\(.*\) |\) [-+*/=<>{] ?|\) is |_date >")


class Writer:
    def __init__(self, random):
        self.random = random

    def filled(self, form, kind, depth):
        def fill(hole):
            name = kind if hole[1] == "_" else hole[1]
            if name in WORDS:
                return self.random.choice(WORDS[name])
            return self.expression(name, depth) if name in (*FORMS, "N") else hole[0]

        return re.sub(r"\{(\w+)\}", fill, form)

    def expression(self, kind, depth):
        choose = self.random.choice
        kind = choose("ILMMX") if kind == "N" else kind
        if kind == "A" and depth <= 0:
            return choose(["split(s1, ' ')", "array(s1, s2, s1)", "if(b1, array(s3), null)"])
        if depth <= 0 or (kind != "A" and self.random.random() < 0.3):
            return choose(CONSTANTS[kind]) if self.random.random() < 0.15 else choose(COLUMNS[kind].split())
        is_general = kind != "A" and self.random.random() < 0.25
        form = choose(OF_ANY_TYPE if is_general else FORMS[kind] + UNCOVERED.get(kind, []))
        text = self.filled(form, kind, depth - 1)
        return f"({text})" if _NEEDS_PARENTHESES.search(form) else text

    def each_form(self):
        """Every function and operator once, on columns and constants."""
        for kind, forms in FORMS.items():
            for form in forms + ([] if kind == "A" else OF_ANY_TYPE):
                yield f"select id, {self.filled(form, kind, 0)} as v from t"
        for kind, forms in AGGREGATES.items():
            yield from (f"select g, {self.filled(form, kind, 0)} as v from t group by g" for form in forms)
        for kind, forms in WINDOWS.items():
            for form, each in ((form, each) for form in forms for each in (COLUMNS if kind == "_" else kind)):
                yield f"select id, {self.filled(form, each, 0)} as v from t"

    def query(self):
        choose, kind = self.random.choice, self.random.choice("ILMMMXSBBDT")
        shape, depth = self.random.random(), choose([1, 2, 2, 3])
        if shape < 0.55:
            return f"select id, {self.filled(choose(FORMS[kind] + OF_ANY_TYPE), kind, depth)} as v from t"
        if shape < 0.7:
            kind = choose(list(AGGREGATES))
            one, other = (self.filled(choose(AGGREGATES[kind]), kind, depth - 1) for _ in range(2))
            total = choose([one, f"coalesce({one}, {other})", f"case when count(b1) = 0 then null else {one} end"])
            return choose(["select g, @ as v from t group by g", "select @ as v from t"]).replace("@", total)
        if shape < 0.82:
            form = choose(WINDOWS.get(kind, []) + WINDOWS["_"])
            return f"select id, {self.filled(form, kind, depth - 1)} as v from t"
        other = self.expression("N" if kind in "ILMX" else kind, depth - 1)
        return choose(QUERIES).replace("@@", other).replace("@", self.expression(kind, depth - 1))
