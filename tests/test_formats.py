"""Numbers, dates and categories as people write them."""

import datetime as dt
import io
import random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdeep import Preprocessor
from skdeep.preprocessing._tables.columns import read_columns

AMOUNTS = np.random.default_rng(0).uniform(-3e4, 2e6, 60).round(2)
MOMENTS = pd.Timestamp("1995-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(10**7, size=60), "min")
DAYS = MOMENTS.normalize()


def frame(column):
    return pd.DataFrame({"x": column})


def read(column, later=None, **options):
    """The numbers that a column is read as."""
    preprocessor = Preprocessor(**options).fit(frame(column))
    return read_columns(preprocessor, frame(column if later is None else later), preprocessor.encoder_.schema).numbers[
        :, 0
    ]


def kind(column, **options):
    return Preprocessor(**options).fit(frame(column).assign(other=1.0)).describe().kind["x"]


def seconds(moments):
    return (moments - pd.Timestamp(0)) / pd.Timedelta(seconds=1)


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        " {:.2f} % ".format,
        "{:.2f}kg".format,
        "{:.2f} km/h".format,
        "{:.2f} m²".format,
        "MXN {:,.2f}".format,
        "${:.2f}/mo".format,
        "{:.9e}".format,
        lambda v: swapped(f"{v:.2f}"),
        lambda v: swapped(f"{v:,.2f} €"),
        lambda v: swapped(f"{v:,.2f}").replace(".", "\u202f"),
        lambda v: f"CHF {v:,.2f}".replace(",", "'"),
        lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}",
        lambda v: f"-R${-v:,.2f}" if v < 0 else f"R${v:,.2f}",
        lambda v: f"{v:.2f}".replace("-", "\u2212"),
        lambda v: f"${v / 1e6:.8f}M" if v > 1e6 else f"${v / 1e3:.5f}k",
    ],
)
def test_numbers_are_read_as_typed(spell):
    amounts = np.r_[-12.5, 850, AMOUNTS]
    assert_allclose(read(texts := list(map(spell, amounts))), amounts)
    assert_allclose(read(texts, later=texts[:1]), amounts[:1])


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["850", "1,200", "990"], [850, 1200, 990]),
        (["850", "1.200", "990,5"], [850, 1200, 990.5]),
        (["900M", "1.2B", "5k"], [9e8, 1.2e9, 5e3]),
        (["$5k", "$5m", "$20"], [5e3, 5e6, 20]),
        (["850000", "1.2M", "3M"], [8.5e5, 1.2e6, 3e6]),
        (["5 m", "7 m", "8"], [5, 7, 8]),
        (["< 1 year", "2 Years", "10+ years"], [1, 2, 10]),
        (["0"] * 30 + ["12%", "5％"], [0] * 30 + [12, 5]),  # noqa: RUF001
        (["Free"] * 10 + [f"${n}" for n in range(20)], [np.nan] * 10 + list(range(20))),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1", "0.125", "2"], [1, 0.125, 2]),
        (["1,23,456", "12"], [123456, 12]),
        (["1 day", "3 days"], [1, 3]),
    ],
)
def test_the_whole_column_settles_what_a_separator_means(texts, numbers):
    assert_array_equal(read(texts), numbers)


@pytest.mark.parametrize("n", [12, 100, 20_000])
@pytest.mark.parametrize("word", ["?", "n/a", " ", "-", "NULL", "pending"])
def test_a_stray_word_is_missing_in_a_table_of_any_length(n, word):
    numbers = np.random.default_rng(0).integers(3000, size=n)
    for cells in list(map(str, numbers)), numbers.tolist():
        assert_array_equal(read([word, *cells]), [np.nan, *numbers])


