"""The reader gives the clean file's result, or a message that names the place and the cause."""

import bz2
import gzip
import lzma
import shlex
import zipfile

import numpy as np
import pytest

from svm_cvx import InputError, TooLargeError
from svm_cvx.datasets import read_file
from svm_cvx.datasets.files import text
from svm_cvx.datasets.files.contents import Options, read_contents
from svm_cvx.datasets.files.vectors import read_vector

HEADER = "bill,mass,kind\n"
ROWS = "39.1,3750,Adélie\n-0.25,3800.5,Adélie\n46,4500,Gentoo\n50.125,5700,Gentoo\n"
CLEAN = HEADER + ROWS
X = [[39.1, 3750], [-0.25, 3800.5], [46, 4500], [50.125, 5700]]
Y = ["Adélie", "Adélie", "Gentoo", "Gentoo"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

LIBSVM = "+1 1:0.5 3:-2\n-1\n-1 2:1e-3\n"
SPARSE = [[0.5, 0, -2], [0, 0, 0], [0, 0.001, 0]]


def indexed(header, start=0):
    return header + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.splitlines(), start))


def row_named(names):
    return HEADER + "".join(map("{},{}\n".format, names, ROWS.split()))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAME = {
    "clean": CLEAN,
    "no header": ROWS,
    "BOM before a number": "\ufeff" + ROWS,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": "  " + CLEAN.replace(",", "  \t "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.partition("\n")[2],
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "thousands points": GERMAN.replace("3750", "3.750").replace("3800", "3.800"),
    "thousands spaces": GERMAN.replace("3750", "3\u00a0750"),
    "thousands commas": CLEAN.replace("3750", '"3,750"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "spaces round cells": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.splitlines()),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + ROWS.replace("\n", ",\n"),
    "title": "Penguins, 2007\n\n" + CLEAN,
    "title padded by a spreadsheet": "Penguins,,\nRows,4,\n,,\n" + CLEAN,
    "title and no header": "Penguins,,\n" + ROWS,
    "group names": "size,size,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "comments": "# seed 3\n" + CLEAN.replace("46,", "# the others\n46,"),
    "pandas index": indexed("," + HEADER),
    "pandas index saved twice": indexed("Unnamed: 0," + HEADER),
    "pandas default names": "0,1,kind\n" + ROWS,
    "pandas default names and index": indexed(",0,1,2\n"),
    "R row names": indexed(HEADER, 1),
    "R row names of a subset": row_named([7, 2, 91, 4]).replace(",", " "),
    "R row names in words": row_named("pqrs"),
    "more comments than rows": "% seen 1, 2 and 3 times\n" * 150 + CLEAN,
    "Octave's text": "# name: birds\n# rows: 4\n# columns: 3\n" + ROWS.replace(",", " "),
    "ARFF": "@RELATION birds\n" + "@attribute kind {a,b,c}\n" * 9 + "@data\n" + ROWS,
    "Id column": indexed("Id," + HEADER, 1),
    "letter case": CLEAN.replace("5700,Gentoo", "5700,GENTOO"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_is_saved(saved, form):
    features, labels = read_file(saved(SAME[form]))
    assert (features.to_numpy().tolist(), labels.tolist()) == (X, Y)


REFUSED = [
    ("T\n\n" + CLEAN.replace("4500", "NA"), r"line 6, column 2 \(mass\) has a missing.*--drop-inc"),
    (CLEAN.replace("4500,Gentoo", "4500,"), r"line 4, column 3 \(kind\) has a missing"),
    (CLEAN.replace("4500", "45OO"), r"line 4, column 2 \(mass\) has '45OO'"),
    (CLEAN.replace("4500", "inf"), "line 4.*'inf', not a finite number"),
    ('a,b\n1,"x\ny"\n2,z\n?,z\n', "line 5, column 1"),
    ("a,site,y\n1,north,0\n2,south,1\n", r"column 2 \(site\).*--columns; these hold numbers: a"),
    (HEADER + "mm,g,\n" + ROWS, "line 2.*row of units"),
    (CLEAN.replace("46,4500", "46"), "line 4 has 2 cells where most rows have 3"),
    (CLEAN.replace("46,", "46,0,"), "line 4 has 4 cells"),
    ("x,kind\n1,5,a\n7,5,b\n3,5,b\n", "line 1 has 2 cells"),  # decimal commas between commas
    (CLEAN.replace("5700,", '5700,"'), "line 5 .*never closed"),
    # A damaged first row must not pass for a header or a title.
    (ROWS.replace("39.1", "39.l"), "line 1 has no number in column 1.*--header or --no-header"),
    (ROWS.replace("39.1,3750", "NA,NA"), "line 1, column 1 has a missing"),
    (ROWS.replace("39.1,", ""), "line 1 has 2 cells"),
    ("l.5,a\n2,a\n3,b\n4,a\n", "line 1 .*--header or --no-header"),
    ("2019,2020,kind\n" + ROWS * 3, "line 1 ends in 'kind'.*--header"),
    ("0,1,2\n5,3,1\n4,4,2\n", "line 1 numbers the columns"),
    ("".join(f"{k},{k % 3}.5,{k // 6}\n" for k in range(12)), "column 1 counts the rows"),
    ("x;y\n1.234;a\n12;b\n", r"line 2, column 1 \(x\) has '1.234'.*--decimal"),
    ("x\ty\n12\ta\n1,234\tb\n", "line 3.*'1,234'.*--decimal"),
    ("x;y\n1,5;a\n2.5;b\n", "line 2.*'1,5' but line 3.*'2.5'"),
    (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
    (ROWS.replace("3750", "37\x0050"), "line 1 holds a NUL"),
    (" \n", "empty"),
    (HEADER, "no rows"),
    ("1\n2\n3\n", "two or more columns"),
    ("# note\n\n" + LIBSVM + "1 1:2 2:x\n" + LIBSVM, "line 6 has '2:x'"),
    (LIBSVM + "1 3:2 2:1\n", "line 4 has '2:1' after '3:2'"),
    (LIBSVM + "1,2 3:2\n", "line 4 starts with '1,2'"),
    ("1 qid:1\n-1 qid:1\n", "no line has a feature"),
    (LIBSVM + "1 2:nan\n", "line 4: feature 2 is not a finite"),
    ("1 0:1 1:4 2:1 3:0\n-1 0:2 1:1 2:4 3:1\n1 0:3 1:0 2:1 3:4\n", "precomputed kernel"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED)
def test_a_fault_is_named_in_one_line(saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=message) as caught:
        read_file(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "options", "column"),
    [
        ("x;y\n1.234;a\n12;b\n", {"decimal": "."}, [1.234, 12]),
        ("x;y\n1.234;a\n12;b\n", {"decimal": ","}, [1234, 12]),
        ("0,1,2\n5,3,1\n4,4,2\n", {"header": True}, [5, 4]),
        ("0,1,2\n5,3,1\n4,4,2\n", {"header": False}, [0, 5, 4]),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, [39.1, -0.25, 46, 50.125]),
        (indexed("Id," + HEADER, 1), {"columns": "id"}, [1, 2, 3, 4]),
        ("x,y\n0,a\n1,a\n2,b\n", {}, [0, 1, 2]),  # the only feature is no index
        ("x,y\n1,NA\n2,EU\n3,AS\n", {"classes": ["NA", "EU"]}, [1, 2]),
        ("x,y\n1,AA\n2,Aa\n3,aa\n", {"classes": ["AA", "aa"]}, [1, 3]),
    ],
)
def test_options_settle_what_the_file_cannot(saved, content, options, column):
    assert read_file(saved(content), **options)[0].iloc[:, 0].tolist() == column


def test_columns_classes_and_incomplete_rows(saved):
    path = saved("Kind,site,a,b\nx,n,1,2\ny,n,bad,4\n\nz,s,,6\nz,,7,8\n,s,9,10\n")
    for columns in (["a", "B"], ["3-4"], "a,4"):
        features, labels = read_file(
            path, label="kind", columns=columns, classes=["x", "Z"], drop_incomplete=True
        )
        assert features.to_dict("index") == {2: {"a": 1, "b": 2}, 6: {"a": 7, "b": 8}}
        assert labels.tolist() == ["x", "z"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "knd"}, "no column 'knd'.*bill, mass, kind"),
        ({"label": 0}, "from 1 to 3"),
        ({"columns": ["1-3"]}, "kind is the label"),
        ({"columns": ["bill", 1]}, "twice"),
        ({"classes": ["Gentoo", "Emperor"]}, "no row has the class 'Emperor'"),
        ({"encoding": "klingon"}, "not known"),
    ],
)
def test_a_wrong_option_is_named(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_file(saved(CLEAN), **options)


def test_numeric_labels_sort_as_numbers(saved):
    labels = read_file(saved("x,y\n1,10\n2,9.0\n3,+9\n"))[1]
    assert (labels.tolist(), labels.dtype.kind) == ([10, 9, 9], "i")


def test_every_digit_survives(saved):
    values = np.random.default_rng(0).normal(size=50).tolist()
    content = "".join(f"{value!r};{k % 2}\n" for k, value in enumerate(values))
    for form in (content.replace(";", ","), content.replace(".", ",")):
        assert read_file(saved(form))[0].iloc[:, 0].tolist() == values


@pytest.mark.parametrize(
    "content",
    [
        LIBSVM,
        "\ufeff" + LIBSVM.replace("\n", " \r\n"),
        "# made by hand\n\n" + LIBSVM.replace(" ", "\t").replace("\n", " # a, b\n"),
        "+1 0:0.5 2:-2\n-1\n-1 1:1e-3",
    ],
)
def test_libsvm_text(saved, content):
    features, labels = read_file(saved(content, "named.csv"))
    assert (features.toarray().tolist(), labels.tolist()) == (SPARSE, [1, -1, -1])


def test_libsvm_text_takes_the_same_choices(saved):
    path = saved(LIBSVM + "2 1:7\n1 3:nan\n")
    features, labels = read_file(path, columns=[3, 1], classes=["+1", 2], drop_incomplete=True)
    assert (features.toarray().tolist(), labels.tolist()) == ([[-2, 0.5], [0, 7]], [1, 2])


@pytest.mark.parametrize("index", [10**7 + 1, 2**31, 10**30])
def test_the_limit_on_a_feature_index(saved, index):
    assert read_file(saved(f"{LIBSVM}1 {10**7}:1"))[0].shape == (4, 10**7)
    with pytest.raises(TooLargeError, match=r"line 4.*10,000,000"):
        read_file(saved(f"{LIBSVM}1 {index}:1"))


def test_the_limit_on_size_counts_unpacked_text(saved, monkeypatch):
    monkeypatch.setattr(text, "MAX_CHARACTERS", 1000)
    with pytest.raises(TooLargeError, match="1,000 characters"):
        read_file(saved(gzip.compress(LIBSVM.encode() * 100), "data.gz"))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files(saved, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert read_file(saved(packed, f"data.{suffix}"))[0].to_numpy().tolist() == X
    for broken in (packed[:-9], CLEAN):
        with pytest.raises(InputError, match="cannot be read"):
            read_file(saved(broken, f"data.{suffix}"))


def test_a_zip_archive_must_hold_one_file(tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert read_file(path)[1].tolist() == Y
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match="holds 2 files"):
        read_file(path)


@pytest.mark.parametrize(
    "content",
    [
        "0.5\n0\n1.25\n",
        "\ufeffalpha\r\n0.5\r\n\r\n0\r\n1.25",
        "# run 3\n5e-1,\n0,\n1.25,\n",
        "0,5\n0\n1,25\n",
        "0.5,0,1.25\n",
        "0.5, 0, 1.25,",
        "alpha\n0.5 0\t1.25",
        "0,5;0;1,25",
        "0,5 0 1,25",
        "[0.5, 0, 1.25]",
        "[[0.5], [0], [1.25]]",
        '{"b": 2, "Alpha": [0.5, 0, 1.25]}',
        "[0.5  0.\n 1.25]",
        "array([0.5 , 0.  , 1.25])",
        ",0\n0,0.5\n1,0.0\n2,1.25\n",
        '"","x"\n"1",0.5\n"2",0\n"3",1.25\n',
        "row,label,alpha,slack\n0,a,0.5,1\n1,a,0,0\n2,b,1.25,0\n",
    ],
)
def test_a_vector_reads_the_same_however_it_is_saved(saved, content):
    assert read_vector(saved(content), "alpha", 3, Options()).tolist() == [0.5, 0, 1.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("alpha\n0.5\n\nx\n1\n", "line 4 has 'x'"),
        ("inf\n0\n1\n2\n", "line 1 has 'inf'"),
        ("#DIV/0!\n0\n1\n2\n", "line 1 has '#DIV/0!'"),
        ("0.5,,1,2", "line 1, entry 2"),
        ("[0.5, null, 1]", "entry 2"),
        ("1,250\n0\n2\n", "line 1 has '1,250'.*--decimal"),
        ("[[1, 2], [3, 4]]", "one list"),
        ('{"w": [1]}', "needs one key 'alpha'"),
        ("a,b\n5,1\n3,2\n4,3\n", "2 columns"),
        ("row,alpha\n1,\n2,\n3,\n", r"line 2, column 2 \(alpha\)"),
    ],
)
def test_a_fault_in_a_vector_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_vector(saved(content), "alpha", 3, Options())


@pytest.mark.parametrize(
    ("name", "shape"),
    [("svmguide3", (1243, 22)), ("magic04.csv.xz", (19020, 10)), ("w8a.xz", (49749, 300))],
)
def test_public_files_have_their_published_shapes(public_data, name, shape):
    assert read_file(public_data / name)[0].shape == shape


@pytest.mark.parametrize(
    ("name", "values", "noted"),
    [
        ("Patient ID", [5, 5, 8, 1], True),
        ("order_id", [5, 5, 8, 1], True),
        ("PassengerId", [5, 5, 8, 1], True),
        ("ticket", range(900, 100, -17), True),
        ("humid", [5, 5, 8, 1], False),
        ("LIPID", [5, 5, 8, 1], False),
        ("age", [*range(20, 70), 20], False),
    ],
)
def test_a_column_that_identifies_rows_is_pointed_out(saved, name, values, noted):
    rows = "".join(f"{value},0.5,{k % 2}\n" for k, value in enumerate(values))
    found = read_contents(saved(f"{name},x,y\n{rows}"), Options())
    assert found.features == [name, "x"]
    assert (name in "".join(found.notes)) == noted


def test_rows_may_start_as_comments_do(saved):
    features, labels = read_file(saved("%,x,y\n#f00,1,2\n#0f0,3,4\n#f00,5,6\n"), label="%")
    assert features.to_numpy().tolist() == [[1, 2], [3, 4], [5, 6]]
    assert labels.tolist() == ["#f00", "#0f0", "#f00"]


def test_the_advised_columns_can_be_pasted_back(saved):
    names = [f"size {k}" for k in range(12)]
    numbers = ",".join(map(str, range(5, 17)))
    path = saved(f"site,{','.join(names)},y\nnorth,{numbers},0\nsouth,{numbers},1\n")
    with pytest.raises(InputError) as error:
        read_file(path)
    advised = shlex.split(str(error.value).partition("hold numbers: ")[2])
    assert list(read_file(path, columns=advised)[0]) == names
    assert list(read_file(path, columns=["size 0,", "size 1"])[0]) == names[:2]


@pytest.mark.parametrize("serials", [[3, 1, 4, 2], [4, 1, 2]])
def test_a_precomputed_kernel_is_refused_in_any_order(saved, serials):
    text = "".join(
        f"{i % 2} 0:{i} " + " ".join(f"{j}:{i * j + 1}" for j in range(1, 5)) + "\n"
        for i in serials
    )
    with pytest.raises(InputError, match="precomputed kernel"):
        read_file(saved(text))
