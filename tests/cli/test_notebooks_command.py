"""`svm-cvx notebooks`."""

import nbformat
from course import NOTEBOOKS, exercises

from svm_cvx.cli import main


def test_it_copies_the_course_and_overwrites_nothing(tmp_path, capsys):
    folder = tmp_path / "new" / "my course"
    assert main(["notebooks", str(folder)]) == 0
    copies = sorted(folder.iterdir())
    assert [(p.name, p.read_bytes()) for p in copies] == [
        (p.name, p.read_bytes()) for p in NOTEBOOKS
    ]
    copies[0].write_text("my work")
    copies[1].unlink()
    copies[2].unlink()
    copies[2].symlink_to(tmp_path / "elsewhere")
    capsys.readouterr()
    assert main(["notebooks", str(folder), "--student"]) == 0
    assert copies[0].read_text() == "my work"
    assert copies[1].exists()
    assert not (tmp_path / "elsewhere").exists()
    said = capsys.readouterr().out
    assert (said.count("wrote "), said.count("kept ")) == (1, len(NOTEBOOKS) - 1)


def test_a_student_gets_every_exercise_and_no_solution(tmp_path):
    assert main(["notebooks", "--student", str(tmp_path)]) == 0
    sources = []
    for path in NOTEBOOKS:
        notebook = nbformat.read(tmp_path / path.name, as_version=4)
        nbformat.validate(notebook)
        assert not any(c.get("outputs") or c.get("execution_count") for c in notebook.cells)
        sources += [cell.source for cell in notebook.cells]
    assert not any("<details" in source for source in sources)
    for check, solution in exercises().values():
        assert check in sources
        assert not any(solution in source for source in sources)


def test_a_file_is_no_folder(tmp_path, capsys):
    (file := tmp_path / "notes").write_text("mine")
    assert main(["notebooks", str(file)]) == main(["notebooks", str(file / "below")]) == 2
    assert "is a file" in capsys.readouterr().err
    assert file.read_text() == "mine"