def test_a_column_of_numbers_may_come_as_text_later():
    assert_array_equal(read(AMOUNTS, later=["?", "1.5", "1,234.5", "True"]), [np.nan, 1.5, 1234.5, 1])
    with pytest.warns(UserWarning, match="'pending'.*taken for missing"):
        assert_array_equal(read(AMOUNTS, later=["pending", "$2"]), [np.nan, 2])
    for cell in "Oslo", "5%", "850,00", dt.date(2020, 1, 1):
        with pytest.raises(ValueError, match="Column 'x'"):
            read(AMOUNTS, later=[cell])
    with pytest.raises(ValueError, match=r"'3 lb' has another unit.*kg"):
        read(["1 kg", "2 kg"], later=["3 lb"])


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p", "T%H:%M:%S.%f"])
def test_dates_are_read_in_any_spelling(pattern, clock):
    moments = MOMENTS if clock else DAYS
    assert_array_equal(read(["n/a", *moments.strftime(pattern + clock)]), [np.nan, *seconds(moments)])


@pytest.mark.parametrize(
    "pattern",
    [
        "%a %b %d %H:%M:%S %Y",
        "%H:%M %d/%m/%Y",
        "%Y-%m-%d %H:%M:%S EST",
        "%d. %B %Y %H:%M",
        "%m.%d.%Y %H:%M",
        "%b %d, %y %H:%M",
    ],
)
def test_timestamps_are_read_in_any_order(pattern):
    assert_array_equal(read(MOMENTS.strftime(pattern)), seconds(MOMENTS))


@pytest.mark.parametrize("pattern", ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y"])
@pytest.mark.parametrize(("start", "end"), [("2019", "2023"), ("1935", "2006")])
def test_years_of_two_digits_find_their_place_and_their_century(pattern, start, end):
    days = pd.date_range(start, end, periods=300).normalize()
    assert_array_equal(read(days.strftime(pattern)), seconds(days))


def test_placeholders_among_dates_are_missing():
    for word in "9999-12-31", "0001-01-01", "0000-00-00", "never":
        assert_array_equal(read([word] * 30 + list(DAYS.astype(str))), [np.nan] * 30 + list(seconds(DAYS)))
    mixed = [*DAYS[:30].astype(str), *DAYS[30:].strftime("%m/%d/%Y")]
    assert_array_equal(read(mixed), seconds(DAYS))
    assert_array_equal(read(["2020Q1", "2020Q3"]), seconds(pd.to_datetime(["2020-01-01", "2020-07-01"])))


@pytest.mark.parametrize(
    "texts", [["850", "1.200"], ["55:00", "1:01:19"], ["$5", "€6"], ["1.5", "2,5"] + [f"{n}.5" for n in range(30)]]
)
def test_what_is_ambiguous_is_refused_with_a_remedy(texts):
    with pytest.raises(ValueError, match=r"Column 'x'.*onvert it yourself"):
        read(texts)


def test_the_format_of_dates_is_fixed_in_fit():
    assert read(DAYS.strftime("%d/%m/%Y"), later=["01/02/1970"]) == 31 * 86400
    assert read(DAYS.strftime("%m/%d/%Y"), later=["01/02/1970"]) == 86400
    with pytest.raises(ValueError, match=r"Column 'x'.*13/02/1970.*format"):
        read(DAYS.strftime("%m/%d/%Y"), later=["13/02/1970"])
    with pytest.raises(ValueError, match=r"Column 'x'.*may be.*to_datetime"):
        read(["01/02/2020", "03/02/2020"])
    with pytest.raises(ValueError, match=r"Column 'x'.*20200101"):
        read(DAYS, later=[20200101])


@pytest.mark.parametrize("library", [pd.DataFrame, lambda cells: pl.from_arrow(pa.table(cells)), pa.table])
@pytest.mark.parametrize(
    "cells",
    [
        MOMENTS.to_pydatetime(),
        DAYS.date,
        [each.replace(tzinfo=ZoneInfo("Asia/Tokyo")) for each in MOMENTS.to_pydatetime()],
        MOMENTS.time,
        (MOMENTS - MOMENTS[0]).to_pytimedelta(),
    ],
    ids=["naive", "days", "zoned", "clock", "durations"],
)
def test_every_type_of_time_is_encoded_like_its_objects(library, cells):
    cells = [None, *cells]
    expected = Preprocessor().fit(frame(pd.Series(cells, dtype=object)))
    table = library({"x": cells})
    for fitted in expected, Preprocessor().fit(table):
        assert_array_equal(fitted.transform(table), expected.transform(frame(pd.Series(cells, dtype=object))))
        assert_array_equal(fitted.transform(table[:1]), expected.transform(table)[:1])
    assert np.ptp(expected.transform(table), axis=0).all()


def test_other_holders_of_dates():
    for column in DAYS.to_period("D"), pd.Categorical(DAYS), DAYS.as_unit("s"), DAYS.astype(str):
        assert_array_equal(read(column), seconds(DAYS))
        assert_array_equal(read(column, later=DAYS), seconds(DAYS))
    assert_array_equal(read(DAYS.strftime("%Y%m%d").astype(int), column_types={"x": "date"}), seconds(DAYS))


def test_an_instant_reads_the_same_in_any_zone():
    zoned = MOMENTS.tz_localize("UTC")
    oslo, lima = zoned.tz_convert("Europe/Oslo"), zoned.tz_convert("America/Lima")
    for later in oslo, lima, lima.astype(str), lima.astype(object):
        assert_array_equal(read(oslo, later), seconds(oslo.tz_localize(None)))
        assert_array_equal(read(oslo.strftime("%d %b %Y %H:%M %z"), later), seconds(MOMENTS))
    for column in ["1970-01-01T10:00:00+09:00"], pd.to_datetime(["1970-01-01T10:00:00+09:00"]):
        assert read(column) == read(column, later=["1970-01-01 10:00"]) == 36_000
    assert read([dt.datetime(1970, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))]) == 9 * 3600


