"""Matrices as text, as people save them."""

import pytest

import pnpjax as pj


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "psf.csv").write_bytes(text.encode())
        return pj.read(tmp_path / "psf.csv").tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\n1;2;1\n2;4;2\n3;2;1",
        "Bench PSF\r1,2,1\r2,4,2\r3,2,1\r",  # the first column only looks like row numbers
        "PSF, run 3\n1,2,1\n2,4,2\n3,2,1",
        "run,3\n1,2,1\n2,4,2\n3,2,1",
        ",0,1,2\n0,1,2,1\n1,2,4,2\n2,3,2,1",  # pandas
        '"","V1","V2","V3"\n"1",1,2,1\n"2",2,4,2\n"3",3,2,1',  # R
        " \tX0\tX1\tX2\n1\t1\t2\t1\n2\t2\t4\t2\n3\t3\t2\t1",  # ImageJ
    ],
)
def test_titles_and_labels_are_skipped(read, text):
    assert read(text) == [[1, 2, 1], [2, 4, 2], [3, 2, 1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2,3,4\n1,4,6,4,1", [[0, 1, 2, 3, 4], [1, 4, 6, 4, 1]]),
        ("1,5\n2,25", [[1, 5], [2, 25]]),
        ("a,b\n0,5\n0,25", [[0, 5], [0, 25]]),
        ('"angle"\n"0.0"\n"22.5"\n', [[0], [22.5]]),
        ('"0,25"\n"0,5"\n', [[0.25], [0.5]]),
    ],
)
def test_plain_table_is_parsed_strictly(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n/a,n/a,1\n2,4,2\n1,2,1", "line 1: 'n/a' is not"),
        *[(f"{cell},{cell}\n1,2\n3,4", "line 1") for cell in ("NA", "n/a", "#DIV/0!", "-", "NULL")],
        *[(text, "decimal comma") for text in ("0,25\n0,5", "1,05\n2,5", "angle\n1,5\n22,5")],
        ("1\t\t3\n4\t5\t6", "line 1: '' is not"),
        ("a,b,c\n1,2,1\n2,4,2\n3,2,1", "row numbers"),
        ("1/4 1/2 1/4", "line 1"),
    ],
)
def test_ambiguous_header_or_index_is_refused(read, text, message):
    with pytest.raises(pj.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "0.5 1e-1 2\n3 4.25 0\n",
        "\ufeff0.5,0.1,2,\r\n3,4.25,0,\r\n,,,\r\n",
        "Measured PSF\n\na;b;c\n0,5;0,1;2\n3;4,25;0\n",
        '"0,5","0,1",2\n3,"4,25",0',
        "# comment\n% another\n0,5 0,1 2\n3 4,25 0\n",
        "\t0.5\t0.1\t2\n\t3\t4.25\t0\n",
    ],
)
def test_separators_and_decimal_commas(read, text):
    assert read(text) == [[0.5, 0.1, 2], [3, 4.25, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,x,3\n4,5,6", "line 1: 'x' is not"),
        ("#DIV/0!,2,3\n4,5,6", "line 1: '#DIV/0!' is not"),
        ("1,5,3\n4,5", "line 2 has 2 values"),
        ("0,1,2\n0.1,0.2,0.1\n0.1,0.2,0.1", "column numbers"),
        ("1,234;5\n6;7", "decimals or thousands"),
        ("no numbers", "no rows"),
    ],
)
def test_invalid_table_is_refused(read, text, message):
    with pytest.raises(pj.InputError, match=message):
        read(text)