@pytest.mark.parametrize(
    ("texts", "expected", "name"),
    [
        (["08:30", "11:15 pm", "12:00:05 AM"], [30600, 83700, 5], "time"),
        (["1h 30m", "45 min", "2 days"], [5400, 2700, 172800], "duration"),
        (["PT1H30M", "P2D", "P1M"], [5400, 172800, 2629800], "duration"),
        (["-1h 30m", "-00:20:00", "1:23.5"], [-5400, -1200, 83.5], "duration"),
        (["1 days 02:00:00", "-1 days +23:00:00", "36:00:00"], [93600, -3600, 129600], "duration"),
    ],
)
def test_times_and_durations_as_text(texts, expected, name):
    assert_array_equal(read(texts), expected)
    assert kind(texts) == name


def test_the_calendar_is_that_of_pandas():
    preprocessor = Preprocessor().fit(frame(MOMENTS))
    encoded = pd.DataFrame(preprocessor.transform(frame(MOMENTS)), columns=preprocessor.get_feature_names_out())
    turns = {
        "week": (MOMENTS.day_of_week - 3) / 7,
        "month": (MOMENTS.day - 1) / MOMENTS.days_in_month,
        "day": (MOMENTS.hour + MOMENTS.minute / 60) / 24,
        "year": (MOMENTS.day_of_year - 1) / 365,
    }
    for cycle, turn in turns.items():
        assert_allclose(encoded[f"x_{cycle}_sin1"], np.sin(2 * np.pi * turn), atol=0.02 if cycle == "year" else 1e-5)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([f"{n % 100:05d}" for n in range(500)], "category"),
        (["1", "2", "3"] * 20, "category"),
        (["1", "2", "other"] * 20, "category"),
        ([f"{n % 40}{'ABC'[n % 3]}" for n in range(500)], "category"),
        (["2-10", "11-100", "1"] * 20, "category"),
        ([f"shop {n % 100}" for n in range(500)], "category"),
        (["Entire home", "Private room", "Shared room"] * 20, "category"),
        (
            [f"{a} {b} {c}" for a in ["хорошо", "плохо"] for b in ["один", "два", "три"] for c in ["да", "нет"]],
            "text",
        ),
        ([a + b + c for a in "好坏大小" for b in "猫狗鱼鸟" for c in "来去"], "text"),
        ([f"{'TOY' if n % 2 else 'BOOK'}-{n}" for n in range(100)], "text"),
    ],
)
def test_labels_are_told_from_numbers_and_from_each_other(column, expected):
    assert kind(column) == expected


@pytest.mark.parametrize("spell", ["ID-{:06d}", "user{}@example.com", "{:08d}", "9{:018d}", "{:x}f-a{:d}"])
def test_an_identifier_is_ignored_with_a_warning(spell):
    column = [spell.format(n, n) for n in range(200)]
    with pytest.warns(UserWarning, match=r"\['x'\] are ignored as identifiers"):
        assert kind(column) == "identifier"
    assert kind(column, column_types={"x": "ignore"}) == "ignore"


@pytest.mark.parametrize(
    "levels",
    [["01", "02", "X"], ["true", "FALSE", "maybe"], ["1.0", "2.50", "other"], ["7", "-", "x"], ["1e3", "8", "z"]],
)
def test_a_category_is_known_however_its_file_was_parsed(levels):
    preprocessor = Preprocessor().fit(frame(levels * 5))
    later = pd.read_csv(io.StringIO(frame(levels[:2]).assign(y=0).to_csv(index=False)), na_values="-")[["x"]]
    assert_array_equal(preprocessor.transform(later), preprocessor.transform(frame(levels[:2])))
    assert preprocessor.transform(later).sum() == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda codes: pd.DataFrame({"x": pd.array(codes, "Int64"), "y": 0.5}),
        lambda codes: pd.DataFrame({"x": pd.Categorical(pd.array(codes, "Int64")), "y": 0.5}),
        lambda codes: pl.DataFrame({"x": codes, "y": 0.5}),
        lambda codes: pa.table({"x": pa.array(codes).dictionary_encode(), "y": [0.5] * len(codes)}),
        lambda codes: [[code, 0.5] for code in codes],
    ],
)
def test_long_codes_keep_their_digits(make):
    codes = [None, *range(10**18, 10**18 + 3)]
    assert Preprocessor(categorical_features=[0]).fit(make(codes)).categories_ == [codes]
    with pytest.raises(ValueError, match="lost their last digits"):
        Preprocessor(categorical_features=[0]).fit(frame(np.array(codes, float)))


def test_column_types_override():
    X = pd.DataFrame({"zip": [7, 9, 7], "padded": ["01", "02", "x"], "tags": [[1], [2], []], "day": ["2020-01-01"] * 3})
    types = {"zip": "category", 1: "number", "tags": "ignore", "day": "category"}
    assert Preprocessor(column_types=types).fit(X).describe().kind.tolist() == list(types.values())
    for types, message in (
        ({"zap": "number"}, "zap"),
        ({"zip": "integer"}, "not one of"),
        ({"zip": "date"}, "'zip'.*no known"),
        (["zip"], "a dict"),
    ):
        with pytest.raises(ValueError, match=message):
            Preprocessor(column_types=types).fit(X[["zip"]])


@pytest.mark.filterwarnings("ignore:The columns", "ignore:Column .* taken for missing")
def test_any_strings_are_read_alone_as_among_many_or_else_refused_by_name():
    pick, refusals = random.Random(0), []
    pieces = [*"0123456789.,:-/ $%ehmdT(é猫\0\ud800", "2020", "12", "01", "days", "Mar", "inf", "pm", "+02:00", "P"]
    for _ in range(300):
        texts = ["".join(pick.choices(pieces, k=pick.randrange(7))) for _ in range(pick.randrange(1, 4))]
        X = np.array([[text, 1.0] for text in texts], object)
        try:
            whole = (preprocessor := Preprocessor()).fit_transform(X)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert np.isfinite(whole).all()
            assert_array_equal(preprocessor.transform(X[-1:]), whole[-1:])
    assert len(refusals) < 30
    assert all("Column 'x0'" in each for each in refusals)
